"""Reading stacks."""

from dataclasses import replace
from functools import cache
from urllib.parse import urlencode

from stoker.base.errors import Missing
from stoker.base.status import COMPLETE, FAILED, IN_PROGRESS
from stoker.base.times import timestamp
from stoker.base.values import Json, present
from stoker.hot.bundle import Bundle
from stoker.operations import orchestration
from stoker.operations.orchestration import TAG_TESTS, Listed
from stoker.schema.properties import FLAG, TEXT
from stoker.server.call import ApiRequest
from stoker.server.orchestration import bundles, resources
from stoker.server.orchestration.lookup import ROOT, STACK, RequestedStack, find
from stoker.server.routes import READ, WRITE, Reply, Routes
from stoker.stacks.spec import SORT, StackSpec

routes = Routes(ROOT)
# By a query's parameter, the field of a listed stack that it tests or sorts by.
_FILTERS = {
    **dict.fromkeys(("name", "stack_name"), "title"),
    "id": "id",
    "owner_id": "parent_id",
    "tenant": "project_id",
    "username": "user_name",
    "status": "state",
    "action": "action",
}
_SORT_KEYS = {
    "stack_name": "title",
    "name": "title",
    "stack_status": "status",
    "creation_time": "created_at",
    "updated_time": "updated_at",
}
_SHOWN_STATUSES = {f"ABANDON_{each}": f"DELETE_{each}" for each in (IN_PROGRESS, COMPLETE, FAILED)}


def _bundle(stack: RequestedStack) -> Bundle:
    if not stack.spec:
        raise Missing(f"stack {stack.name!r} is deleted, and its template with it")
    return stack.spec.bundle


def _written(stack: RequestedStack) -> Json:
    if not stack.spec:
        return {}
    return stack.nested().template if stack.path else bundles.template_of(stack.spec.bundle)


def _outline(call: ApiRequest, stack: Listed, reason: str) -> Json:
    status = _SHOWN_STATUSES.get(stack.status, stack.status)
    url = call.url("v1", stack.project_id, "stacks", stack.title, stack.id)
    return {
        "id": stack.id,
        "stack_name": stack.title,
        "description": stack.description,
        "links": [{"href": url, "rel": "self"}],
        "stack_status": status,
        "stack_status_reason": reason or resources.usual_reason(status, "Stack"),
        "creation_time": timestamp(stack.created_at),
        "updated_time": timestamp(stack.updated_at) if stack.revision > 1 else None,
        "deletion_time": stack.deleted_at and timestamp(stack.deleted_at),
        "parent": stack.parent_id,
        "stack_owner": stack.user_name or None,
        "stack_user_project_id": None,
        "tags": stack.tags.split(",")[1:-1],
    }


def describe(stack: RequestedStack) -> Json:
    written, extras = _written(stack), StackSpec.of(stack.owner).settings
    description = stack.masked(bundles.part(written, "description")) or "No description"
    own, values, errors = dict[str, str](), stack.owner.outputs, stack.owner.spec.output_errors
    if stack.spec and stack.path:
        values, errors = (nested := stack.nested()).outputs, {}
        own = {name: bundles.as_text(value) for name, value in nested.parameters.items()}
    elif stack.spec:
        own = bundles.parameters_of(stack.spec.bundle)
    pseudo = {"stack_name": stack.name, "stack_id": stack.id, "project_id": stack.owner.project_id}
    declared = bundles.part(written, "outputs") or {}
    outputs = [
        {
            "output_key": key,
            "output_value": stack.masked(values.get(key)),
            "description": stack.masked(bundles.part(declared[key], "description"))
            or "No description given",
        }
        | present({"output_error": stack.masked(errors.get(key))})
        for key in declared
    ]
    listed = stack.listed()
    return _outline(stack.call, listed, stack.masked(listed.status_reason)) | {
        "tags": extras.tags,
        "stack_owner": extras.user,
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
        "tags": StackSpec.of(stack.owner).settings.tags,
        "template": _written(stack),
        "environment": bundles.environment_of(bundle),
        "files": bundles.files_of(bundle),
        "resources": resources.exported(stack),
    }


