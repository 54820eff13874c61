"""Declares and checks the properties of resources, specs and requests. It does no I/O."""
