"""A stack's events. Clients that wait poll these, and not the stack."""

from stoker.base.errors import Missing
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.operations.caller import Event
from stoker.schema.properties import one_of
from stoker.server.call import ApiRequest
from stoker.server.orchestration import resources
from stoker.server.orchestration.lookup import ROOT, STACK, RequestedStack, find
from stoker.server.orchestration.resources import RESOURCE
from stoker.server.routes import READ, Routes
from stoker.stacks.view import event_id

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
        or resources.usual_reason(status, "RequestedStack" * is_own),
        "links": links + [stack.at("").link("root_stack")] * ("nested_depth" in stack.call.query),
    }


def _events(stack: RequestedStack, resource: str, depth: int = 0) -> list[Event]:
    return [
        event
        for event in stack.events()
        if event.path == stack.path or resources.is_within(stack, event.path, depth)
        if resource in ("", _name(stack, event))
    ]


@routes.on("GET", f"{STACK}/events", READ)
@routes.on("GET", f"{RESOURCE}/events", READ)
async def index(call: ApiRequest, name: str, stack_id: str, resource: str = "") -> Json:
    stack = find(call, stack_id)
    events = _events(stack, resource, resources.depth_asked(call))
    if resource and not events:
        resources.one(stack, resource)
    labels = {e.path: e.label for e in stack.entries} if "resource_type" in call.query else {}

    def is_wanted(event: Event) -> bool:
        action, _, state = event.status.partition("_")
        words = {"action": action, "status": state, "name": _name(stack, event)}
        words["type"] = labels.get(event.path, "")
        return all(word in call.query.getall(f"resource_{k}", [word]) for k, word in words.items())

    if call.options({"sort_dir": one_of("asc", "desc")}).get("sort_dir") == "desc":
        events.reverse()
    page = call.page(list(filter(is_wanted, events)), event_id)
    return {"events": [_describe(stack, event) for event in page]}


@routes.on("GET", RESOURCE + "/events/{key}", READ)
async def show(call: ApiRequest, name: str, stack_id: str, resource: str, key: str) -> Json:
    for event in _events(stack := find(call, stack_id), resource):
        if event_id(event) == key:
            label = next((e.label for e in stack.entries if e.path == event.path), "")
            more = {"resource_type": label or "OS::Heat::Stack", "resource_properties": {}}
            return {"event": _describe(stack, event) | more}
    raise Missing(f"there is no event {key!r}")
