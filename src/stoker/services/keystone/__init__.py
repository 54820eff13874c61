"""Keystone: projects and users, which templates can name."""
