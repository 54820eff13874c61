"""One package for each OpenStack service: its dialect, and a module for each resource."""
