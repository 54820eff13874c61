"""Compares two texts line by line."""

from difflib import unified_diff

MOST_LINES = 5000  # Comparing longer texts can take minutes.


def line_diff(old: str, new: str, context: int = 2) -> tuple[str, ...]:
    """A unified diff without its two file headers. It is empty if the texts are the same."""
    before, after = old.splitlines(), new.splitlines()
    if before != after and max(len(before), len(after)) > MOST_LINES:
        return (f"@@ too long to compare: {len(before):,} lines, and then {len(after):,} @@",)
    return tuple(unified_diff(before, after, lineterm="", n=context))[2:]
