"""The HOT language: reading, checking and evaluating templates. It knows no cloud and no type."""
