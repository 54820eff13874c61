"""Seeded schedules of commands, faults, crashes and strangers, judged by the simulated cloud."""
