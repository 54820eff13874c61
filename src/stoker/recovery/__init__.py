"""Rebuilds the state of a stack from its template and from the markers on its objects."""
