"""The REST APIs of Heat, Senlin and Blazar. Requests make wishes, and workers carry them out."""
