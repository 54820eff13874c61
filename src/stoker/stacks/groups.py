"""Resources that are made of members which are all alike."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar

from stoker.base.errors import BadInput
from stoker.base.values import Json, leaves, shaping
from stoker.engine.model.plan import DesiredResource
from stoker.hot.evaluate import dig
from stoker.hot.findings import TooMuch
from stoker.hot.source import Map
from stoker.schema.properties import Schema, mapping, translate
from stoker.stacks.batches import Rollout, roll_out
from stoker.stacks.containers import Container
from stoker.stacks.nodes import TemplateNode

# In a group's memory: by the name of each member that a rolling update retires, its successor's.
SUCCESSORS = "successors"


class GroupNode(Container):
    name: ClassVar[str]
    doc: ClassVar[str] = ""  # One line, for the reference.
    attribute_docs: ClassVar[Mapping[str, str]] = {}
    aliases: ClassVar[tuple[str, ...]] = ()
    properties: ClassVar[Schema]
    update_policy: ClassVar[Schema] = {}
    attributes: ClassVar[tuple[str, ...]]
    definition_key: ClassVar[str] = ""  # The property that defines a member, if one does.
    skips_nulls: ClassVar[bool] = False  # For its members' properties.
    rolling_update: Json | None = None  # Its policy, once its shape is known.
    changing: Sequence[str] = ()  # The existing members that this apply changes.

    def _roster(self, settings: Json) -> tuple[int, Iterator[str]]:
        """How many members it has, and their names. More names may follow those."""
        raise NotImplementedError

    def _definition(self, settings: Json, name: str) -> Json:
        return mapping(shaping(settings[self.definition_key]))

    def _written(self) -> Map:
        written = dig(self.position.written, ["properties", self.definition_key])
        return written if isinstance(written, Map) else self.position.written

    def _takes(self, term: str) -> bool:
        return term == "update_policy" and bool(self.update_policy)

    def _settings(self, final: bool) -> Json:
        with self._blaming():
            return translate(self.properties, shaping(self._properties(final)))

    def _pacing(self, settings: Json, final: bool) -> Json:
        with self._blaming("update_policy"):
            return translate(
                self.update_policy, shaping(self.position.given("update_policy", final) or {})
            )

    def _is_chained(self, settings: Json) -> bool:
        return False

    @cached_property
    def _existing(self) -> dict[str, str]:
        return dict(self.stack.membership.members.get(self.path, {}))

    def _shape(self, *, final: bool) -> list[DesiredResource]:
        settings = cache(self._settings)
        known = settings(final)
        with self._blaming():
            size, roster = self._roster(known)
        names = list(itertools.islice(roster, size))
        retiring = self.stack.memory.get(self.path, {}).get(SUCCESSORS, ())
        outgoing = [f"{self.path}/{name}" for name in retiring if name in self._existing]
        rollout = self._rollout(names, roster, self._pacing(known, final), outgoing)

        @cache
        def definition(name: str, as_final: bool) -> Json:
            return self._definition(settings(final or as_final), name)

        members: dict[str, TemplateNode] = {}
        desired_resources: list[DesiredResource] = []
        counted = self.stack.resources

        def add(name: str, after: list[str]) -> list[DesiredResource]:
            members[name] = node = self._node(name, partial(definition, name), after)
            own = node.expand()
            desired_resources.extend(own)
            most = self.stack.spec.most_resources
            if len(members) == 1 and counted + (self.stack.resources - counted) * size > most:
                message = f"the stack would have more than {most} resources"
                raise TooMuch(self.position.written.place, message)
            return own

        batched, after = (
            {name for batch in rollout.batches for name in batch.names},
            self.position.after,
        )
        for name in (name for name in names if name not in batched):
            add(name, after)
            after = members[name].exits if self._is_chained(known) else after
        for number, batch in enumerate(rollout.batches, 1):
            is_last = number == len(rollout.batches)
            done = [desired.path for name in batch.names for desired in add(name, after)]
            fields = {"seconds": 0 if is_last else batch.pause}
            pause = DesiredResource(f"{self.path}/(batch {number})", "pause", "", done, fields.copy)
            pause.clears = [f"{self.path}/{name}" for name in batch.names]
            pause.dismisses = [f"{self.path}/{name}" for name in rollout.stand_ins] * is_last
            desired_resources.append(pause)
            after = [*self.position.after, pause.path]
        self.members = {name: members[name] for name in names}
        if not names:
            self.check_spelling()
        gated = self._gate(desired_resources, self._references)
        gated[-1].supersedes = outgoing
        return gated

    def _rollout(
        self, names: list[str], spare: Iterator[str], policy: Json, outgoing: list[str]
    ) -> Rollout:
        for setting in leaves(policy):
            shaping(setting)
        existing, membership = self._existing, self.stack.membership
        changing = [n for n in names if n in existing and f"{self.path}/{n}" in membership.changing]
        # One that is not in service yet must be, before others are taken out.
        changing.sort(key=lambda name: f"{self.path}/{name}" in membership.proven)
        self.rolling_update, self.changing = policy.get("rolling_update"), changing
        rollout = roll_out(
            len(names),
            [name for name in names if name not in existing],
            changing,
            list(itertools.islice(spare, len(names))),
            policy,
            len(outgoing),
        )
        if outgoing:
            self.stack.notices.append(
                f"{self.path} has {', '.join(outgoing)} until its other members are up to date"
            )
        if batches := len(rollout.batches) > 1 and len(rollout.batches):
            extra = ", ".join(f"{self.path}/{name}" for name in rollout.stand_ins)
            more = f"; to keep enough in service, it has {extra} until the last is done" * bool(
                extra
            )
            self.stack.notices.append(f"{self.path} goes in {batches} batches{more}")
        return rollout

    def _node(
        self, name: str, definition: Callable[[bool], Json], after: list[str]
    ) -> TemplateNode:
        policy = shaping(definition(False).get("deletion_policy", "")).lower()
        position = replace(
            self.position,
            path=f"{self.path}/{name}",
            written=self._written(),
            given=lambda key, final: definition(final).get(key),
            registry=self.registry,
            policy="retain" if self.position.policy == "retain" else policy or "delete",
            after=after,
            skips_nulls=self.skips_nulls,
        )
        return self.stack.make_node(shaping(definition(False)["type"]), position)

    def _references(self) -> Json:
        """What members go by that have no id of their own. A removal policy may name it later."""
        found = {}
        for name, node in (self.members or {}).items():
            with suppress(BadInput, ValueError):
                if isinstance(node, Container) and isinstance(
                    given := node.reference(final=True), str
                ):
                    found[name] = given
        return {"references": found}

    def check_spelling(self) -> None:
        self._check_names(self.properties)
        if (written := self._written()) is not self.position.written:
            self._check_member(
                "0", written.get("type"), written, self.position.file, self.position.through
            )

    def _check_of_members(self, path: Sequence[Any]) -> None:
        for member in itertools.islice((self.members or {}).values(), 1):
            member.check_attribute(path)

    def _check_own_attribute(self, path: Sequence[Any]) -> None:
        if path[0] == "attributes" and not path[1:]:
            raise ValueError("'attributes' must be followed by the name of one")
        if path[0] == "attributes" or path[0] not in (*self.attributes, "show"):
            self._check_of_members(path[1:] if path[0] == "attributes" else path)

    def _own_attribute(self, members: dict[str, TemplateNode], path: Sequence[Any]) -> Any:
        match path:
            case []:
                return {
                    name: None if name == "attributes" else self.attribute([name])
                    for name in self.attributes
                }
            case ["refs", *rest]:
                return dig([node.reference(final=True) for node in members.values()], rest)
            case ["refs_map", *rest]:
                return dig(
                    {name: node.reference(final=True) for name, node in members.items()}, rest
                )
            case ["attributes", *rest]:
                return {name: node.attribute(rest) for name, node in members.items()}
        return [node.attribute(path) for node in members.values()]
