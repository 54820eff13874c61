"""A stack's resources."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from stoker.base.errors import Missing
from stoker.base.masking import MASK
from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.drivers.hot_type import Computed
from stoker.drivers.records import Group
from stoker.drivers.registry import TYPES
from stoker.hot.environment import HOOKS
from stoker.operations import orchestration, signals
from stoker.operations.caller import Entry
from stoker.operations.orchestration import Phase
from stoker.schema import coerce
from stoker.schema.limits import DEEPEST_NESTING
from stoker.schema.properties import FLAG, TEXT, Prop, checked, one_of
from stoker.server.call import ApiRequest
from stoker.server.orchestration.lookup import ROOT, STACK, RequestedStack, find
from stoker.server.routes import READ, WRITE, Routes
from stoker.services.heat.signalled import Deployment
from stoker.services.heat.values import RandomString
from stoker.services.nova.key_pair import GeneratedKey
from stoker.stacks import view
from stoker.stacks.spec import StackSpec, id_at

routes = Routes(ROOT)
RESOURCE = STACK + "/resources/{resource}"
_FILTERS = {
    "name": "resource_name",
    "type": "resource_type",
    "physical_resource_id": "physical_resource_id",
}


def usual_reason(status: str, noun: str = "") -> str:
    """Heat's words, for where there is nothing to say. Scripts wait for them."""
    action, _, state = status.partition("_")
    ending = {"IN_PROGRESS": "started", "COMPLETE": "completed successfully"}.get(state, "failed")
    return f"{noun} {action} {ending}" if noun else "state changed"


def depth_asked(call: ApiRequest) -> int:
    if call.query.get("nested_depth", "").upper() == "MAX":
        return 2 * DEEPEST_NESTING
    asked = call.options({"nested_depth": Prop(coerce.integer, bounds=(0, None), default=0)})
    return int(asked["nested_depth"])


def is_within(stack: RequestedStack, path: str, depth: int) -> bool:
    prefix = f"{stack.path}/" if stack.path else ""
    return path.startswith(prefix) and path[len(prefix) :].count("/") <= depth


def _place(stack: RequestedStack, path: str, label: str) -> Json:
    above, _, name = path.rpartition("/")
    parent = stack.at(above)
    return {
        "resource_name": name,
        "logical_resource_id": name,
        "resource_type": label,
        "links": [parent.link("self", "resources", name), parent.link("stack")],
    } | ({"parent_resource": above.rpartition("/")[2]} if above else {})


def foreseen(stack: RequestedStack, path: str, label: str) -> Json:
    parent = stack.at(path.rpartition("/")[0])
    identity = {"stack_name": parent.name, "stack_id": parent.id, "tenant": stack.owner.project_id}
    place = _place(stack, path, label)
    identity["path"] = f"/resources/{place['resource_name']}"
    return place | {"stack_name": parent.name, "resource_identity": identity}


def _shown(stack: RequestedStack, depth: int) -> list[tuple[Entry, Json]]:
    entries = sorted(stack.entries, key=lambda entry: view.path_order(entry.path))
    by_id, needers = {entry.id: entry for entry in entries}, defaultdict[str, set[str]](set)
    for entry in entries:
        for leader in (by_id[key] for key in entry.after if key in by_id):
            steps, own = entry.path.split("/"), leader.path.split("/")
            if len(steps) >= len(own) and steps[: len(own) - 1] == own[:-1]:
                needers[leader.path] |= {steps[len(own) - 1]} - {own[-1]}
    marks, found = StackSpec.of(stack.owner).unhealthy, []
    for entry, row in view.resources(stack.owner, entries, groups=True):
        if not is_within(stack, entry.path, depth):
            continue
        status, reason = row["status"], row["status_reason"]
        if entry.kind == Group.name:
            status, reason = stack.status_of(entry)
        if entry.id in marks and status.endswith("_COMPLETE"):
            status, reason = "CHECK_FAILED", marks[entry.id]
        shown: Json = _place(stack, entry.path, entry.label) | {
            "physical_resource_id": stack.masked(row["id"] or ""),
            "resource_status": status,
            "resource_status_reason": stack.masked(reason) or usual_reason(status),
            "required_by": sorted(needers[entry.path]),
            "creation_time": timestamp(entry.sent_at or stack.owner.created_at),
            "updated_time": timestamp(entry.finished_at or stack.owner.updated_at),
        }
        if entry.kind == Group.name:
            shown["links"].append(stack.at(entry.path).link("nested"))
            shown["physical_resource_id"] = id_at(stack.owner, entry.path)
        found.append((entry, shown))
    return found


