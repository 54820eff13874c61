"""Changing stacks. Each wish is stored before the reply, so no poller reads the last result."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec

from stoker.base.errors import BadInput, Conflict
from stoker.base.values import Json
from stoker.drivers.registry import TYPES
from stoker.engine.model.preview import Action
from stoker.hot.bundle import Bundle
from stoker.operations import stacks as operations
from stoker.schema import coerce
from stoker.schema.properties import FLAG, REQUIRED, Prop, Schema, checked
from stoker.server.call import Call
from stoker.server.orchestration import bundles, resources
from stoker.server.orchestration.lookup import ROOT, STACK, Stack, find
from stoker.server.orchestration.stacks import describe, export
from stoker.server.routes import WRITE, Reply, Routes, unbuilt
from stoker.stacks import planner
from stoker.stacks.proposal import STACKS, Proposal, StackRequest, propose_request
from stoker.stacks.spec import Settings, StackSpec
from stoker.store.records import Owner

routes = Routes(ROOT)
_SIGNALLED = {each.kind for each in TYPES.values() if each.needs_signals}
_HEADINGS = {
    Action.CREATE: "added",
    Action.UPDATE: "updated",
    Action.REPLACE: "replaced",
    Action.DELETE: "deleted",
    Action.KEEP: "deleted",
}


def _tags(value: Any) -> list[str]:
    tags = coerce.delimited_list(value)
    if len(tags) > 50 or any(len(tag) > 80 or "," in tag for tag in tags):
        raise ValueError("may be up to 50, each with up to 80 characters and no comma")
    return tags


_EXTRAS: Schema = {
    "disable_rollback": FLAG,
    "timeout_mins": Prop(coerce.integer, bounds=(0, 10**6)),
    "tags": Prop(_tags, blank_counts=True),
}


def _signal_url(stack: Stack, bundle: Bundle) -> str | None:
    """It is in servers' user data, so another would replace them. None keeps what the stack has."""
    if not stack.spec:
        return stack.call.shared.public_url
    if stack.spec.signal_url or any(entry.kind in _SIGNALLED for entry in stack.entries):
        return None
    is_needed = planner.validate(replace(bundle), stack.name).stack.signal_users
    return stack.call.shared.public_url if is_needed else None


async def _read(call: Call, stack: Stack) -> tuple[Owner, StackRequest, Settings]:
    owner, is_patch = stack.owner, call.method == "PATCH"
    before = StackSpec.of(owner).settings
    # As in Heat, tags and the time-out last until they are given again.
    given = {"disable_rollback": before.disable_rollback or not is_patch}
    given |= checked(_EXTRAS, call.body, strict=False)
    user = before.user or call.caller.user_name
    bundle = await bundles.read(call, stack.spec.bundle if is_patch and stack.spec else None)
    request = StackRequest(owner.name, bundle, _signal_url(stack, bundle))
    return owner, request, msgspec.structs.replace(before, user=user, **given)


async def _propose(call: Call, stack: Stack) -> tuple[Proposal, Settings]:
    owner, request, settings = await _read(call, stack)
    return await propose_request(call.glance(), owner, request, wait_for_cloud=True), settings


def _new(call: Call) -> Stack:
    name = checked({"stack_name": REQUIRED}, call.body, strict=False)["stack_name"]
    planner.check_name(name)
    if STACKS.bound(call.glance(), name):
        raise Conflict(f"The Stack ({name}) already exists.")
    call.check_owner_room(STACKS.sort)
    return Stack(call, STACKS.new(call.glance(), name))


async def _apply(call: Call, read_stack: Callable[[], Stack]) -> Stack:
    read_stack()  # A request that is refused here leaves no credentials behind.
    owner = await operations.submit_apply(await call.context(), lambda: _read(call, read_stack()))
    return Stack(call, owner)


def _staying(call: Call, stack_id: str) -> Stack:
    (stack := find(call, stack_id)).staying()
    return stack


@routes.on("POST", "/stacks", WRITE)
async def create(call: Call) -> Reply:
    stack = await _apply(call, lambda: _new(call))
    body = {"stack": {"id": stack.id, "links": [stack.link("self")]}}
    return Reply(201, body, {"Location": stack.url()})


@routes.on("PUT PATCH", STACK, WRITE)
async def update(call: Call, name: str, stack_id: str) -> Reply:
    await _apply(call, lambda: _staying(call, stack_id))
    return Reply(202)


@routes.on("POST", "/stacks/preview", WRITE)
async def preview_create(call: Call) -> Json:
    proposal, settings = await _propose(call, stack := _new(call))
    stack.owner.spec.details = StackSpec(proposal.inputs, settings)
    changes = (change for change in proposal.preview.changes if change.label)
    made = [resources.foreseen(stack, change.path, change.label) for change in changes]
    return {"stack": describe(Stack(call, stack.owner)) | {"id": "None", "resources": made}}


@routes.on("PUT PATCH", f"{STACK}/preview", WRITE)
async def preview_update(call: Call, name: str, stack_id: str) -> Json:
    (stack := find(call, stack_id)).staying()
    preview = (await _propose(call, stack))[0].preview
    labels = {entry.path: entry.label for entry in stack.entries if entry.label}
    headings = dict.fromkeys(labels, "unchanged")
    for change in preview.changes:
        steps = change.path.split("/")
        for above in ("/".join(steps[:n]) for n in range(1, len(steps))):
            if headings.get(above) == "unchanged":
                headings[above] = "updated"
        if change.label:
            is_reused = change.action is Action.KEEP and change.entry and change.entry.retired
            labels[change.path] = change.label
            headings[change.path] = "updated" if is_reused else _HEADINGS[change.action]
    changes: Json = {heading: [] for heading in ("unchanged", *_HEADINGS.values())}
    for path, heading in headings.items():
        changes[heading].append(resources.foreseen(stack, path, labels[path]))
    return {"resource_changes": changes}


@routes.on("DELETE", STACK, WRITE)
async def delete(call: Call, name: str, stack_id: str) -> Reply:
    context, stack = await call.context(), find(call, stack_id)
    if not stack.owner.deleted_at:
        operations.submit_delete(context, stack.whole())
    return Reply(204)


@routes.on("DELETE", f"{STACK}/abandon", WRITE)
async def abandon(call: Call, name: str, stack_id: str) -> Json:
    context, stack = await call.context(), find(call, stack_id)
    exported = export(stack)
    operations.submit_forget(context, stack.owner)
    return exported


_ACTIONS = {
    "check": operations.submit_check,
    "cancel_update": operations.cancel_with_rollback,
    "cancel_without_rollback": operations.cancel,
}


@routes.on("POST", f"{STACK}/actions", WRITE)
async def act(call: Call, name: str, stack_id: str) -> None:
    find(call, stack_id)
    if call.body.keys() & {"suspend", "resume"}:
        raise unbuilt("suspending and resuming a stack")
    if len(call.body) != 1 or (action := next(iter(call.body))) not in _ACTIONS:
        raise BadInput(f"it takes one action of {', '.join(_ACTIONS)}")
    context = await call.context()
    _ACTIONS[action](context, find(call, stack_id).whole())
