"""Stacks: from a HOT template to wanted entries, and the operations on a stack."""
