"""A stack's events. Clients that wait poll these, and not the stack."""

from dataclasses import replace

from stoker.base.errors import BadInput, Missing
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.operations.caller import Event, PageRequest
from stoker.schema.properties import one_of
from stoker.server.call import ApiRequest
from stoker.server.orchestration import resources
from stoker.server.orchestration.lookup import ROOT, STACK, RequestedStack, find
from stoker.server.orchestration.resources import RESOURCE
from stoker.server.routes import READ, Routes
from stoker.stacks.view import event_id, event_number

routes = Routes(ROOT)


def _name(stack: RequestedStack, event: Event) -> str:
    return stack.name if event.path == stack.path else event.path.rpartition("/")[2]


def _describe(stack: RequestedStack, event: Event) -> Json:
    is_own, name = event.path == stack.path, _name(stack, event)
    parent = stack if is_own else stack.at(event.path.rpartition("/")[0])
    status = event.status.replace("ABANDON", "DELETE")
    links = [
        parent.link("self", "resources", name, "events", event_id(event)),
        parent.link("resource", "resources", name),
        parent.link("stack"),
    ]
    return {
        "id": event_id(event),
        "event_time": timestamp(event.at),
        "resource_name": name,
        "logical_resource_id": name,
        "physical_resource_id": stack.id if is_own else stack.masked(event.cloud_id),
        "resource_status": status,
        "resource_status_reason": stack.masked(event.reason)
        or resources.usual_reason(status, "Stack" * is_own),
        "links": links + [stack.at("").link("root_stack")] * ("nested_depth" in stack.call.query),
    }


def _paths(stack: RequestedStack, names: list[str]) -> set[str]:
    """Those whose events go by these names."""
    below = (e.path for e in stack.entries if e.path.rpartition("/")[2] in names)
    own = (f"{stack.path}/{name}".lstrip("/") for name in names)
    return {*below, *own, *[stack.path] * (stack.name in names)}


@routes.on("GET", f"{STACK}/events", READ, "events:index")
@routes.on("GET", f"{RESOURCE}/events", READ, "events:index")
async def index(call: ApiRequest, name: str, stack_id: str, resource: str = "") -> Json:
    stack, query = find(call, stack_id), call.query
    direction = call.options({"sort_dir": one_of("asc", "desc")}).get("sort_dir", "asc")
    asked = call.page_request([("id", direction)])
    if asked.marker is not None:
        if (number := event_number(stack.owner.id, asked.marker)) is None:
            raise BadInput(f"the marker {asked.marker!r} is not in this list")
        asked = replace(asked, marker=str(number))
    names = [resource] if resource else [], query.getall("resource_name", [])
    paths = [_paths(stack, each) for each in names if each]
    if types := query.getall("resource_type", None):
        paths.append({entry.path for entry in stack.entries if entry.label in types})
    fields = {"resource_action": "action", "resource_status": "state"}
    having = {field: query.getall(key) for key, field in fields.items() if key in query}
    page = stack.events(asked, depth=resources.depth_asked(call), paths=paths, having=having)
    if resource and not page.rows:
        resources.one(stack, resource)
    return {"events": [_describe(stack, event) for event in call.rows_of(page, event_id)]}


@routes.on("GET", RESOURCE + "/events/{key}", READ, "events:show")
async def show(call: ApiRequest, name: str, stack_id: str, resource: str, key: str) -> Json:
    stack = find(call, stack_id)
    asked = PageRequest(1, str((event_number(stack.owner.id, key) or 0) - 1))
    for event in stack.events(asked, paths=[_paths(stack, [resource])]).rows:
        if event_id(event) == key:
            label = next((e.label for e in stack.entries if e.path == event.path), "")
            more = {"resource_type": label or "OS::Heat::Stack", "resource_properties": {}}
            return {"event": _describe(stack, event) | more}
    raise Missing(f"there is no event {key!r}")
