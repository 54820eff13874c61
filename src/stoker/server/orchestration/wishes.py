"""Changing stacks. Each wish is stored before the reply, so no poller reads the last result."""

from dataclasses import replace
from typing import Any

from stoker.base.errors import BadInput, Conflict
from stoker.base.values import Json
from stoker.drivers.registry import TYPES
from stoker.engine.model.plan import Goal, Plan, RunOptions
from stoker.engine.model.preview import Action
from stoker.engine.run import runner
from stoker.engine.run.context import Context
from stoker.hot.bundle import Bundle
from stoker.schema import coerce
from stoker.schema.properties import FLAG, REQUIRED, Prop, Schema, checked
from stoker.server.call import Call
from stoker.server.orchestration import bundles, resources
from stoker.server.orchestration.lookup import ROOT, STACK, Stack, find
from stoker.server.orchestration.stacks import describe, export
from stoker.server.routes import WRITE, Reply, Routes, unbuilt
from stoker.stacks import operations, planner
from stoker.stacks.operations import STACKS, Proposal, Request
from stoker.store.records import Event, Owner

routes = Routes(ROOT)
USUAL_MINUTES = 60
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


async def _propose(call: Call, context: Context, stack: Stack, *, wait_for_cloud: bool) -> Proposal:
    owner, is_patch = stack.owner, call.method == "PATCH"
    before = owner.spec.get("heat", {})
    # As in Heat, tags and the time-out last until they are given again.
    extras = {k: v for k, v in before.items() if is_patch or k != "disable_rollback"}
    extras |= checked(_EXTRAS, call.body, strict=False)
    extras.setdefault("user", call.author.about["user"]["name"])
    bundle = await bundles.read(call, stack.spec.bundle if is_patch and stack.spec else None)
    request = Request(owner.name, bundle, _signal_url(stack, bundle))
    spec = await operations.spec_for(context, owner, request)
    proposal = await operations.propose(context, owner, spec, wait_for_cloud=wait_for_cloud)
    minutes = extras.get("timeout_mins") or USUAL_MINUTES
    owner.spec = owner.spec | {"heat": extras, "timeout": 60 * minutes}
    return proposal


def _new(call: Call) -> Stack:
    name = checked({"stack_name": REQUIRED}, call.body, strict=False)["stack_name"]
    planner.check_name(name)
    if STACKS.bound(call.glance(), name):
        raise Conflict(f"The Stack ({name}) already exists.")
    call.check_owner_room(STACKS.sort)
    return Stack(call, STACKS.new(call.glance(), name))


async def _apply(call: Call, stack: Stack, action: str) -> None:
    context, owner = await call.context(), stack.owner
    proposal = await _propose(call, context, stack, wait_for_cloud=False)
    terms = RunOptions(
        Goal.PRESENT, rollback_on_failure=not owner.spec["heat"].get("disable_rollback", True)
    )
    with call.store.write():
        stack.check_unchanged()
        operations.submit(context, owner, action, proposal.planned, terms)


@routes.on("POST", "/stacks", WRITE)
async def create(call: Call) -> Reply:
    await _apply(call, stack := _new(call), "CREATE")
    body = {"stack": {"id": stack.id, "links": [stack.link("self")]}}
    return Reply(201, body, {"Location": stack.url()})


@routes.on("PUT PATCH", STACK, WRITE)
async def update(call: Call, name: str, stack_id: str) -> Reply:
    (stack := find(call, stack_id)).staying()
    await _apply(call, stack, "UPDATE")
    return Reply(202)


@routes.on("POST", "/stacks/preview", WRITE)
async def preview_create(call: Call) -> Json:
    proposal = await _propose(call, call.glance(), stack := _new(call), wait_for_cloud=True)
    stack.owner.spec |= proposal.spec.to_json()
    changes = (change for change in proposal.preview.changes if change.label)
    made = [resources.foreseen(stack, change.path, change.label) for change in changes]
    return {"stack": describe(Stack(call, stack.owner)) | {"id": "None", "resources": made}}


