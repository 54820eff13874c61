"""Edits what a stack records, and changes nothing in the cloud but markers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from stoker.base.clock import Clock
from stoker.base.errors import BadInput, Conflict, suggestion
from stoker.base.masking import Secrets
from stoker.base.paths import is_under
from stoker.base.status import COMPLETE, Status
from stoker.engine.children import ChildDriver
from stoker.engine.model import protection
from stoker.engine.model.ledger import Ledger
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.submission import InUse
from stoker.hot.bundle import Bundle
from stoker.stacks import history
from stoker.stacks.moves import Relocation, moved_entry
from stoker.stacks.planner import check_name
from stoker.stacks.proposal import STACKS
from stoker.stacks.spec import Move, StackInputs, StackSpec
from stoker.store.errors import Stale
from stoker.store.history import History
from stoker.store.records import Entry, Event, Owner, Phase
from stoker.store.store import Store

EDITED = Status.of("EDIT", COMPLETE)  # In a stack's history.
_EMPTY = Bundle("empty.yaml", {"empty.yaml": "heat_template_version: 2018-08-31\n"})


@dataclass(frozen=True)
class Edited:
    """The result of a move or a forget."""

    owner: Owner
    entries: list[Entry]  # As they now are.
    warnings: list[str]  # About markers. The same command tries those again.
    is_new: bool = False  # The stack was created to receive the entries.


def _clean(path: str) -> str:
    cleaned = path.strip().strip("/")
    if not cleaned or not all(step.strip(".") for step in cleaned.split("/")):
        raise BadInput(f"{path!r} is not a resource's path, such as db or nodes/0/server")
    return cleaned


def _recorded(store: Store, owner: Owner, path: str) -> list[Entry]:
    return [e for e in store.entries(owner.id) if is_under(e.path, path) and e.phase is Phase.LIVE]


def _missing(store: Store, owner: Owner, path: str) -> BadInput:
    known = (e.path for e in store.entries(owner.id) if e.phase is Phase.LIVE)
    return BadInput(f"stack {owner.name!r} has nothing at {path!r}{suggestion(path, known)}")


def _lock_at_rest(store: Store, owner: Owner, *paths: str) -> None:
    """Call this inside the transaction that edits the stack."""
    store.refresh(owner)
    if owner.status.is_in_progress:
        raise Conflict(f"stack {owner.name!r} is {owner.status}: wait for that, or finish it first")
    for entry in store.entries(owner.id):
        if entry.phase is Phase.UNANSWERED and any(is_under(entry.path, p) for p in paths):
            raise Conflict(f"the create of {entry.path} got no answer: apply the stack first")


def _store(context: Context, owner: Owner, summary: str) -> None:
    """Store an edited spec, and become the stack's writer. Its status stays as it is."""
    event = Event(owner.id, context.cloud.clock.now(), "", EDITED, summary, owner.id)
    StackSpec.of(owner).is_edited = True
    context.store.submit(owner, event)
    context.store.fence(owner)
    history.record(context, owner, summary, EDITED)


async def _update_markers(context: Context, owner: Owner) -> list[str]:
    async with runner.holding(context.store, owner):
        gateway = context.gateway(ledger := context.in_background().ledger(owner))
        try:
            warnings = await gateway.update_markers()
        finally:
            await gateway.close()
        ledger.flush()
    return warnings


def _is_last_edit(store: Store, owner: Owner, summary: str) -> bool:
    """Whether the command is being repeated, perhaps after it was killed."""
    return [each.summary for each in History(store, owner).revisions()[-1:]] == [summary]


async def move(context: Context, name: str, old: str, new: str, to: str | None = None) -> Edited:
    """Give the objects under a path a new path, in the same stack or in another."""
    store, asked = context.store, Move(_clean(old), _clean(new))
    source = target = STACKS.existing(context, name)
    if to and to not in (source.name, source.id):
        check_name(to)
        target = STACKS.bound(context, to) or STACKS.new(context, to)
    summary, is_new = f"move {asked.old} to {asked.new}", not target.version
    if target is not source:
        summary = f"move {source.name}:{asked.old} to {target.name}:{asked.new}"
    elif asked.old == asked.new:
        raise BadInput("the old path and the new one are the same")
    with store.write():
        if not _is_last_edit(store, source, summary):
            _lock_at_rest(store, source, asked.old)
            if not _recorded(store, source, asked.old):
                raise _missing(store, source, asked.old)
            if target is source:
                _move_within(context, source, asked, summary)
            else:
                _move_across(context, source, target, asked, summary)
    warnings = await _update_markers(context, target)
    return Edited(target, _recorded(store, target, asked.new), warnings, is_new)


def _relocation(store: Store, owner: Owner) -> Relocation:
    return Relocation(owner, history.inputs_of(owner, owner.spec), store.entries(owner.id))


def _refuse_occupied(owner: Owner, occupants: Sequence[Entry]) -> None:
    for entry in occupants:
        if entry.label and entry.phase in (Phase.LIVE, Phase.UNANSWERED):
            raise Conflict(f"stack {owner.name!r} already has a {entry.label} at {entry.path}")


