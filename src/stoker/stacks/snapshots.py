"""A stack's snapshots: its template, with an image of each server and a backup of each volume.

The copies are entries of the stack, so whatever deletes the stack deletes them too.
"""

from dataclasses import dataclass

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stoker.base.errors import BadInput, Conflict, Missing
from stoker.base.paths import is_under
from stoker.base.status import COMPLETE, FAILED, IN_PROGRESS, Status
from stoker.base.values import Json
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import SNAPSHOTS, Plan
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.stacks.as_built import as_built
from stoker.stacks.proposal import Restoration, StackRequest, good_inputs
from stoker.stacks.restoration import RESTORABLE, source_of
from stoker.stacks.spec import Restored, StackInputs, StackSpec
from stoker.store.documents import Document, Documents
from stoker.store.records import Owner, Phase
from stoker.store.store import Store

ACTION, SORT = "SNAPSHOT", "snapshot"
MOST = 32  # For one stack, as in Heat.
_DELETING = "DELETE_IN_PROGRESS"


class Copy(Struct, frozen=True):
    kind: str
    fields: Json
    source: str  # As in `Restored`.


class Contents(Struct, omit_defaults=True):
    """The encoded names are a stored format."""

    inputs: StackInputs
    copies: dict[str, Copy]  # By the `Origin.key` of what each is made from.
    reason: str = ""
    status_before: tuple[str, str] | None = None  # The stack's, which a delete gives back.


@dataclass
class Snapshot:
    document: Document
    contents: Contents
    status: str

    @property
    def id(self) -> str:
        return self.document.id

    @property
    def scope(self) -> str:
        return f"{SNAPSHOTS}/{self.id}"

    def save(self, store: Store, status: str) -> None:
        self.document.body = msgspec.to_builtins(self.contents)
        self.document.status = self.status = status
        Documents(store, SORT).save(self.document)


def snapshots_of(store: Store, owner: Owner) -> list[Snapshot]:
    """The oldest first."""
    found = []
    for document in Documents(store, SORT).all(about=owner.id):
        snapshot = Snapshot(document, msgspec.convert(document.body, Contents), document.status)
        is_current = StackSpec.of(owner).snapshot == document.id and is_at_work(owner)
        if document.status.endswith(IN_PROGRESS) and not is_current:
            snapshot.status, snapshot.contents.reason = FAILED, "a later change took over"
        found.append(snapshot)
    return found


def is_at_work(owner: Owner) -> bool:
    return owner.status == Status.of(ACTION, IN_PROGRESS)


def find(store: Store, owner: Owner, key: str) -> Snapshot:
    every = snapshots_of(store, owner)
    found = [e for e in every if e.id == key] or [e for e in every if e.document.name == key]
    if len(found) > 1:
        raise BadInput(f"{key!r} is ambiguous: use one of {', '.join(e.id for e in found)}")
    if not found:
        raise Missing(f"stack {owner.name!r} has no snapshot {key!r}")
    return found[0]


def copy_ids(store: Store, owner: Owner, snapshot: Snapshot) -> dict[str, str]:
    """Of the copies that are complete, by the keys that `Contents.copies` has."""
    return {
        entry.path.removeprefix(f"{snapshot.scope}/"): entry.cloud_id
        for entry in store.entries(owner.id)
        if is_under(entry.path, snapshot.scope) and entry.proven and entry.phase is Phase.LIVE
    }


def _submit(context: Context, owner: Owner, snapshot: Snapshot, status: str) -> None:
    StackSpec.of(owner).snapshot = snapshot.id
    snapshot.save(context.store, status)
    runner.submit(context, owner, ACTION, owner.spec.options, Plan())


