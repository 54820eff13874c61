"""Stoker runs OpenStack stacks. Its modules are internal: use the `stoker` command."""

__all__ = ["__version__"]
__version__ = "0.1.0"