@routes.on("PUT PATCH", f"{STACK}/preview", WRITE)
async def preview_update(call: Call, name: str, stack_id: str) -> Json:
    (stack := find(call, stack_id)).staying()
    preview = (await _propose(call, call.glance(), stack, wait_for_cloud=True)).preview
    labels = {entry.path: entry.label for entry in stack.entries if entry.label}
    headings = dict.fromkeys(labels, "unchanged")
    for change in preview.changes:
        steps = change.path.split("/")
        for above in ("/".join(steps[:n]) for n in range(1, len(steps))):
            if headings.get(above) == "unchanged":
                headings[above] = "updated"
        if change.label:
            labels[change.path], headings[change.path] = change.label, _HEADINGS[change.action]
    for entry in stack.entries:
        if entry.id in stack.owner.spec.get("unhealthy", ()) and headings[entry.path] != "deleted":
            headings[entry.path] = "replaced"
    changes: Json = {heading: [] for heading in ("unchanged", *_HEADINGS.values())}
    for path, heading in headings.items():
        changes[heading].append(resources.foreseen(stack, path, labels[path]))
    return {"resource_changes": changes}


@routes.on("DELETE", STACK, WRITE)
async def delete(call: Call, name: str, stack_id: str) -> Reply:
    context, stack = await call.context(), find(call, stack_id)
    if not stack.owner.deleted_at:
        runner.submit(context, stack.whole(), "DELETE", RunOptions(Goal.ABSENT), Plan())
    return Reply(204)


@routes.on("DELETE", f"{STACK}/abandon", WRITE)
async def abandon(call: Call, name: str, stack_id: str) -> Json:
    context, stack = await call.context(), find(call, stack_id)
    exported = export(stack)
    runner.submit(context, stack.owner, "ABANDON", RunOptions(Goal.FORGOTTEN), Plan())
    return exported


def _check(context: Context, stack: Stack) -> None:
    owner = stack.at_rest()
    runner.submit(context, owner, "CHECK", RunOptions.from_json(owner.spec["wish"]), Plan())


def _cancel(context: Context, stack: Stack) -> None:
    if (owner := stack.staying()).status != "UPDATE_IN_PROGRESS":
        raise Conflict(f"stack {owner.name!r} is {owner.status}, so it has no update to cancel")
    if not owner.good_spec:  # Heat would keep what is there, and a rollback would delete it.
        raise Conflict("it has never been complete: cancel without a rollback, or delete it")
    operations.submit_rollback(context, owner)


def _halt(context: Context, stack: Stack) -> None:
    def fail(owner: Owner) -> Event:
        action, _, state = replace(stack, owner=owner).staying().status.partition("_")
        if state != "IN_PROGRESS":
            raise Conflict(f"stack {owner.name!r} is {owner.status}, so nothing can be cancelled")
        owner.status, owner.status_reason = f"{action}_FAILED", "a user has cancelled it"
        now = context.cloud.clock.now()
        return Event(owner.id, now, "", owner.status, owner.status_reason, owner.id)

    context.store.edit(stack.whole().id, fail)


_ACTIONS = {"check": _check, "cancel_update": _cancel, "cancel_without_rollback": _halt}


@routes.on("POST", f"{STACK}/actions", WRITE)
async def act(call: Call, name: str, stack_id: str) -> None:
    find(call, stack_id)
    if call.body.keys() & {"suspend", "resume"}:
        raise unbuilt("suspending and resuming a stack")
    if len(call.body) != 1 or (action := next(iter(call.body))) not in _ACTIONS:
        raise BadInput(f"it takes one action of {', '.join(_ACTIONS)}")
    context = await call.context()
    with call.store.write():
        _ACTIONS[action](context, find(call, stack_id))
