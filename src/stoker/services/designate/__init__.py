"""Designate: DNS zones and record sets."""