def _move_within(context: Context, owner: Owner, asked: Move, summary: str) -> None:
    relocation, spec = _relocation(context.store, owner), StackSpec.of(owner)
    is_nested = is_under(asked.old, asked.new) or is_under(asked.new, asked.old)
    _refuse_occupied(
        owner, relocation.occupants(asked) if is_nested else relocation.under(asked.new)
    )
    moves_seen = spec.inputs.moves_seen
    relocation.move(asked)
    # The stored template still has the old path, so applying it again would undo this move.
    spec.stored_inputs = structs.replace(relocation.inputs, moves_seen=moves_seen)
    spec.moves, owner.protection = [*spec.moves, asked], relocation.edits.protection_of(owner)
    _store(context, owner, summary)
    runner.store_edits(context.store, owner, relocation.edits)


def _move_across(context: Context, source: Owner, target: Owner, asked: Move, summary: str) -> None:
    store = context.store
    if target.version:
        _lock_at_rest(store, target, asked.new)
    else:
        StackSpec.of(target).stored_inputs = StackInputs(_EMPTY)
        target.status = Status.of("CREATE", COMPLETE)
    leaving, arriving = _relocation(store, source), _relocation(store, target)
    _refuse_occupied(target, arriving.under(asked.new))
    entries = _recorded(store, source, asked.old)
    _refuse_immovable(context.in_background().ledger(source), entries)
    arriving.arrive(asked.new, *leaving.origins_and_marks(asked))
    leaving.vacate(asked.old)
    held = json.dumps([(entry.fields, entry.seen) for entry in entries])
    carried = (secret for secret in source.spec.secrets if Secrets([secret]).taint(held))
    target.spec.secrets = sorted({*target.spec.secrets, *carried})
    for owner, relocation in ((source, leaving), (target, arriving)):
        StackSpec.of(owner).stored_inputs = relocation.inputs
        owner.protection = relocation.edits.protection_of(owner)
        _store(context, owner, summary)
    unmade = [entry.id for entry in arriving.under(asked.new) if entry.phase is Phase.PLANNED]
    store.commit(target, [moved_entry(entry, asked, target) for entry in entries], unmade)


def _refuse_immovable(ledger: Ledger, entries: Sequence[Entry]) -> None:
    for entry in entries:
        if isinstance(ledger.driver(entry), ChildDriver):
            raise BadInput(f"{entry.path} is a {entry.kind}, which cannot move to another stack")
        if f"/signals/{ledger.owner.id}/" in json.dumps(entry.fields):
            raise BadInput(
                f"{entry.path} holds a signal URL of this stack, so it cannot move to another"
            )


async def forget(context: Context, name: str, paths: Sequence[str]) -> Edited:
    """Let the objects under these paths go. They stay in the cloud, without their markers."""
    store, owner = context.store, STACKS.existing(context, name)
    paths = sorted(set(map(_clean, paths)))
    summary = f"forget {', '.join(paths)}"
    with store.write():
        if not _is_last_edit(store, owner, summary):
            _lock_at_rest(store, owner, *paths)
            for path in paths:
                if not _recorded(store, owner, path):
                    raise _missing(store, owner, path)
            entries = {e.id: e for path in paths for e in _recorded(store, owner, path)}.values()
            if held := [e.path for e in entries if protection.mark_of(owner.protection, e.path)]:
                raise protection.Protected(owner, held[:1], f"{held[0]} is protected")
            _store(context, owner, summary)
            kept = [replace(e, phase=Phase.KEPT, needs_marker=True) for e in entries if e.cloud_id]
            store.commit(owner, kept, [entry.id for entry in entries if not entry.cloud_id])
    warnings = await _update_markers(context, owner)
    kept = [entry for entry in store.entries(owner.id) if entry.phase is Phase.KEPT]
    return Edited(owner, [e for e in kept if any(is_under(e.path, p) for p in paths)], warnings)


async def set_protection(
    store: Store, clock: Clock, author: str, name: str, paths: Sequence[str], *, to: bool
) -> Owner:
    """With no paths it is for the whole stack, also for what is added later. It needs no cloud."""
    owner, paths = STACKS.find(store, name), sorted(set(map(_clean, paths)))
    command = owner.spec.command
    if command and await store.locks.is_alive(command.lock):
        raise InUse(owner, command)
    with store.write():
        if not store.refresh(owner):
            raise Stale(owner)
        for path in paths:
            if path not in owner.protection and not _recorded(store, owner, path):
                raise _missing(store, owner, path)
        marks = protection.changed(owner.protection, paths or [""], to=to)
        if marks != owner.protection:
            summary = f"{'protect' if to else 'unprotect'} {', '.join(paths) or 'everything'}"
            owner.protection = marks
            store.submit(owner, None)
            store.add_event(Event(owner.id, clock.now(), "", EDITED, summary, owner.id))
            if not owner.status.is_in_progress:  # The last revision has yet to get its result.
                History(store, owner).add(clock.now(), author, summary, EDITED)
    return owner
