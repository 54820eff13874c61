"""Errors, time, masking, references and statuses, which every other package uses."""
