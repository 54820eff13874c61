"""Moves an owner's entries toward its wish. It knows entries and kinds, and no templates."""
