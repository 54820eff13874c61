"""Runs owners whose work never ends, such as clusters, as many small runs."""
