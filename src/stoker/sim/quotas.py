"""Quotas as settings. Only Neutron's are enforced."""

from stoker.sim.api import ApiError, Json, Reply, Request, require_admin, route
from stoker.sim.service import Service, World
from stoker.sim.tables import Table

_PATH = "(?:/os-quota-sets|(?:/lbaas)?/quotas)/*"


class Quotas(Service):
    name = "quotas"

    def __init__(self, cloud: World, key: str, names: str, projects: Table | None = None) -> None:
        """With `projects`, it refuses a project that is not among them, as Nova does."""
        super().__init__(cloud)
        self._projects = projects
        self._key, self._usual = key, dict.fromkeys(names.split(), 10)
        self.limits: dict[str, Json] = {}  # By project.

    @route("GET", _PATH + "(/defaults?|)")
    def show(self, request: Request, project_id: str, defaults: str) -> Reply:
        known = self._projects and [each["id"] for each in self._projects.visible(request.user)]
        if known and project_id not in known:
            raise ApiError(400, f"Project ID {project_id} is not a valid project.")
        return 200, {self._key: self._usual | ({} if defaults else self.limits.get(project_id, {}))}

    @route("PUT", _PATH)
    def update(self, request: Request, project_id: str) -> Reply:
        require_admin(request, "update_quota")
        self.limits[project_id] = self.limits.get(project_id, {}) | request.body[self._key]
        return self.show(request, project_id, "")

    @route("DELETE", _PATH)
    def reset(self, request: Request, project_id: str) -> Reply:
        require_admin(request, "delete_quota")
        self.limits.pop(project_id, None)
        return 202, None
