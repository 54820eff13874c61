"""Carries out a plan: one job for each entry, stepped by a scheduler."""
