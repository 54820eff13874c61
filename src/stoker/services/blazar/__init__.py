"""Blazar: reservations, host filters, host pools, and the `OS::Blazar::` types."""
