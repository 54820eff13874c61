"""A template's resources, flattened into paths: what all have in common, and plain ones.

Everything is evaluated twice. The *draft* has holes for what only the cloud can tell, and gives the
shape of the stack and its order. The *final* value is asked for once the entries before it exist.
"""

import hashlib
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from stoker.engine.plan import Plan, Want
from stoker.errors import suggestion
from stoker.hot.bundle import Bundle
from stoker.hot.evaluate import dig, is_call
from stoker.hot.source import Map, TemplateError
from stoker.stacks.implicit import add_implicit_edges
from stoker.stacks.schema import (
    Computed,
    PropertyError,
    Site,
    check_names,
    shaping,
    translate,
)
from stoker.stacks.types import TYPES
from stoker.values import UNKNOWN, IdOf, Json, NotKnownYet, Unknown, is_known, leaves, map_leaves


@dataclass
class Stack:
    """What all the nodes of one stack share."""

    name: str
    id: str
    project_id: str
    bundle: Bundle
    plan: Plan = field(default_factory=Plan)
    wants: dict[str, Want] = field(default_factory=dict)
    resources: int = 0

    def admit(self, wants: list[Want]) -> list[Want]:
        self.wants |= {want.path: want for want in wants}
        add_implicit_edges(wants, self.wants)
        return wants


@dataclass
class Spot:
    """Where a resource stands, and what its surroundings decide for it."""

    stack: Stack
    path: str
    file: str
    written: Map  # Its definition, for line numbers.
    properties: Callable[[bool], Any]  # The final ones, or the draft.
    depth: int
    retain: bool = False
    after: list[str] = field(default_factory=list)


class Node:
    def __init__(self, spot: Spot, label: str, target: str) -> None:
        self.spot = spot
        self.stack = spot.stack
        self.path = spot.path
        self.label = label
        self.target = target
        self.exits = [spot.path]  # What comes after this resource waits for these.

    def expand(self) -> list[Want]:
        try:
            return self._shape(final=False)
        except NotKnownYet:
            self.check_spelling()
            gate = Want(self.path + "/", "group", "", self.spot.after, dict, scope=self.path)
            gate.unfold = lambda: self.stack.admit(self._shape(final=True))
            self.exits = [gate.path]
            return [gate]

    def _shape(self, *, final: bool) -> list[Want]:
        raise NotImplementedError

    def check_spelling(self) -> None:
        """Refuse unknown types and properties now, although the rest has to wait."""
        raise NotImplementedError

    def reference(self, *, final: bool) -> Any:
        return self.own_id if final else UNKNOWN

    def attribute(self, path: Sequence[Any]) -> Any:
        """Always final: in a draft, every attribute is unknown."""
        raise NotImplementedError

    def check_attribute(self, path: Sequence[Any]) -> None:
        raise NotImplementedError

    @property
    def own_id(self) -> str:
        """For a resource that has no cloud object to take one from."""
        return str(uuid.uuid5(uuid.UUID(self.stack.id), self.path))

    def _gate(self, members: list[Want]) -> list[Want]:
        after = [*self.spot.after, *(want.path for want in members)]
        return [*members, Want(self.path, "group", self.label, after, dict)]

    def _refuse_attribute(self, name: Any, known: Sequence[str]) -> ValueError:
        hint = suggestion(name, known)
        return ValueError(f"{self.path} ({self.label}) has no attribute {name!r}{hint}")

    @contextmanager
    def _blaming_properties(self) -> Iterator[None]:
        try:
            yield
        except PropertyError as error:
            place, written = self.spot.written.place, self.spot.written
            for step in ("properties", *error.path):
                if isinstance(written, Map) and step in written:
                    place = written.at(step)
                written = dig(written, [step])
            name = ".".join(map(str, error.path))
            what = f"property {name!r}" if name else "its properties"
            raise TemplateError(place, f"{self.path} ({self.label}): {what} {error}") from None


class Leaf(Node):
    def _entries(self, final: bool) -> tuple[Json, Site]:
        stack, declared = self.stack, TYPES[self.target]
        words = f"{stack.name}-{self.path}".replace("/", "-")[:54]  # It becomes a host name.
        digest = hashlib.sha256(f"{stack.id}/{self.path}".encode()).hexdigest()
        site = Site(self.path, f"{words}-{digest[:8]}")
        with self._blaming_properties():
            fields = translate(declared.properties, shaping(self.spot.properties(final)))
            return declared.finish(fields, site), site

    def _shape(self, *, final: bool) -> list[Want]:
        draft, site = self._entries(final)
        finished = (
            cache(partial(self._entries, True)) if site.helpers else partial(self._entries, True)
        )
        paths = [self.path, *(f"{self.path}/{helper.name}" for helper in site.helpers)]

        def fields(index: int) -> Json:
            main, site = finished()
            filled: Json = map_leaves(site.helpers[index - 1].fields if index else main, self._fill)
            return filled

        def want(index: int, kind: str, label: str, draft: Json, retain: bool) -> Want:
            siblings = [x.path for x in leaves(draft) if isinstance(x, IdOf) and x.path in paths]
            after = [*self.spot.after, *dict.fromkeys(siblings)]
            return Want(paths[index], kind, label, after, partial(fields, index), draft, retain)

        if not final:
            self.exits = paths
        retain = self.spot.retain
        return [
            want(0, TYPES[self.target].kind, self.label, draft, retain),
            *(
                want(index, helper.kind, "", helper.fields, retain or helper.retain)
                for index, helper in enumerate(site.helpers, 1)
            ),
        ]

    def check_spelling(self) -> None:
        written = self.spot.written.get("properties")
        if isinstance(written, Map) and not is_call(written):
            with self._blaming_properties():
                check_names(TYPES[self.target].properties, written)

    def _fill(self, value: Any) -> Any:
        return self._id_at(value.path) if isinstance(value, IdOf) else value

    def _id_at(self, path: str) -> Any:
        fact = self.stack.plan.facts.get(path)
        return (fact.id or self.own_id) if fact else UNKNOWN

    def reference(self, *, final: bool) -> Any:
        return self._id_at(self.path) if final else IdOf(self.path)

    def check_attribute(self, path: Sequence[Any]) -> None:
        known = [*TYPES[self.target].attributes, "show"]
        if path and path[0] not in known:
            raise self._refuse_attribute(path[0], known)

    def attribute(self, path: Sequence[Any]) -> Any:
        self.check_attribute(path)
        attributes, fact = TYPES[self.target].attributes, self.stack.plan.facts.get(self.path)
        if not fact or isinstance(fact.seen, Unknown):
            return UNKNOWN
        if not path:
            return {name: self.attribute([name]) for name in attributes}
        source = attributes.get(path[0])
        if isinstance(source, Computed):
            values = [fact.seen.get(name) for name in source.sources]
            return dig(source.compute(*values), path[1:]) if is_known(values) else UNKNOWN
        return dig(fact.seen.get(source) if source else fact.seen, path[1:])
