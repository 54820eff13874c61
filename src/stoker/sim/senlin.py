"""What a real Senlin shows of its records. Nothing here acts on them: tests write the rows."""

from collections import defaultdict

from stoker.sim.api import ApiError, Json, Reply, Request, route
from stoker.sim.service import Service, World


class Senlin(Service):
    name, catalog_type = "senlin", "clustering"
    version = "/v1"
    catalog_path = ""

    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.rows: defaultdict[str, list[Json]] = defaultdict(list)  # By the key of their list.

    def error_body(self, error: ApiError) -> Json:
        return {"code": error.status, "error": {"code": error.status, "message": error.message}}

    @route("GET", "/*")
    def list_all(self, request: Request, key: str) -> Reply:
        user = request.user
        return 200, {
            key: [e for e in self.rows[key] if user.admin or e["project"] == user.project_id]
        }

    @route("GET", "/clusters/*/policies")
    def list_bindings(self, request: Request, key: str) -> Reply:
        own = [each for each in self.rows["cluster_policies"] if each["cluster_id"] == key]
        return 200, {"cluster_policies": own}
