"""Gives a stack's objects new paths: for `moved_from`, and to undo that for an older template."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from msgspec import structs

from stoker.base.errors import BadInput
from stoker.base.paths import is_under, lineage, parent_of, relocated
from stoker.drivers.records import Group
from stoker.engine.model.edits import Edits
from stoker.engine.model.protection import mark_of
from stoker.hot.findings import Place
from stoker.stacks.nodes import Stack, TemplateNode
from stoker.stacks.spec import Move, Origin, StackInputs, StackSpec
from stoker.store.records import Entry, Owner, Phase

T = TypeVar("T")
_HAS_OBJECT = (Phase.LIVE, Phase.UNANSWERED)


def moved_part(by_path: Mapping[str, T], move: Move) -> dict[str, T]:
    """What is under the old path, by its new paths."""
    return {
        relocated(k, move.old, move.new): v for k, v in by_path.items() if is_under(k, move.old)
    }


def outside(by_path: Mapping[str, T], *scopes: str) -> dict[str, T]:
    return {k: v for k, v in by_path.items() if not any(is_under(k, scope) for scope in scopes)}


class Relocation:
    """A stack's entries, inputs and protection as moves would leave them. It stores nothing."""

    def __init__(self, owner: Owner, inputs: StackInputs, entries: Iterable[Entry]) -> None:
        self.owner = owner
        self.inputs = inputs
        self.entries = [each for each in entries if each.phase not in (Phase.GONE, Phase.KEPT)]
        self.edits = Edits()
        self.moves: list[Move] = []
        self._protection = owner.protection
        self._earlier = StackSpec.of(owner).moves
        self._takers: dict[str, Place] = {}  # By old path, where the hint that took it is written.

    def under(self, scope: str) -> list[Entry]:
        return [entry for entry in self.entries if is_under(entry.path, scope)]

    def occupants(self, move: Move) -> list[Entry]:
        """The entries that are where moved ones of the same kind would go."""
        moved = self.under(move.old)
        taken = {(relocated(e.path, move.old, move.new), e.kind) for e in moved if not e.retired}
        others = (e for e in self.under(move.new) if not e.retired and e not in moved)
        return [entry for entry in others if (entry.path, entry.kind) in taken]

    def move(self, move: Move) -> None:
        """An occupant of the new path counts as replaced."""
        self.edits.retired.update(entry.id for entry in self.occupants(move))
        self.edits.paths |= {
            e.id: relocated(e.path, move.old, move.new) for e in self.under(move.old)
        }
        self.entries = self.edits.applied_to(self.entries)
        self.moves.append(move)
        arriving = self.origins_and_marks(move)
        self.vacate(move.old)
        self.arrive(move.new, *arriving)

    def origins_and_marks(self, move: Move) -> tuple[StackInputs, dict[str, bool]]:
        """What goes along with the entries under the old path, by its new paths."""
        inputs = self.inputs
        origin = inputs.origin(self.owner.name, self.owner.id, move.old)
        moved = structs.replace(
            inputs,
            groups=moved_part(inputs.groups, move),
            adopted_values=moved_part(inputs.adopted_values, move),
            origins={move.new: origin} | moved_part(inputs.origins, move),
        )
        mark = mark_of(self._protection, move.old)
        return moved, ({} if mark is None else {move.new: mark}) | moved_part(
            self._protection, move
        )

    def vacate(self, path: str) -> None:
        """A resource that is later created at this path gets a name and a URL of its own."""
        inputs = self.inputs
        reuse = 1 + max((origin.reuse for origin in inputs.origins.values()), default=0)
        fresh = Origin(self.owner.name, self.owner.id, path, reuse)
        self.inputs = structs.replace(
            inputs,
            groups=outside(inputs.groups, path),
            adopted_values=outside(inputs.adopted_values, path),
            origins=outside(inputs.origins, path) | {path: fresh},
        )
        self.edits.protection = self._protection = outside(self._protection, path)

    def arrive(self, path: str, moved: StackInputs, marks: Mapping[str, bool]) -> None:
        inputs = self.inputs
        # Entries that stay under the new path, as when a nested template is merged into its parent.
        staying = {
            e.path: inputs.origin(self.owner.name, self.owner.id, e.path)
            for e in self.under(path)
            if e.label and e.path != path and e.id not in self.edits.paths
        }
        self.inputs = structs.replace(
            inputs,
            groups=inputs.groups | moved.groups,
            adopted_values=inputs.adopted_values | moved.adopted_values,
            origins=inputs.origins | staying | moved.origins,
        )
        self.edits.protection = self._protection = self._protection | dict(marks)

    def follow(self, stack: Stack) -> bool:
        """Make the moves that a planned stack calls for, and say whether there were any."""
        before = len(self.moves)
        self._undo_later_moves(stack)
        if len(self.moves) == before:
            self._follow_hints(stack)
        return len(self.moves) > before

    def _undo_later_moves(self, stack: Stack) -> None:
        """Put objects back at the paths by which an older template knows them."""
        for move in reversed(self._earlier[self.inputs.moves_seen :]):
            wants_new_path = move.new in stack.nodes and move.old not in stack.nodes
            if self.under(move.new) and not wants_new_path:
                self.move(Move(move.new, move.old))
        self.inputs = structs.replace(self.inputs, moves_seen=len(self._earlier))

    def _follow_hints(self, stack: Stack) -> None:
        hinted = [(stack.nodes[p], h.moved_from) for p, h in stack.hints.items() if h.moved_from]
        paths = {entry.path for entry in self.entries}
        for node, given in hinted:
            for old, is_first_choice in self._candidates(node.path, given):
                if old in self._takers and self._takers[old] != node.position.written.place:
                    if is_first_choice and node.path not in paths:
                        message = f"another resource is also moved from {old}"
                        raise BadInput(str(node.position.error("metadata", message)))
                if old in paths and self._takes(stack, node, old, is_first_choice):
                    self._takers[old] = node.position.written.place
                    self.move(Move(old, node.path))
                    paths = {entry.path for entry in self.entries}
                    break

    def _candidates(self, path: str, given: Iterable[str]) -> Iterator[tuple[str, bool]]:
        for old, is_first_choice in former_paths(path, given):
            for move in self.moves:  # The template around it may have moved as well.
                if is_under(path, move.new) and old != move.old:
                    old = old if is_under(old, move.new) else relocated(old, move.old, move.new)
            if old != path:
                yield old, is_first_choice

    def _takes(self, stack: Stack, node: TemplateNode, old: str, is_first_choice: bool) -> bool:
        """Whether the hint applies. It raises if the hint cannot be meant as it stands."""

        def refuse(message: str) -> BadInput:
            return BadInput(str(node.position.error("metadata", f"moved_from {old}: {message}")))

        def kind_at(path: str) -> str | None:
            desired = stack.desired_resources.get(path) or stack.desired_resources.get(f"{path}/")
            return desired.kind if desired else None

        move, kind = Move(old, node.path), kind_at(node.path)
        there = [e for e in self.under(old) if e.path == old and e.label and not e.retired]
        is_built = any(e.path == node.path and e.kind == kind for e in self.entries)
        is_done = is_built and move in (*self._earlier, *self.moves)
        if is_done or not any(entry.phase in _HAS_OBJECT for entry in self.under(old)):
            return False
        source = next((entry for entry in there if entry.kind == kind), None)
        is_vacated = kind_at(old) != kind or is_under(node.path, old) or is_under(old, node.path)
        if not source:
            if there and is_first_choice and not is_built and kind_at(old) != there[0].kind:
                raise refuse(f"that is a {there[0].label}, and this is a {node.label}")
            return False
        if not is_vacated:
            if is_built or not is_first_choice:
                return False
            raise refuse("the template still has that resource. Rename it, or remove this hint")
        if is_built and is_under(node.path, old):
            return False
        for occupant in self.occupants(move):
            if occupant.phase in _HAS_OBJECT and occupant.kind != Group.name and occupant.cloud_id:
                if (
                    occupant.revision < source.revision
                ):  # The hint is from before that one was made.
                    return False
                raise refuse(
                    f"{occupant.path} has a {occupant.kind} of its own already. To keep that one, "
                    f"remove this hint. To keep the one at {old}, forget {node.path} first"
                )
        return True

    def as_stored(self) -> StackInputs:
        """The inputs, once these moves have been added to the stack's earlier ones."""
        return structs.replace(self.inputs, moves_seen=len(self._earlier) + len(self.moves))


def moved_entry(entry: Entry, move: Move, to: Owner) -> Entry:
    """The entry as a part of another stack, whose rollbacks must not take it for their own."""
    path = relocated(entry.path, move.old, move.new)
    has_object = bool(entry.cloud_id)
    return replace(
        entry, owner_id=to.id, path=path, revision=to.good_revision, needs_marker=has_object
    )


def former_paths(path: str, given: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """What `moved_from` may mean: a path in the resource's own template, or in one around it."""
    for each in given:
        scopes = list(lineage(parent_of(path)))
        for scope in scopes[:1] if each.startswith(("/", "./", "../")) else scopes:
            old = posixpath.normpath(posixpath.join("/", scope, each)).lstrip("/")
            yield old, scope == scopes[0]
