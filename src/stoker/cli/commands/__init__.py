"""The commands. Each parses its arguments, calls an operation and prints the result."""
