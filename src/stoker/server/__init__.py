"""The REST APIs of Heat, Senlin and Blazar. Requests store changes, and workers carry them out."""
