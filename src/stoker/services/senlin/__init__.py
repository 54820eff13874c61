"""Senlin: its profiles and policies, and the `OS::Senlin::` types."""
