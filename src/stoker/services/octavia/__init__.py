"""Octavia: load balancers and everything under them."""
