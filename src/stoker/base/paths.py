"""Paths of resources, such as `nodes/0/server`. The empty path stands for a whole owner."""

from collections.abc import Iterator


def is_under(path: str, scope: str) -> bool:
    """Whether a path is the scope itself, or lies below it."""
    return path == scope or path.startswith(scope + "/")


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def lineage(path: str) -> Iterator[str]:
    """The path, each path above it, and at last the empty one."""
    while path:
        yield path
        path = parent_of(path)
    yield ""


def relocated(path: str, old: str, new: str) -> str:
    """Where a path ends up when everything under `old` moves to `new`."""
    return new + path.removeprefix(old) if is_under(path, old) else path