def _page(call: ApiRequest) -> tuple[list[Listed], Json]:
    """The stacks, and what else the reply has."""
    asked = call.options({"show_deleted": FLAG, "show_nested": FLAG, "sort_dir": TEXT})
    having = {field: call.query.getall(k) for k, field in _FILTERS.items() if k in call.query}
    having |= {k: list(map(str.upper, having[k])) for k in having.keys() & {"state", "action"}}
    everywhere = call.wants_all_projects("stacks:global_index")
    chosen = replace(
        call.caller.selection(SORT, everywhere=everywhere),
        deleted_too=asked.get("show_deleted", False),
        nested_too=asked.get("show_nested", False),
        having=having,
        tags={name: call.query[name].split(",") for name in TAG_TESTS if call.query.get(name)},
        shown_statuses=_SHOWN_STATUSES,
    )
    keys = (_SORT_KEYS.get(key, key) for key in call.query.getall("sort_keys", ["created_at"]))
    order = [(key, asked.get("sort_dir", "desc")) for key in keys]
    page = orchestration.list_stacks(call.caller, chosen, call.page_request(order))
    return call.rows_of(page, lambda each: each.id), present({"count": page.count})


@routes.on("GET", "/stacks", READ, "stacks:index")
async def index(call: ApiRequest) -> Json:
    found, more = _page(call)
    shown = [_outline(call, each, call.caller.masked(each.status_reason)) for each in found]
    if call.wants_all_projects("stacks:global_index"):
        shown = [row | {"project": each.project_id} for row, each in zip(shown, found, strict=True)]
    return {"stacks": shown} | more


@routes.on("GET", "/stacks/detail", READ, "stacks:detail")
async def detail(call: ApiRequest) -> Json:
    found, more = _page(call)
    whole = cache(lambda owner_id: find(call, owner_id))
    return {"stacks": [describe(whole(each.owner_id).at(each.path)) for each in found]} | more


async def redirect(call: ApiRequest, name: str) -> Reply:
    """Heat's clients read a stack's id from where this leads."""
    tail = call.path.rstrip("/").split("/")[5:]
    query = f"?{urlencode(list(call.query.items()))}" * bool(call.query)
    return Reply(302, None, {"Location": find(call, name).url(*tail) + query})


for _tail in ("", "/resources", "/events", "/template", "/environment", "/files", "/actions"):
    routes.on("GET", "/stacks/{name}" + _tail, READ, "stacks:lookup")(redirect)
routes.on("PUT PATCH DELETE", "/stacks/{name}", READ, "stacks:lookup")(redirect)
routes.on("POST", "/stacks/{name}/actions", READ, "stacks:lookup")(redirect)


@routes.on("GET", STACK, READ, "stacks:show")
async def show(call: ApiRequest, name: str, stack_id: str) -> Json:
    return {"stack": describe(find(call, stack_id))}


@routes.on("GET", f"{STACK}/template", READ, "stacks:template")
async def template(call: ApiRequest, name: str, stack_id: str) -> Json:
    _bundle(stack := find(call, stack_id))
    return stack.masked(_written(stack))


@routes.on("GET", f"{STACK}/environment", READ, "stacks:environment")
async def environment(call: ApiRequest, name: str, stack_id: str) -> Json:
    stack = find(call, stack_id)
    return stack.masked(bundles.environment_of(_bundle(stack)))


@routes.on("GET", f"{STACK}/files", READ, "stacks:files")
async def files(call: ApiRequest, name: str, stack_id: str) -> Json:
    stack = find(call, stack_id)
    return stack.masked(bundles.files_of(_bundle(stack)))


@routes.on("GET", f"{STACK}/export", WRITE, "stacks:export")
async def exported(call: ApiRequest, name: str, stack_id: str) -> Json:
    return export(find(call, stack_id))


@routes.on("GET", f"{STACK}/outputs", READ, "stacks:list_outputs")
async def outputs(call: ApiRequest, name: str, stack_id: str) -> Json:
    found = describe(find(call, stack_id))["outputs"]
    return {"outputs": [{key: o[key] for key in ("output_key", "description")} for o in found]}


@routes.on("GET", STACK + "/outputs/{key}", READ, "stacks:show_output")
async def output(call: ApiRequest, name: str, stack_id: str, key: str) -> Json:
    for each in describe(find(call, stack_id))["outputs"]:
        if each["output_key"] == key:
            return {"output": each}
    raise Missing(f"the stack has no output {key!r}")
