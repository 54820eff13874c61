"""What Nova has beside servers: flavors, key pairs and server groups."""

import re
from dataclasses import replace

from stoker.sim.api import ApiError, Json, Reply, Request, User, lookup, require_admin, route
from stoker.sim.hosts import Hosts
from stoker.sim.service import World

PUBLIC = "os-flavor-access:is_public"


class Compute(Hosts):
    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.flavors: dict[str, Json] = {}
        self.key_pairs: dict[str, Json] = {}  # By user and name.
        self.groups: dict[str, Json] = {}
        for size, ram in (("tiny", 512), ("small", 2048), ("medium", 4096), ("large", 8192)):
            self.add_flavor({"name": f"m1.{size}", "ram": ram})

    # Flavors

    def add_flavor(self, asked: Json) -> Json:
        usual = {"id": self.cloud.new_id(), PUBLIC: True, "description": None, "project_id": ""}
        flavor: Json = usual | {"extra_specs": {}, "access": [], "vcpus": 1, "disk": 1} | asked
        if any(
            flavor[key] == other[key] for other in self.flavors.values() for key in ("id", "name")
        ):
            raise ApiError(409, f"Flavor with name {flavor['name']} already exists.")
        self.flavors[flavor["id"]] = flavor
        return flavor

    def _open_to(self, user: User) -> dict[str, Json]:
        return {
            key: flavor
            for key, flavor in self.flavors.items()
            if flavor[PUBLIC] or user.project_id in flavor["access"]
        }

    def _flavor(self, request: Request, flavor_id: str) -> Json:
        require_admin(request, "flavor-manage")
        return lookup(self.flavors, flavor_id, "Flavor")

    def as_embedded(self, flavor_id: str) -> Json:
        """Nova shows either the id or the rest, by the microversion."""
        flavor = self.flavors.get(flavor_id, {})
        specs = dict(flavor.get("extra_specs", {}))
        return {"id": flavor_id, "original_name": flavor.get("name"), "extra_specs": specs}

    @route("GET", "/flavors/*/os-extra_specs")
    def list_specs(self, request: Request, flavor_id: str) -> Reply:
        return 200, {"extra_specs": self._flavor(request, flavor_id)["extra_specs"]}

    @route("GET", "/flavors(?:/detail)?")
    def list_flavors(self, request: Request) -> Reply:
        sees_all = request.user.admin and request.param("is_public") == "None"
        seen = self.flavors if sees_all else self._open_to(request.user)
        return self.page(request, "flavors", seen.values())

    @route("GET", "/flavors/*")
    def show_flavor(self, request: Request, flavor_id: str) -> Reply:
        seen = self.flavors if request.user.admin else self._open_to(request.user)
        return 200, {"flavor": lookup(seen, flavor_id, "Flavor")}

    @route("POST", "/flavors")
    def create_flavor(self, request: Request) -> Reply:
        require_admin(request, "flavor-manage")
        return 200, {
            "flavor": self.add_flavor(request.body["flavor"] | {"made_by": request.user.project_id})
        }

    @route("PUT", "/flavors/*")
    def update_flavor(self, request: Request, flavor_id: str) -> Reply:
        self._flavor(request, flavor_id)["description"] = request.body["flavor"]["description"]
        return self.show_flavor(request, flavor_id)

    @route("DELETE", "/flavors/*")
    def delete_flavor(self, request: Request, flavor_id: str) -> Reply:
        del self.flavors[self._flavor(request, flavor_id)["id"]]
        return 202, None

    @route("POST", "/flavors/*/os-extra_specs")
    def set_specs(self, request: Request, flavor_id: str) -> Reply:
        self._flavor(request, flavor_id)["extra_specs"] |= request.body["extra_specs"]
        return 200, request.body

    @route("DELETE", "/flavors/*/os-extra_specs/*")
    def unset_spec(self, request: Request, flavor_id: str, key: str) -> Reply:
        del self._flavor(request, flavor_id)["extra_specs"][key]
        return 200, None

    @route("GET", "/flavors/*/os-flavor-access")
    def list_access(self, request: Request, flavor_id: str) -> Reply:
        return 200, {
            "flavor_access": [{"tenant_id": p} for p in self._flavor(request, flavor_id)["access"]]
        }

    @route("POST", "/flavors/*/action")
    def change_access(self, request: Request, flavor_id: str) -> Reply:
        flavor, ((action, details),) = self._flavor(request, flavor_id), request.body.items()
        others = [project for project in flavor["access"] if project != details["tenant"]]
        flavor["access"] = others + [details["tenant"]] * (action == "addTenantAccess")
        return self.list_access(request, flavor_id)

    # Key pairs. Here a user's id is that of their project.

    def _user(self, request: Request, named: str | None) -> str:
        if named not in (None, request.user.project_id):
            require_admin(request, "os-keypairs")
        return named or request.user.project_id

    def _key(self, request: Request, name: str) -> str:
        user = self._user(request, request.param("user_id"))
        if f"{user}/{name}" not in self.key_pairs:
            raise ApiError(404, f"Keypair {name} not found for user {user}")
        return f"{user}/{name}"

    def add_key(self, user: str, asked: Json) -> Json:
        if f"{user}/{asked['name']}" in self.key_pairs:
            raise ApiError(409, f"Key pair '{asked['name']}' already exists.")
        self.key_pairs[f"{user}/{asked['name']}"] = key = (
            {"type": "ssh"} | asked | {"user_id": user}
        )
        return key

    @route("GET", "/os-keypairs")
    def list_keys(self, request: Request) -> Reply:
        own = [key for key in self.key_pairs.values() if key["user_id"] == request.user.project_id]
        return 200, {"keypairs": [{"keypair": key} for key in own]}

    @route("GET", "/os-keypairs/*")
    def show_key(self, request: Request, name: str) -> Reply:
        return 200, {"keypair": self.key_pairs[self._key(request, name)]}

    @route("POST", "/os-keypairs")
    def create_key(self, request: Request) -> Reply:
        asked = request.body["keypair"]
        if not re.fullmatch(r"[_\- a-zA-Z0-9]+", asked["name"]):
            raise ApiError(400, "Invalid input for field/attribute name.")
        return 201, {"keypair": self.add_key(self._user(request, asked.get("user_id")), asked)}

    @route("DELETE", "/os-keypairs/*")
    def delete_key(self, request: Request, name: str) -> Reply:
        del self.key_pairs[self._key(request, name)]
        return 204, None

    # Server groups

    def _group_view(self, group: Json) -> Json:
        return group | {
            "members": [s["id"] for s in self.servers.values() if s["group"] == group["id"]]
        }

    def group(self, request: Request, group_id: str) -> Json:
        own = {key: group for key, group in self.groups.items() if request.user.owns(group)}
        return lookup(own, group_id, "Instance group")

    @route("GET", "/os-server-groups")
    def list_groups(self, request: Request) -> Reply:
        user = request.user if request.param("all_projects") else replace(request.user, admin=False)
        own = filter(user.owns, self.groups.values())
        return 200, {"server_groups": list(map(self._group_view, own))}

    @route("GET", "/os-server-groups/*")
    def show_group(self, request: Request, group_id: str) -> Reply:
        return 200, {"server_group": self._group_view(self.group(request, group_id))}

    @route("POST", "/os-server-groups")
    def create_group(self, request: Request) -> Reply:
        group = self.cloud.new_object(request.user, {"rules": {}}, request.body["server_group"])
        self.groups[group["id"]] = group
        return 200, {"server_group": self._group_view(group)}

    @route("DELETE", "/os-server-groups/*")
    def delete_group(self, request: Request, group_id: str) -> Reply:
        del self.groups[self.group(request, group_id)["id"]]
        return 204, None
