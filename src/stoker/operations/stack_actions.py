"""What a stack can do short of an apply. A command waits, and an API only submits."""

from collections.abc import Callable, Collection
from typing import TypeVar

from stoker.base.errors import BadInput, Conflict, suggestion
from stoker.base.status import IN_PROGRESS, Status
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.engine.model.plan import Plan
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.engine.submission import refuse_if_in_use
from stoker.operations.stacks import require_at_rest, require_staying
from stoker.stacks import history, lifecycle, nested_removal, snapshots
from stoker.stacks.proposal import STACKS, StackRequest
from stoker.stacks.snapshots import Snapshot
from stoker.stacks.spec import StackSpec
from stoker.stacks.suspension import RESUME as RESUME
from stoker.stacks.suspension import SUSPEND as SUSPEND
from stoker.store.hooks import Hook, Hooks
from stoker.store.records import Owner
from stoker.store.store import Store

T = TypeVar("T")


def _at_rest(context: Context, owner: Owner, submit: Callable[[], T]) -> T:
    with context.store.write():
        context.store.refresh(owner)
        require_at_rest(owner)
        return submit()


# Suspension


def submit_suspension(context: Context, owner: Owner, action: str) -> None:
    """`action` is `SUSPEND` or `RESUME`. Either may follow the other before that has ended."""
    with context.store.write():
        context.store.refresh(owner)
        (require_staying if owner.status.action in (SUSPEND, RESUME) else require_at_rest)(owner)
        spec, is_repeat = StackSpec.of(owner), owner.status == Status.of(action, IN_PROGRESS)
        if action == RESUME and not spec.is_suspended and owner.status.action != RESUME:
            raise Conflict(f"stack {owner.name!r} is not suspended")
        spec.is_suspended = True
        runner.submit(context, owner, action, owner.spec.options, Plan())
        if not is_repeat:
            history.record(context, owner, action.lower())


async def switch(context: Context, name: str, action: str) -> Result:
    await refuse_if_in_use(context, owner := STACKS.existing(context, name))
    submit_suspension(context, owner, action)
    return await lifecycle.resume(context, owner)


# Nested stacks


def submit_nested_delete(context: Context, owner: Owner, path: str) -> None:
    if not (owner.status.is_in_progress and nested_removal.path_of(owner) == path):
        _at_rest(context, owner, lambda: nested_removal.submit(context, owner, path))


# Snapshots


def describe(store: Store, owner: Owner, snapshot: Snapshot) -> Json:
    return {
        "id": snapshot.id,
        "name": snapshot.document.name or None,
        "status": snapshot.status,
        "status_reason": snapshot.contents.reason or None,
        "creation_time": timestamp(snapshot.document.created_at),
        "copies": snapshots.copy_ids(store, owner, snapshot),
    }


def list_snapshots(store: Store, owner: Owner) -> list[Json]:
    return [describe(store, owner, each) for each in snapshots.snapshots_of(store, owner)]


def show_snapshot(store: Store, owner: Owner, key: str) -> Json:
    return describe(store, owner, snapshots.find(store, owner, key))


def submit_snapshot(context: Context, owner: Owner, name: str) -> Json:
    if len(name) > 255:
        raise BadInput("a snapshot's name may have 255 characters")
    made = _at_rest(context, owner, lambda: snapshots.submit_create(context, owner, name))
    return describe(context.store, owner, made)


def submit_snapshot_delete(context: Context, owner: Owner, key: str) -> None:
    def submit() -> None:
        snapshots.submit_delete(context, owner, snapshots.find(context.store, owner, key))

    _at_rest(context, owner, submit)


async def _without_unfinished(
    context: Context, name: str
) -> tuple[Owner, Snapshot | None, Result | None]:
    """First finish the work on a snapshot that a killed command has left."""
    await refuse_if_in_use(context, owner := STACKS.existing(context, name))
    if not snapshots.is_at_work(owner):
        return owner, None, None
    unfinished = snapshots.find(context.store, owner, StackSpec.of(owner).snapshot)
    runner.submit(context, owner, snapshots.ACTION, owner.spec.options, Plan())
    return owner, unfinished, await lifecycle.resume(context, owner)


async def create_snapshot(context: Context, name: str, title: str) -> Result:
    owner, earlier, result = await _without_unfinished(context, name)
    if not (earlier and result and (earlier.status, earlier.document.name) == (IN_PROGRESS, title)):
        submit_snapshot(context, owner, title)
        result = await lifecycle.resume(context, owner)
    return result


async def delete_snapshot(context: Context, name: str, key: str) -> Result:
    owner, earlier, result = await _without_unfinished(context, name)
    is_same = (
        earlier and earlier.status != IN_PROGRESS and key in (earlier.id, earlier.document.name)
    )
    if not (result and is_same):
        submit_snapshot_delete(context, owner, key)
        result = await lifecycle.resume(context, owner)
    return result


def restoring(store: Store, owner: Owner, key: str) -> StackRequest:
    return snapshots.restoring(store, owner, snapshots.find(store, owner, key))


# Hooks


def waiting_hooks(store: Store, owner: Owner) -> list[Json]:
    return [{"path": each.path, "hook": each.name} for each in Hooks(store, owner).waiting()]


def clear_hooks(store: Store, owner: Owner, paths: Collection[str], name: str | None) -> list[Json]:
    """With no paths, all that are waiting."""
    hooks = Hooks(store, owner)
    waiting = [each for each in hooks.waiting() if name in (None, each.name)]
    for path in sorted({*paths} - {each.path for each in waiting}):
        hint = suggestion(path, [each.path for each in waiting])
        raise BadInput(
            f"{path!r} is not waiting at {f'the hook {name}' if name else 'a hook'}{hint}"
        )
    chosen: list[Hook] = [each for each in waiting if not paths or each.path in paths]
    for hook in chosen:
        hooks.clear(hook)
    return [{"path": each.path, "hook": each.name} for each in chosen]
