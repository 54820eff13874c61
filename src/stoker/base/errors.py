"""Errors that end a command with a message rather than a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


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
    close = get_close_matches(str(word), list(choices), n=1, cutoff=cutoff)
    return f" (did you mean {close[0]!r}?)" if close else ""