def _generated(stack: RequestedStack, entry: Entry) -> Json:
    """Without these an abandoned stack's passwords and keys would be lost."""
    own = (e for e in stack.contents.under[entry.path] if e is entry or not e.label)
    found = [e.seen for e in own if e.kind in (RandomString.name, GeneratedKey.name)]
    return dict(found[0]) if found and entry.kind != Group.name else {}


def exported(stack: RequestedStack) -> Json:
    tree: Json = {stack.path: {"resources": {}}}
    for entry, row in _shown(stack, 2 * DEEPEST_NESTING):
        action, _, status = row["resource_status"].partition("_")
        tree[entry.path] = {
            "name": row["resource_name"],
            "type": entry.label,
            "resource_id": row["physical_resource_id"],
            "action": action,
            "status": status,
            "resource_data": _generated(stack, entry),
            "metadata": {},
        }
        if entry.kind == Group.name:
            tree[entry.path] |= {
                "template": stack.at(entry.path).nested().template,
                "resources": {},
            }
        parent = tree.get(entry.path.rpartition("/")[0], {})
        parent.setdefault("resources", {})[row["resource_name"]] = tree[entry.path]
    return dict(tree[stack.path]["resources"])


def _attributes(stack: RequestedStack, entry: Entry) -> Json:
    if entry.phase is not Phase.LIVE or not (stack.shows_values and stack.spec):
        return {}
    if entry.kind == Group.name:
        return stack.masked(stack.at(entry.path).nested().attributes)
    declared, found = TYPES.get(stack.type_of(entry)), dict[str, Any]()
    for name, source in declared.attributes.items() if declared else ():
        found[name] = None
        if isinstance(source, Computed):
            with suppress(LookupError, TypeError):  # The read that it needs was not made.
                found[name] = source.compute(*map(entry.seen.get, source.sources))
        else:
            found[name] = entry.seen.get(source if isinstance(source, str) else name)
    if entry.kind == Deployment.name and stack.caller.is_reader:  # A script may print anything.
        return dict.fromkeys(found, MASK)
    return stack.masked(found)


def one(stack: RequestedStack, name: str) -> tuple[Entry, Json]:
    for entry, row in _shown(stack, 0):
        if name in (row["resource_name"], row["physical_resource_id"]):
            return entry, row
    raise Missing(f"The Resource ({name}) could not be found in Stack {stack.name}.")


@routes.on("GET", f"{STACK}/resources", READ, "resource:index")
async def index(call: ApiRequest, name: str, stack_id: str) -> Json:
    stack = find(call, stack_id)
    found: list[Json] = []
    with_detail = call.options({"with_detail": FLAG}).get("with_detail")
    for entry, row in _shown(stack, depth_asked(call)):
        action, _, state = row["resource_status"].partition("_")
        words = {name: row[key] for name, key in _FILTERS.items()}
        words |= {"action": action, "status": state}
        if all(word in call.query.getall(name, [word]) for name, word in words.items()):
            found.append(row | ({"attributes": _attributes(stack, entry)} if with_detail else {}))
    return {"resources": found}


@routes.on("GET", RESOURCE, READ, "resource:show")
async def show(call: ApiRequest, name: str, stack_id: str, resource: str) -> Json:
    entry, row = one(stack := find(call, stack_id), resource)
    return {"resource": row | {"description": "", "attributes": _attributes(stack, entry)}}


@routes.on("GET", f"{RESOURCE}/metadata", READ, "resource:metadata")
async def metadata(call: ApiRequest, name: str, stack_id: str, resource: str) -> Json:
    entry, _ = one(stack := find(call, stack_id), resource)
    return {"metadata": signals.resource_metadata(stack, entry)}


@routes.on("POST", f"{RESOURCE}/signal", WRITE, "resource:signal")
async def signal(call: ApiRequest, name: str, stack_id: str, resource: str) -> None:
    entry, _ = one(stack := find(call, stack_id), resource)
    if "unset_hook" in call.body:
        hook = checked({"unset_hook": one_of(*HOOKS, required=True)}, call.body)["unset_hook"]
        orchestration.clear_hook(stack, entry, hook)
    else:
        await signals.signal_resource(stack, entry, call.body)


@routes.on("PATCH", RESOURCE, WRITE, "resource:mark_unhealthy")
async def mark(call: ApiRequest, name: str, stack_id: str, resource: str) -> None:
    """The next update replaces what is marked."""
    schema = {"mark_unhealthy": Prop(coerce.boolean, required=True), "resource_status_reason": TEXT}
    said, stack = checked(schema, call.body), find(call, stack_id)
    entry, row = one(stack, resource)
    orchestration.mark_unhealthy(
        stack,
        entry,
        is_unhealthy=said["mark_unhealthy"],
        reason=said.get("resource_status_reason", "")[:255],
        shown_id=row["physical_resource_id"],
    )
