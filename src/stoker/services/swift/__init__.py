"""Swift: containers of objects."""
