"""Aodh: alarms."""
