"""Brings an owner's entries to its desired state. It knows no template and no service."""
