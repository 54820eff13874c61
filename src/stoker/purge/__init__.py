"""Empties a project: lists its objects, selects from them, and hands those to the teardown.

The kinds of object, and what each needs, come from the drivers' declarations.
"""
