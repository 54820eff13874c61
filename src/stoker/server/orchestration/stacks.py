"""Reading stacks."""

from collections.abc import Callable
from urllib.parse import urlencode

from stoker.base.errors import Missing
from stoker.base.times import timestamp
from stoker.base.values import Json, present
from stoker.hot.bundle import Bundle
from stoker.hot.environment import beside
from stoker.operations import orchestration
from stoker.schema.properties import FLAG, TEXT
from stoker.server.call import ApiRequest
from stoker.server.orchestration import bundles, resources
from stoker.server.orchestration.lookup import ROOT, STACK, RequestedStack, find
from stoker.server.routes import READ, WRITE, Reply, Routes
from stoker.stacks.spec import StackSpec

routes = Routes(ROOT)
_FILTERS = {"id": "id", "name": "stack_name", "stack_name": "stack_name", "owner_id": "parent"}
_TAG_TESTS: dict[str, Callable[[set[str], set[str]], bool]] = {
    "tags": lambda asked, has: asked <= has,
    "tags_any": lambda asked, has: bool(asked & has),
    "not_tags": lambda asked, has: not asked <= has,
    "not_tags_any": lambda asked, has: not asked & has,
}


def _bundle(stack: RequestedStack) -> Bundle:
    if not stack.spec:
        raise Missing(f"stack {stack.name!r} is deleted, and its template with it")
    return stack.spec.bundle


def _written(stack: RequestedStack) -> Json:
    """A group has no template. Its members stand in."""
    if not stack.spec:
        return {}
    if not stack.path:
        return bundles.template_of(stack.spec.bundle)
    bundle, label = stack.spec.bundle, next(e.label for e in stack.entries if e.path == stack.path)
    names = (beside(file, bundle.registry.get(label, label)) for file in ("", *bundle.templates))
    if file := next((name for name in names if name in bundle.templates), None):
        return bundles.template_of(bundle, file)
    members = {r["resource_name"]: {"type": r["resource_type"]} for r in resources.rows(stack)}
    return {"heat_template_version": "2021-04-16", "resources": members}


def _outline(stack: RequestedStack) -> Json:
    owner, extras = stack.owner, StackSpec.of(stack.owner).settings
    status, reason, parent = owner.status.replace("ABANDON", "DELETE"), owner.status_reason, None
    if stack.path:
        entry = stack.group_entry()
        status, reason = entry.status, entry.reason
        parent = stack.at(stack.path.rpartition("/")[0]).id
    return {
        "id": stack.id,
        "stack_name": stack.name,
        "links": [stack.link("self")],
        "stack_status": status,
        "stack_status_reason": stack.masked(reason)
        or resources.usual_reason(status, "RequestedStack"),
        "creation_time": timestamp(owner.created_at),
        "updated_time": timestamp(owner.updated_at) if owner.revision > 1 else None,
        "deletion_time": owner.deleted_at and timestamp(owner.deleted_at),
        "parent": parent,
        "stack_owner": extras.user,
        "stack_user_project_id": None,
        "tags": extras.tags,
    }


def describe(stack: RequestedStack) -> Json:
    written, extras = _written(stack), StackSpec.of(stack.owner).settings
    description = stack.masked(written.get("description")) or "No description"
    own = bundles.parameters_of(stack.spec.bundle) if stack.spec and not stack.path else {}
    pseudo = {"stack_name": stack.name, "stack_id": stack.id, "project_id": stack.owner.project_id}
    declared = written.get("outputs") or {}
    outputs = [
        {
            "output_key": key,
            "output_value": stack.masked(stack.owner.outputs.get(key)),
            "description": stack.masked(declared[key].get("description")) or "No description given",
        }
        | present({"output_error": stack.masked(stack.owner.spec.output_errors.get(key))})
        for key in (() if stack.path else declared)
    ]
    return _outline(stack) | {
        "description": description,
        "template_description": description,
        "parameters": {name: stack.masked(value) for name, value in own.items()}
        | {f"OS::{name}": value for name, value in pseudo.items()},
        "outputs": outputs,
        "disable_rollback": extras.disable_rollback,
        "timeout_mins": extras.timeout_mins,
        "capabilities": [],
        "notification_topics": [],
    }


def export(stack: RequestedStack) -> Json:
    bundle, (action, _, status) = _bundle(stack), stack.whole().status.partition("_")
    return {
        "name": stack.name,
        "id": stack.id,
        "action": action,
        "status": status,
        "project_id": stack.owner.project_id,
        "tags": _outline(stack)["tags"],
        "template": _written(stack),
        "environment": bundles.environment_of(bundle),
        "files": bundles.files_of(bundle),
        "resources": resources.exported(stack),
    }


