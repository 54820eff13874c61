"""Shares and what they need. A change takes effect at once."""

from stoker.sim.api import ApiError, Json, Reply, Request, require_admin, route
from stoker.sim.service import Service, World
from stoker.sim.tables import Table, Tables

_RENAMED = {"display_name": "name", "display_description": "description"}


class Manila(Service):
    name, catalog_type = "manila", "sharev2"
    version = catalog_path = "/v2"

    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        unset = dict.fromkeys(("segmentation_id", "cidr", "ip_version", "network_type"))
        unset |= dict.fromkeys(("neutron_net_id", "neutron_subnet_id"))
        self.networks = Table("/share-networks", "share_network", unset)
        self.services = Table("/security-services", "security_service", {"share_network_id": []})
        default = {"id": "default", "name": "default", "extra_specs": {}}
        self.types = Table(
            "/types", "share_type", is_global=True, unique=("name",), built_in=lambda: [default]
        )
        usual = dict.fromkeys(("description", "share_network_id", "share_server_id", "host"))
        self.shares = Table(
            "/shares",
            "share",
            usual
            | {
                "status": "available",
                "availability_zone": "nova",
                "is_soft_deleted": False,
                "metadata": {},
            },
            keeps={"share_network_id": self.networks},
            missing=lambda key: ApiError(404, "The resource could not be found."),
            on_delete=self._refuse_if_copied,
        )
        self.snapshots = Table("/snapshots", "snapshot", {"status": "available"})
        self.rules = Table(
            "/share-access-rules",
            "access",
            {"state": "active"},
            "access_list",
            unique=("share_id", "access_type", "access_to"),
            parent=("share_id", self.shares.rows),
        )
        every = self.networks, self.services, self.types, self.shares, self.snapshots, self.rules
        self.more = Tables(cloud.new_object, *every)

    def _refuse_if_copied(self, share: Json) -> None:
        if self.snapshots.where(share_id=share["id"]):
            raise ApiError(403, "Share still has 1 dependent snapshots.")

    @route("PUT", "/shares/*")
    def update(self, request: Request, key: str) -> Reply:
        share = self.shares.get(request.user, key)
        share |= {_RENAMED.get(name, name): value for name, value in request.body["share"].items()}
        return 200, {"share": share}

    @route("GET", "/shares/*/export_locations")
    def locations(self, request: Request, key: str) -> Reply:
        return 200, {
            "export_locations": [{"path": f"192.0.2.1:/{self.shares.get(request.user, key)['id']}"}]
        }

    @route("POST", "/(shares|types)/*/(metadata|extra_specs)")
    def set_keys(self, request: Request, table: str, key: str, field: str) -> Reply:
        self._holder(request, table, key)[field] |= request.body[field]
        return 200, request.body

    @route("DELETE", "/(shares|types)/*/(metadata|extra_specs)/*")
    def unset_key(self, request: Request, table: str, key: str, field: str, name: str) -> Reply:
        del self._holder(request, table, key)[field][name]
        return 202, None

    def _holder(self, request: Request, table: str, key: str) -> Json:
        if table == "types":
            require_admin(request, "share_types_extra_spec:update")
        return (self.shares if table == "shares" else self.types).get(request.user, key)

    @route("POST", "/shares/*/action")
    def act(self, request: Request, key: str) -> Reply:
        ((action, terms),), share = request.body.items(), self.shares.get(request.user, key)
        if action == "allow_access":
            return 200, {
                "access": self.more.add(request.user, self.rules, terms | {"share_id": key})
            }
        if action == "deny_access":
            del self.rules.rows[terms["access_id"]]
        else:
            share["size"] = terms["new_size"]
        return 202, None

    @route("POST", "/share-networks/*/action")
    def change_services(self, request: Request, key: str) -> Reply:
        ((action, terms),), network = request.body.items(), self.networks.get(request.user, key)
        users = self.services.get(request.user, terms["security_service_id"])["share_network_id"]
        (users.append if action.startswith("add") else users.remove)(key)
        return 200, {"share_network": network}
