"""Background work: finishing what others have left, and the credentials for it."""
