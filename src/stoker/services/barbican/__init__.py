"""Barbican: secrets, their containers, and orders."""
