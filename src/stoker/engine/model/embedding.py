"""Makes one plan a part of another, under a path."""

from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import replace

from stoker.engine.model.plan import DesiredResource, Fact, Plan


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
    """Add `part` to `whole` under `scope`. The part still reads its facts by its own paths."""

    def under(paths: Iterable[str]) -> list[str]:
        return [f"{scope}/{path}" for path in paths]

    def moved(desired: DesiredResource) -> DesiredResource:
        unfold = desired.unfold
        return replace(
            desired,
            path=f"{scope}/{desired.path}",
            after=under(desired.after),
            clears=under(desired.clears),
            dismisses=under(desired.dismisses),
            supersedes=under(desired.supersedes),
            scope=desired.scope and f"{scope}/{desired.scope}",
            unfold=(lambda: list(map(moved, unfold()))) if unfold else None,
        )

    part.facts = _FactsUnder(whole.facts, f"{scope}/")
    whole.desired_resources += map(moved, part.desired_resources)
    whole.secrets.add(list(part.secrets))
    whole.lookups |= part.lookups
    whole.borrowed |= part.borrowed
