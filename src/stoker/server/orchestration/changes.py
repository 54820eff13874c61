"""Changing stacks. Each change is stored before the reply, so no poller reads the last result."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec

from stoker.base.errors import BadInput
from stoker.base.paths import lineage, parent_of
from stoker.base.values import Json
from stoker.drivers.records import Group
from stoker.operations import orchestration
from stoker.operations.orchestration import Action, Submission
from stoker.operations.stack_actions import RESUME, SUSPEND
from stoker.schema import coerce
from stoker.schema.properties import FLAG, REQUIRED, Prop, Schema, checked
from stoker.server.call import ApiRequest
from stoker.server.orchestration import bundles, resources
from stoker.server.orchestration.lookup import ROOT, STACK, RequestedStack, find
from stoker.server.orchestration.stacks import describe, export
from stoker.server.routes import WRITE, Reply, Routes
from stoker.stacks.containers import Container
from stoker.stacks.spec import StackSpec

routes = Routes(ROOT)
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


async def _read(call: ApiRequest, stack: orchestration.StackRecord) -> Submission:
    before, is_patch = StackSpec.of(stack.owner).settings, call.method == "PATCH"
    # As in Heat, the time-out lasts until it is given again.
    given: Json = {} if is_patch else {"disable_rollback": True, "tags": []}
    given |= checked(_EXTRAS, call.body, strict=False)
    settings = msgspec.structs.replace(before, user=before.user or call.caller.user_name, **given)
    bundle = await bundles.read(call, stack.spec.bundle if is_patch and stack.spec else None)
    return Submission(bundle, settings, call.public_url)


def _new(call: ApiRequest) -> RequestedStack:
    name = checked({"stack_name": REQUIRED}, call.body, strict=False)["stack_name"]
    return RequestedStack.of(call, orchestration.new_stack(call.caller, name))


@routes.on("POST", "/stacks", WRITE, "stacks:create")
async def create(call: ApiRequest) -> Reply:
    if export := bundles.exported(call):
        made = await orchestration.adopt(new := _new(call), await _read(call, new), export)
    else:
        made = await orchestration.apply(lambda: _new(call), partial(_read, call))
    stack = RequestedStack.of(call, made)
    call.notes |= {"id": stack.id, "name": stack.name}
    body = {"stack": {"id": stack.id, "links": [stack.link("self")]}}
    return Reply(201, body, {"Location": stack.url()})


@routes.on("PUT", STACK, WRITE, "stacks:update")
@routes.on("PATCH", STACK, WRITE, "stacks:update_patch")
async def update(call: ApiRequest, name: str, stack_id: str) -> Reply:
    await orchestration.apply(lambda: find(call, stack_id).staying(), partial(_read, call))
    return Reply(202)


@routes.on("POST", "/stacks/preview", WRITE, "stacks:preview")
async def preview_create(call: ApiRequest) -> Json:
    sent = await _read(call, stack := _new(call))
    proposal = await orchestration.preview(stack, sent)
    stack.owner.spec.details = StackSpec(proposal.inputs, sent.settings)
    changes = (change for change in proposal.preview.changes if change.label)
    made = [resources.foreseen(stack, change.path, change.label) for change in changes]
    return {"stack": describe(RequestedStack.of(call, stack)) | {"id": "None", "resources": made}}


@routes.on("PUT", f"{STACK}/preview", WRITE, "stacks:preview_update")
@routes.on("PATCH", f"{STACK}/preview", WRITE, "stacks:preview_update_patch")
async def preview_update(call: ApiRequest, name: str, stack_id: str) -> Json:
    stack = find(call, stack_id).staying()
    proposal = await orchestration.preview(stack, await _read(call, stack))
    labels = {entry.path: entry.label for entry in stack.entries if entry.label}
    headings, before = dict.fromkeys(labels, "unchanged"), set(labels)
    for change in proposal.preview.changes:
        if change.label:
            is_reused = change.action is Action.KEEP and change.entry and change.entry.retired
            labels[change.path] = change.label
            headings[change.path] = "updated" if is_reused else _HEADINGS[change.action]
        elif headings.get(resource := parent_of(change.path)) == "unchanged":
            headings[resource] = "updated"
    # A plan leaves nested templates and groups out. Heat lists each that stays as updated.
    old = {entry.path for entry in stack.entries if entry.label and entry.kind == Group.name}
    nodes = proposal.planned.stack.nodes
    new = {path: node for path, node in nodes.items() if isinstance(node, Container)}
    for path in sorted({*old, *new}):
        if path in nodes:
            is_kept = path in old and path in new
            headings[path] = "updated" if is_kept else "replaced" if path in before else "added"
            labels[path] = nodes[path].label
        elif not any(each in new and new[each].members is None for each in lineage(path)):
            headings[path] = "deleted"
    changes: Json = {heading: [] for heading in ("unchanged", *_HEADINGS.values())}
    for path, heading in headings.items():
        changes[heading].append(resources.foreseen(stack, path, labels[path]))
    return {"resource_changes": changes}


@routes.on("DELETE", STACK, WRITE, "stacks:delete")
async def delete(call: ApiRequest, name: str, stack_id: str) -> Reply:
    await orchestration.delete(find(call, stack_id))
    return Reply(204)


@routes.on("DELETE", f"{STACK}/abandon", WRITE, "stacks:abandon")
async def abandon(call: ApiRequest, name: str, stack_id: str) -> Json:
    exported = export(stack := find(call, stack_id))
    await orchestration.abandon(stack)
    return exported


_ACTIONS: dict[str, Callable[[RequestedStack], Awaitable[None]]] = {
    "suspend": partial(orchestration.switch, action=SUSPEND),
    "resume": partial(orchestration.switch, action=RESUME),
    "check": orchestration.check,
    "cancel_update": orchestration.cancel_with_rollback,
    "cancel_without_rollback": orchestration.cancel,
}


@routes.on("POST", f"{STACK}/actions", WRITE, "actions:action")
async def act(call: ApiRequest, name: str, stack_id: str) -> None:
    stack = find(call, stack_id)
    if len(call.body) != 1 or (action := next(iter(call.body))) not in _ACTIONS:
        raise BadInput(f"it takes one action of {', '.join(_ACTIONS)}")
    call.caller.enforce(f"actions:{action}", WRITE)
    await _ACTIONS[action](stack)