@routes.on("GET", "/stacks", READ)
@routes.on("GET", "/stacks/detail", READ)
async def index(call: ApiRequest) -> Json:
    flags = dict.fromkeys(("show_deleted", "show_nested", "with_count"), FLAG)
    asked = call.options(flags | dict.fromkeys((*_TAG_TESTS, "sort_dir"), TEXT))
    found = orchestration.list_stacks(
        call.caller,
        deleted_too=asked.get("show_deleted", False),
        nested_too=asked.get("show_nested", False),
    )
    stacks = {each.id: RequestedStack.of(call, each) for each in found}
    rows = [row for row in map(_outline, stacks.values()) if _is_wanted(call, asked, row)]
    keys = call.query.getall("sort_keys", ["creation_time"] * ("sort_dir" in asked))
    page = call.listed(rows, _FILTERS, [(key, asked.get("sort_dir", "desc")) for key in keys])
    shown = [describe(stacks[row["id"]]) for row in page]
    if not call.path.rstrip("/").endswith("/detail"):
        shown = [{key: each[key] for key in (*page[0], "description")} for each in shown]
    return {"stacks": shown} | ({"count": len(rows)} if asked.get("with_count") else {})


def _is_wanted(call: ApiRequest, asked: Json, row: Json) -> bool:
    action, _, state = (status := row["stack_status"]).partition("_")
    for name, words in (("status", {state, status}), ("action", {action})):
        if name in call.query and words.isdisjoint(map(str.upper, call.query.getall(name))):
            return False
    tests = ((test, asked[name]) for name, test in _TAG_TESTS.items() if name in asked)
    return all(test(set(tags.split(",")), set(row["tags"])) for test, tags in tests)


async def redirect(call: ApiRequest, name: str) -> Reply:
    """Heat's clients read a stack's id from where this leads."""
    tail = call.path.rstrip("/").split("/")[5:]
    query = f"?{urlencode(list(call.query.items()))}" * bool(call.query)
    return Reply(302, None, {"Location": find(call, name).url(*tail) + query})


for _tail in ("", "/resources", "/events", "/template", "/environment", "/files", "/actions"):
    routes.on("GET", "/stacks/{name}" + _tail, READ)(redirect)
routes.on("PUT PATCH DELETE", "/stacks/{name}", WRITE)(redirect)
routes.on("POST", "/stacks/{name}/actions", WRITE)(redirect)


@routes.on("GET", STACK, READ)
async def show(call: ApiRequest, name: str, stack_id: str) -> Json:
    return {"stack": describe(find(call, stack_id))}


@routes.on("GET", f"{STACK}/template", READ)
async def template(call: ApiRequest, name: str, stack_id: str) -> Json:
    _bundle(stack := find(call, stack_id))
    return stack.masked(_written(stack))


@routes.on("GET", f"{STACK}/environment", READ)
async def environment(call: ApiRequest, name: str, stack_id: str) -> Json:
    stack = find(call, stack_id)
    return stack.masked(bundles.environment_of(_bundle(stack)))


@routes.on("GET", f"{STACK}/files", READ)
async def files(call: ApiRequest, name: str, stack_id: str) -> Json:
    stack = find(call, stack_id)
    return stack.masked(bundles.files_of(_bundle(stack)))


@routes.on("GET", f"{STACK}/export", WRITE)
async def exported(call: ApiRequest, name: str, stack_id: str) -> Json:
    return export(find(call, stack_id))


@routes.on("GET", f"{STACK}/outputs", READ)
async def outputs(call: ApiRequest, name: str, stack_id: str) -> Json:
    found = describe(find(call, stack_id))["outputs"]
    return {"outputs": [{key: o[key] for key in ("output_key", "description")} for o in found]}


@routes.on("GET", STACK + "/outputs/{key}", READ)
async def output(call: ApiRequest, name: str, stack_id: str, key: str) -> Json:
    for each in describe(find(call, stack_id))["outputs"]:
        if each["output_key"] == key:
            return {"output": each}
    raise Missing(f"the stack has no output {key!r}")


routes.lack("GET POST", f"{STACK}/snapshots", "stack snapshots")
routes.lack("GET DELETE", STACK + "/snapshots/{snapshot}", "stack snapshots")
routes.lack("POST", STACK + "/snapshots/{snapshot}/restore", "stack snapshots")
