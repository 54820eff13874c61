"""Which paths of an owner are protected. `Owner.protection` holds marks in this form."""

from collections.abc import Collection, Iterable, Mapping

from stoker.base.errors import Conflict
from stoker.base.paths import is_under, lineage
from stoker.store.records import Entry, Owner, Phase

# By path. False stands where a user has lifted the protection of a template or of a wider path.
Marks = Mapping[str, bool]


class Protected(Conflict):
    """An operation would destroy something that is protected, or let it go."""

    def __init__(self, owner: Owner, paths: Collection[str], message: str) -> None:
        super().__init__(message)
        self.owner, self.paths = owner, sorted(paths)


def mark_of(marks: Marks, path: str) -> bool | None:
    return next((marks[each] for each in lineage(path) if each in marks), None)


def changed(marks: Marks, paths: Iterable[str], *, to: bool) -> dict[str, bool]:
    """Set the protection of everything under these paths."""
    result = dict(marks)
    for path in sorted(paths):
        result = {k: v for k, v in result.items() if path and not is_under(k, path)} | {path: to}
    return result


def with_hints(marks: Marks, hinted: Iterable[str]) -> dict[str, bool]:
    """A template's `protect` counts at once, except where a user has lifted it."""
    return {path: True for path in hinted if mark_of(marks, path) is None} | dict(marks)


def after_success(marks: Marks, hinted: Iterable[str], paths: Iterable[str]) -> dict[str, bool]:
    """A template's `protect` is lifted for one apply only. Marks of unused paths are dropped."""
    used = {""} | {each for path in paths for each in lineage(path)}
    result = {k: v for k, v in changed(marks, hinted, to=True).items() if k in used}
    protected = {path for path, is_on in result.items() if is_on}
    return {k: v for k, v in result.items() if not protected.isdisjoint(lineage(k))}


def protected_paths(marks: Marks, entries: Iterable[Entry]) -> list[str]:
    """The marks that cover an object, or the whole owner. They forbid deleting or forgetting it."""
    found = {""} if marks.get("") else set()
    for entry in entries if any(marks.values()) else ():
        if entry.proven and entry.phase is Phase.LIVE and mark_of(marks, entry.path):
            found.add(next(each for each in lineage(entry.path) if each in marks))
    return sorted(found)


def refuse_removal(owner: Owner, entries: Iterable[Entry]) -> None:
    if paths := protected_paths(owner.protection, entries):
        what = "is protected" if "" in paths else f"has protected resources: {', '.join(paths)}"
        raise Protected(owner, paths, f"{owner.sort} {owner.name!r} {what}")
