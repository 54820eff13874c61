"""Clusters that keep their size and heal themselves."""
