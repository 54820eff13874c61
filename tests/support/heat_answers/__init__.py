"""Questions for real Heat, and its stored answers."""
