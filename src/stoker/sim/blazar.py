"""What a real Blazar shows of its books. Nothing here acts on them: tests write the rows."""

from stoker.sim.api import ApiError, Json, Reply, Request, require_admin, route
from stoker.sim.service import Service, World


class Blazar(Service):
    name, catalog_type = "blazar", "reservation"
    version = catalog_path = "/v1"

    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.leases: list[Json] = []
        self.hosts: list[Json] = []
        self.allocations: list[Json] = []

    def error_body(self, error: ApiError) -> Json:
        return {"error_code": error.status, "error_message": error.message}

    @route("GET", "/leases")
    def list_leases(self, request: Request) -> Reply:
        return 200, {"leases": list(filter(request.user.owns, self.leases))}

    @route("GET", "/os-hosts")
    def list_hosts(self, request: Request) -> Reply:
        require_admin(request, "blazar:oshosts:get")
        return 200, {"hosts": self.hosts}

    @route("GET", "/os-hosts/allocations")
    def list_allocations(self, request: Request) -> Reply:
        require_admin(request, "blazar:oshosts:get_allocations")
        return 200, {"allocations": self.allocations}
