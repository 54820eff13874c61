"""A stack's resources and what each waits for, in Mermaid or DOT."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from stoker.engine.model.plan import DesiredResource, is_under
from stoker.stacks.view import path_order
from stoker.store.records import Entry, Phase


@dataclass(frozen=True)
class Graph:
    types: dict[str, str]  # By path.
    edges: list[tuple[str, str]]  # From what comes first to what waits for it.

    @classmethod
    def of_entries(cls, entries: Iterable[Entry]) -> Self:
        current = {
            e.id: e
            for e in entries
            if not e.retired and e.phase not in (Phase.KEPT, Phase.TOMBSTONE)
        }
        return cls._of(
            (e.path, e.label, [current[each].path for each in e.after if each in current])
            for e in current.values()
        )

    @classmethod
    def of_desired(
        cls, desired_resources: Iterable[DesiredResource], types: dict[str, str]
    ) -> Self:
        """A part whose shape is not yet known has its type only in `types`."""
        return cls._of(
            (w.scope or w.path, w.label or types.get(w.scope, ""), w.after)
            for w in desired_resources
        )

    @classmethod
    def _of(cls, steps: Iterable[tuple[str, str, list[str]]]) -> Self:
        listed = sorted(steps, key=lambda step: path_order(step[0]))
        types = {path: label for path, label, _ in listed if label}

        def resource(path: str) -> str:
            """A helper counts as the resource that it serves."""
            while path and path not in types:
                path = path.rpartition("/")[0]
            return path

        ends = ((resource(first), resource(path)) for path, _, after in listed for first in after)
        # What holds a resource is drawn around it, and what that waits for is drawn once.
        found = dict.fromkeys(
            (a, b) for a, b in ends if a and b and not (is_under(a, b) or is_under(b, a))
        )
        return cls(types, [(a, b) for a, b in found if (a, b.rpartition("/")[0]) not in found])

    def _walk(self) -> Iterator[tuple[str, str, str]]:
        """Each resource as a `leaf`, or with `open` and `close` around its members."""
        holders = {path.rpartition("/")[0] for path in self.types}
        around: list[str] = []
        for path in [*self.types, ""]:
            while around and not is_under(path, around[-1]):
                yield "close", around.pop(), "  " * (len(around) + 1)
            if path:
                yield "open" if path in holders else "leaf", path, "  " * (len(around) + 1)
                around += [path] * (path in holders)

    @property
    def _ids(self) -> dict[str, str]:
        """Names stay out of the syntax."""
        return {path: f"n{number}" for number, path in enumerate(self.types)}

    def mermaid(self) -> list[str]:
        def escaped(text: str) -> str:
            return "".join(
                c if c.isalnum() or c in " ./-:" else f"#{ord(c)};" for c in text
            ).replace("#95;", "_")

        ids, lines = self._ids, ["flowchart LR"]
        for step, path, indent in self._walk():
            box = f'{ids[path]}["{escaped(path)}<br>{escaped(self.types[path])}"]'
            lines.append(indent + {"open": f"subgraph {box}", "leaf": box, "close": "end"}[step])
        return lines + [f"  {ids[first]} --> {ids[then]}" for first, then in self.edges]

    def dot(self) -> list[str]:
        def escaped(text: str) -> str:
            return "".join(
                c if c.isprintable() and c not in '"\\&<>{}[];' else f"&#{ord(c)};" for c in text
            )

        ids, lines = self._ids, ["digraph stack {", "  rankdir=LR;", "  node [shape=box];"]
        for step, path, indent in self._walk():
            label = f'label="{escaped(path)}\\n{escaped(self.types[path])}"'
            opening = f"subgraph cluster_{ids[path]} {{ {ids[path]} [{label}, shape=folder];"
            lines.append(
                indent + {"open": opening, "leaf": f"{ids[path]} [{label}];", "close": "}"}[step]
            )
        return [*lines, *(f"  {ids[first]} -> {ids[then]};" for first, then in self.edges), "}"]
