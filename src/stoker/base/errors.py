"""Errors that end a command with a message rather than a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from heapq import nsmallest

_MOST_COMPARED = 300


class StokerError(Exception):
    """The command failed, perhaps after changing something."""


class BadInput(StokerError):
    """The command cannot start, and has changed nothing."""


class BadState(BadInput):
    """The state is damaged, or its key is not at hand."""


class Missing(BadInput):
    """Something that the request names does not exist."""


class Conflict(BadInput):
    """The request is well formed, but the current state does not allow it."""


class Forbidden(BadInput):
    """The caller is not allowed to do this."""


def suggestion(word: object, choices: Iterable[str], cutoff: float = 0.75) -> str:
    """The end of a message about a misspelt word."""
    text, likely = str(word)[:255], list(choices)
    if len(likely) > _MOST_COMPARED:  # A template may have thousands of names, and of mistakes.
        letters = set(text)
        likely = nsmallest(_MOST_COMPARED, likely, key=lambda each: len(letters ^ set(each)))
    close = get_close_matches(text, likely, n=1, cutoff=cutoff)
    return f" (did you mean {close[0]!r}?)" if close else ""


class LacksService(BadInput):
    """A template needs a service that the cloud does not have."""