def submit_create(context: Context, owner: Owner, name: str) -> Snapshot:
    """Call it in a transaction in which the owner has been read."""
    spec, good, store = StackSpec.of(owner), good_inputs(owner), context.store
    if not good or good.bundle != spec.inputs.bundle or spec.is_edited:
        raise Conflict(f"stack {owner.name!r} is not what its template says: update it first")
    if Documents(store, SORT).count(about=owner.id) >= MOST:
        raise Conflict(f"a stack may have {MOST} snapshots: delete one first")
    entries, drivers, copies = store.entries(owner.id), context.drivers(), {}
    desired = as_built(owner, entries).stack.desired_resources
    for entry in entries:
        if entry.kind not in RESTORABLE or entry.path not in desired or entry.retired:
            continue
        # The disk of a server that boots from a volume is in that volume's backup.
        if entry.cloud_id and (entry.kind != "server" or entry.seen.get("image")):
            kind, fields = drivers[entry.kind].copy_for(entry.cloud_id, entry.fields)
            fields |= {"name": f"{owner.name}-{entry.path}-{name or 'snapshot'}"[:255]}
            fields |= {"is_attached": True} if kind == "backup" else {}
            key = spec.inputs.origin("", "", entry.path).key
            copies[key] = Copy(kind, fields, source_of(desired[entry.path]))
    clock = context.cloud.clock
    document = Document(clock.new_id(), SORT, owner.project_id, name, clock.now(), about=owner.id)
    snapshot = Snapshot(document, Contents(spec.inputs, copies), IN_PROGRESS)
    _submit(context, owner, snapshot, IN_PROGRESS)
    return snapshot


def submit_delete(context: Context, owner: Owner, snapshot: Snapshot) -> None:
    """As `submit_create`."""
    inputs, ids = StackSpec.of(owner).inputs, copy_ids(context.store, owner, snapshot).values()
    for key, each in inputs.restored.items():
        if each.copy_id in ids and owner.status == Status.of("RESTORE", FAILED):
            raise Conflict("a restore from it has failed: finish that first")
        inputs.restored[key] = replace(each, copy_id="") if each.copy_id in ids else each
    snapshot.contents.status_before = str(owner.status), owner.status_reason
    _submit(context, owner, snapshot, _DELETING)


async def carry_out(context: Context, owner: Owner) -> Result:
    store, plan = context.store, Plan()
    snapshot = find(store, owner, StackSpec.of(owner).snapshot)
    is_going = snapshot.status == _DELETING
    for key, copy in {} if is_going else snapshot.contents.copies.items():
        plan.add(f"{snapshot.scope}/{key}", copy.kind, copy.fields)

    def end(verdict: Verdict) -> None:
        if verdict is Verdict.INTERRUPTED:
            return
        snapshot.contents.reason = owner.status_reason
        snapshot.save(store, COMPLETE if verdict is Verdict.DONE else FAILED)
        if is_going and verdict is Verdict.DONE and (before := snapshot.contents.status_before):
            Documents(store, SORT).remove(id=snapshot.id)
            owner.status, owner.status_reason = Status(before[0]), before[1]

    return await runner.execute_aside(context, owner, plan, snapshot.scope, end=end)


def restoring(store: Store, owner: Owner, snapshot: Snapshot) -> StackRequest:
    """The apply that takes the stack back to a snapshot."""
    if snapshot.status != COMPLETE:
        raise Conflict(f"snapshot {snapshot.id} is {snapshot.status}, so it cannot be restored")
    then, ids = snapshot.contents.inputs, copy_ids(store, owner, snapshot)
    now = StackSpec.of(owner).inputs.restored
    # An unfinished restore is carried on, and does not rebuild again what it has rebuilt.
    is_repeat = owner.status.action == "RESTORE" and not owner.status.is_complete
    is_repeat &= {each.copy_id for each in now.values()} == set(ids.values())
    count = max(each.count for each in now.values()) if is_repeat and now else owner.revision
    copies = {k: Restored(e.source, ids[k], count) for k, e in snapshot.contents.copies.items()}
    return StackRequest(
        owner.name,
        then.bundle,
        moves_seen=then.moves_seen,
        secret_parameters=then.secret_parameters,
        restoration=Restoration(then.groups, copies),
    )
