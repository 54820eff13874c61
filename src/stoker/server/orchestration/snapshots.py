"""A stack's snapshots."""

from stoker.base.values import Json
from stoker.operations import orchestration, stack_actions
from stoker.schema.properties import TEXT, checked
from stoker.server.call import ApiRequest
from stoker.server.orchestration.lookup import ROOT, STACK, RequestedStack, find
from stoker.server.orchestration.resources import usual_reason
from stoker.server.routes import READ, WRITE, Reply, Routes

routes = Routes(f"{ROOT}{STACK}/snapshots")


def _shown(stack: RequestedStack, snapshot: Json) -> Json:
    copies = {path: {"resource_data": {"snapshot_id": x}} for path, x in snapshot["copies"].items()}
    reason = snapshot["status_reason"] or usual_reason(f"SNAPSHOT_{snapshot['status']}", "Stack")
    return {name: value for name, value in snapshot.items() if name != "copies"} | {
        "status_reason": stack.masked(reason),
        "data": {"id": stack.id, "name": stack.name, "resources": copies},
    }


@routes.on("POST", "", WRITE, "stacks:snapshot")
async def create(call: ApiRequest, name: str, stack_id: str) -> Json:
    title = checked({"name": TEXT}, call.body, strict=False).get("name", "")
    return _shown(stack := find(call, stack_id), await orchestration.snapshot(stack, title))


@routes.on("GET", "", READ, "stacks:list_snapshots")
async def index(call: ApiRequest, name: str, stack_id: str) -> Json:
    stack = find(call, stack_id)
    found = stack_actions.list_snapshots(call.caller.store, stack.whole())
    return {"snapshots": [_shown(stack, each) for each in found]}


@routes.on("GET", "/{key}", READ, "stacks:show_snapshot")
async def show(call: ApiRequest, name: str, stack_id: str, key: str) -> Json:
    stack = find(call, stack_id)
    found = stack_actions.show_snapshot(call.caller.store, stack.whole(), key)
    return {"snapshot": _shown(stack, found)}


@routes.on("DELETE", "/{key}", WRITE, "stacks:delete_snapshot")
async def delete(call: ApiRequest, name: str, stack_id: str, key: str) -> Reply:
    await orchestration.delete_snapshot(find(call, stack_id), key)
    return Reply(204)


@routes.on("POST", "/{key}/restore", WRITE, "stacks:restore_snapshot")
async def restore(call: ApiRequest, name: str, stack_id: str, key: str) -> Reply:
    await orchestration.restore(lambda: find(call, stack_id), key)
    return Reply(202)
