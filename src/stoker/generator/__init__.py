"""Writes a template for the objects that a project holds and that no stack or cluster owns."""
