"""Empties a project: takes its inventory, selects from it, and hands that to the teardown."""
