"""Background work: healing, and finishing what the APIs and interrupted commands have left."""
