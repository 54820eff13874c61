"""What a real Heat shows of its stacks. It makes nothing: tests and the demo write the records."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from stoker.sim.api import ApiError, Json, Reply, Request, Service, User, route

if TYPE_CHECKING:
    from stoker.sim.cloud import SimulatedCloud

GONE = "DELETE_COMPLETE"


class Heat(Service):
    """Its delete fails at the first object that is still there, as the worst of Heat's do.

    A resource whose id means nothing to the other services goes once all that needs it has.
    """

    name, catalog_type = "heat", "orchestration"
    version, catalog_path = "/v1/[0-9a-f]{32}", "/v1/{}"

    def __init__(self, cloud: "SimulatedCloud") -> None:
        super().__init__(cloud)
        self.stacks: dict[str, Json] = {}
        self.allows_abandon = False
        self.deleted: list[str] = []  # The names of resources, in order.

    def error_body(self, error: ApiError) -> Json:
        return {"code": error.status, "error": {"type": error.name, "message": error.message}}

    def add(self, user: User, name: str, template: Json, **more: object) -> Json:
        usual: Json = {"stack_status": "CREATE_COMPLETE", "stack_status_reason": "", "parent": None}
        usual |= {"parameters": {}, "environment": {}, "files": {}, "resources": {}, "tags": None}
        stack = self.cloud.new_object(user, usual, {"stack_name": name, "template": template}, more)
        self.stacks[stack["id"]] = stack
        return stack

    def hold(self, stack: Json, name: str, sort: str, object_id: str, **more: object) -> None:
        usual = {"resource_status": "CREATE_COMPLETE", "resource_status_reason": ""}
        own = {"resource_name": name, "resource_type": sort, "physical_resource_id": object_id}
        born = {"creation_time": stack["created_at"], "required_by": []}
        stack["resources"][name] = usual | own | born | more

    def _get(self, request: Request, stack_id: str) -> Json:
        if not (stack := self.stacks.get(stack_id)) or not request.user.owns(stack):
            raise ApiError(404, "The Stack could not be found.", "EntityNotFound")
        return stack

    def _walk(self, stack: Json) -> Iterator[Json]:
        def link(relation: str, to: Json) -> Json:
            return {"rel": relation, "href": f"http://heat.invalid/{to['stack_name']}/{to['id']}"}

        for resource in stack["resources"].values():
            nested = self.stacks.get(resource["physical_resource_id"])
            yield resource | {
                "links": [link("stack", stack), *([link("nested", nested)] if nested else [])]
            }
            yield from self._walk(nested) if nested else ()

    @route("GET", "/stacks")
    def index(self, request: Request) -> Reply:
        tops = (s for s in self.stacks.values() if not s["parent"] and s["stack_status"] != GONE)
        listed = [
            {key: stack[key] for key in ("id", "stack_name", "stack_status", "tags")}
            | {"creation_time": stack["created_at"]}
            | ({"project": stack["project_id"]} if request.user.admin else {})
            for stack in filter(request.user.owns, tops)
        ]
        return self.page(request, "stacks", listed)

    @route("GET", "/stacks/[^/]+/*")
    def show(self, request: Request, stack_id: str) -> Reply:
        return 200, {"stack": self._get(request, stack_id)}

    @route("GET", "/stacks/[^/]+/*/(template|environment|files)")
    def show_source(self, request: Request, stack_id: str, part: str) -> Reply:
        return 200, self._get(request, stack_id)[part]

    @route("GET", "/stacks/[^/]+/*/resources")
    def list_resources(self, request: Request, stack_id: str) -> Reply:
        return 200, {"resources": list(self._walk(self._get(request, stack_id)))}

    @route("GET", "/stacks/[^/]+/*/resources/*")
    def show_resource(self, request: Request, stack_id: str, name: str) -> Reply:
        return 200, {"resource": self._get(request, stack_id)["resources"][name]}

    @route("DELETE", "/stacks/[^/]+/*/abandon")
    def abandon(self, request: Request, stack_id: str) -> Reply:
        if not self.allows_abandon:
            raise ApiError(400, "Stack Abandon is not supported.", "NotSupported")
        self._get(request, stack_id)["stack_status"] = GONE
        return 200, {}

    @route("DELETE", "/stacks/[^/]+/*")
    def delete(self, request: Request, stack_id: str) -> Reply:
        stack = self._get(request, stack_id)
        stack["stack_status"] = "DELETE_IN_PROGRESS"
        self.cloud.later(1, lambda: self._finish(stack))
        return 204, None

    def _finish(self, stack: Json) -> bool:
        inventory = self.cloud.inventory(User("", stack["project_id"]))
        there = {each.get("id") for held in inventory.values() for each in held}
        resources = stack["resources"]
        for name in [*resources] * len(resources):
            resource, written = (
                resources[name],
                stack["template"].get("resources", {}).get(name, {}),
            )
            waits = any(
                resources[each]["resource_status"] != GONE for each in resource["required_by"]
            )
            if waits or resource["resource_status"] == GONE:
                continue
            nested = self.stacks.get(object_id := resource["physical_resource_id"])
            stays = written.get("deletion_policy") == "Retain" or "external_id" in written
            is_done = stays or (self._finish(nested) if nested else object_id not in there)
            resource["resource_status"] = GONE if is_done else "DELETE_FAILED"
            resource["resource_status_reason"] = "" if is_done else "it is in use"
            self.deleted += [name] * is_done
        left = [name for name, each in resources.items() if each["resource_status"] != GONE]
        stack["stack_status"] = "DELETE_FAILED" if left else GONE
        stack["stack_status_reason"] = f"Resource DELETE failed: {', '.join(left)}" * bool(left)
        return not left
