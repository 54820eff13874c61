"""Stacks of a real Heat: reading one, tearing it down, and taking it over."""
