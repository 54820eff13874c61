"""Manila: shared file systems."""
