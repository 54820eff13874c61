"""What a real Heat shows of its stacks. It makes nothing: tests and the demo write the records."""

from collections.abc import Iterator

from stoker.sim.api import ApiError, Json, Reply, Request, User, route
from stoker.sim.service import Service, World

GONE = "DELETE_COMPLETE"
_REFUSALS = {"OS::Cinder::Volume": "Volume in use", "OS::Nova::Server": "Server delete failed"}


class Heat(Service):
    """Its delete fails at the first object that is still there, as the worst of Heat's do.

    A resource whose id means nothing to the other services goes once all that needs it has. Once a
    delete has begun, it shows an empty template, no order, and no resource that it is done with.
    """

    name, catalog_type = "heat", "orchestration"
    version, catalog_path = "/v1/[0-9a-f]{32}", "/v1/{}"

    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.stacks: dict[str, Json] = {}
        self.allows_abandon = False
        self.deleted: list[str] = []  # The names of resources, in order.
        self.hangs_on: set[str] = set()  # It waits for ever for these to go, and does not fail.

    def error_body(self, error: ApiError) -> Json:
        return {"code": error.status, "error": {"type": error.name, "message": error.message}}

    def add(self, user: User, name: str, template: Json, **more: object) -> Json:
        usual: Json = {"stack_status": "CREATE_COMPLETE", "stack_status_reason": "", "parent": None}
        usual |= {"parameters": {}, "environment": {}, "files": {}, "resources": {}, "tags": None}
        usual |= {"events": [], "is_emptied": False}
        stack = self.cloud.new_object(user, usual, {"stack_name": name, "template": template}, more)
        self.stacks[stack["id"]] = stack
        stack["creation_time"] = stack["created_at"]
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
            if resource["resource_status"] == GONE:
                continue
            nested = self.stacks.get(resource["physical_resource_id"])
            yield resource | {
                "required_by": [] if stack["is_emptied"] else resource["required_by"],
                "links": [link("stack", stack), *([link("nested", nested)] if nested else [])],
            }
            yield from self._walk(nested) if nested else ()

    @route("GET", "/stacks")
    def index(self, request: Request) -> Reply:
        wanted = (
            stack
            for stack in self.stacks.values()
            if stack["parent"] == (request.param("owner_id") or None)
            and (stack["stack_status"] != GONE or request.param("show_deleted"))
        )
        listed = [
            {key: stack[key] for key in ("id", "stack_name", "stack_status", "tags", "parent")}
            | {"creation_time": stack["created_at"]}
            | ({"project": stack["project_id"]} if request.user.admin else {})
            for stack in filter(request.user.owns, wanted)
        ]
        return self.page(request, "stacks", listed)

    @route("GET", "/stacks/[^/]+/*")
    def show(self, request: Request, stack_id: str) -> Reply:
        stack = self._get(request, stack_id)
        deleted_at = stack["created_at"] if stack["stack_status"] == GONE else None
        return 200, {"stack": stack | {"deletion_time": deleted_at}}

    @route("GET", "/stacks/[^/]+/*/(template|environment|files)")
    def show_source(self, request: Request, stack_id: str, part: str) -> Reply:
        stack = self._get(request, stack_id)
        return 200, {"resources": {}} if part == "template" and stack["is_emptied"] else stack[part]

    @route("GET", "/stacks/[^/]+/*/events")
    def list_events(self, request: Request, stack_id: str) -> Reply:
        return 200, {"events": self._get(request, stack_id)["events"][::-1]}

    @route("GET", "/stacks/[^/]+/*/resources/*/events")
    def list_events_of(self, request: Request, stack_id: str, name: str) -> Reply:
        events = self._get(request, stack_id)["events"][::-1]
        return 200, {"events": [each for each in events if each["resource_name"] == name]}

    @route("GET", "/stacks/[^/]+/*/resources/*/events/*")
    def show_event(self, request: Request, stack_id: str, name: str, event_id: str) -> Reply:
        stack = self._get(request, stack_id)
        properties = stack["resources"][name].get("properties", {})
        return 200, {"event": stack["events"][int(event_id)] | {"resource_properties": properties}}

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
        self._begin(stack)
        self.cloud.later(1, lambda: self._finish(stack))
        return 204, None

    def _begin(self, stack: Json) -> None:
        stack["stack_status"], stack["is_emptied"] = "DELETE_IN_PROGRESS", True
        for resource in stack["resources"].values():
            if resource["resource_status"] == "DELETE_IN_PROGRESS":
                self.record(stack, resource, "DELETE_FAILED", "DELETE aborted")

    def record(self, stack: Json, resource: Json, status: str, reason: str = "") -> None:
        resource["resource_status"], resource["resource_status_reason"] = status, reason
        keys = (
            "resource_name",
            "physical_resource_id",
            "resource_status",
            "resource_status_reason",
        )
        event = {key: resource[key] for key in keys} | {"id": str(len(stack["events"]))}
        stack["events"].append(event)

    def _attempt(self, stack: Json, resource: Json, there: set[str]) -> None:
        name, object_id = resource["resource_name"], resource["physical_resource_id"]
        written = stack["template"].get("resources", {}).get(name, {})
        policy = "Retain" if "external_id" in written else written.get("deletion_policy")
        self.record(stack, resource, "DELETE_IN_PROGRESS")
        if policy != "Retain" and (nested := self.stacks.get(object_id)):
            self._begin(nested)
            self._finish(nested)
            is_done = nested["stack_status"] == GONE
        else:
            # It has no id of its own.
            is_link = resource["resource_type"].endswith("VolumeAttachment")
            is_done = policy == "Retain" or "attached " * is_link + object_id not in there
        if is_done and policy != "Retain":
            self._delete_ports_of(stack, name)
        if is_done:
            self.record(stack, resource, GONE)
            self.deleted.append(name)
        elif name not in self.hangs_on:
            why = _REFUSALS.get(resource["resource_type"], "it is in use")
            why = "its copy failed" if policy == "Snapshot" else why
            self.record(stack, resource, "DELETE_FAILED", f"Error: resources.{name}: {why}")

    def _delete_ports_of(self, stack: Json, name: str) -> None:
        """Those that it has made for a server, which no resource stands for."""
        for port in self.cloud.inventory(User("", stack["project_id"])).get("ports", []):
            if port["name"].startswith(f"{name}-port-") and not port["device_id"]:
                self.cloud.request(
                    self.cloud.admin, "neutron", "DELETE", f"/v2.0/ports/{port['id']}", None
                )

    def _finish(self, stack: Json) -> None:
        inventory = self.cloud.inventory(User("", stack["project_id"]))
        there = {each.get("id", "") for held in inventory.values() for each in held}
        there |= {
            f"{port['device_id']}:subnet_id={address['subnet_id']}"
            for port in inventory.get("ports", [])
            for address in port["fixed_ips"]
        }
        there |= {f"attached {each['volume_id']}" for each in inventory.get("attachments", [])}
        resources = stack["resources"]
        left = {name: each for name, each in resources.items() if each["resource_status"] != GONE}
        untried = dict(left)
        while ready := [n for n, e in untried.items() if not left.keys() & set(e["required_by"])]:
            for name in ready:
                self._attempt(stack, untried.pop(name), there)
                if resources[name]["resource_status"] == GONE:
                    del left[name]
        if not any(each["resource_status"] == "DELETE_IN_PROGRESS" for each in left.values()):
            stack["stack_status"] = "DELETE_FAILED" if left else GONE
            stack["stack_status_reason"] = f"Resource DELETE failed: {', '.join(left)}" * bool(left)
