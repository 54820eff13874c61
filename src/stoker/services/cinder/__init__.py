"""Cinder: volumes, their snapshots and their backups."""
