"""Makes one plan a part of another, under a path."""

from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import replace

from stoker.engine.model.plan import Fact, Plan, Want


class _FactsUnder(MutableMapping[str, Fact]):
    def __init__(self, facts: MutableMapping[str, Fact], prefix: str) -> None:
        self._facts = facts
        self._prefix = prefix

    def __getitem__(self, path: str) -> Fact:
        return self._facts[self._prefix + path]

    def __setitem__(self, path: str, fact: Fact) -> None:
        self._facts[self._prefix + path] = fact

    def __delitem__(self, path: str) -> None:
        del self._facts[self._prefix + path]

    def __iter__(self) -> Iterator[str]:
        inside = (path for path in self._facts if path.startswith(self._prefix))
        return (path.removeprefix(self._prefix) for path in inside)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def embed(whole: Plan, part: Plan, scope: str) -> None:
    """The part's wants go on reading facts by the paths that they know."""

    def under(paths: Iterable[str]) -> list[str]:
        return [f"{scope}/{path}" for path in paths]

    def moved(want: Want) -> Want:
        unfold = want.unfold
        return replace(
            want,
            path=f"{scope}/{want.path}",
            after=under(want.after),
            clears=under(want.clears),
            dismisses=under(want.dismisses),
            scope=want.scope and f"{scope}/{want.scope}",
            unfold=(lambda: list(map(moved, unfold()))) if unfold else None,
        )

    part.facts = _FactsUnder(whole.facts, f"{scope}/")
    whole.wants += map(moved, part.wants)
    whole.secrets.add(list(part.secrets))
    whole.lookups |= part.lookups
    whole.borrowed |= part.borrowed
