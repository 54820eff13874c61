"""Nova's hosts, their aggregates and zones, and a scheduler with Blazar's filter."""

import hashlib
from collections import Counter

from stoker.sim.api import ApiError, Json, Reply, Request, lookup, require_admin, route
from stoker.sim.service import Service, World

HOST, ZONE = "OS-EXT-SRV-ATTR:host", "OS-EXT-AZ:availability_zone"


class Hosts(Service):
    servers: dict[str, Json]

    def __init__(self, cloud: World) -> None:
        super().__init__(cloud)
        self.aggregates: dict[str, Json] = {}
        self.hosts: dict[str, Json] = {}
        self.takes_any_host = False  # And any zone.
        self.providers: dict[str, Json] = {}  # Placement's, other than the hosts' own.
        self.devices: dict[str, Json] = {}  # By host, its further `inventories` and its `traits`.
        self._aggregates_made = 0
        for number in range(1, 7):
            self.add_host(f"host{number}")

    def add_host(self, name: str) -> None:
        service = {"binary": "nova-compute", "host": name, "state": "up", "status": "enabled"}
        self.hosts[name] = service | {"id": name, "forced_down": False}

    def _memberships(self, host: str) -> list[Json]:
        return [each for each in self.aggregates.values() if host in each["hosts"]]

    def _zone(self, host: str) -> str | None:
        zones = (each["metadata"].get("availability_zone") for each in self._memberships(host))
        return next(filter(None, zones), None)

    def _zones(self) -> set[str]:
        return {self._zone(host) or "nova" for host in self.hosts}

    def _has_servers(self, *hosts: str) -> bool:
        return any(server.get(HOST, "") in hosts for server in self.servers.values())

    def slots_used(self, host: str, name: str) -> int:
        flavors = (each["flavor"] for each in self.servers.values() if each.get(HOST) == host)
        return sum(f"resources:{name}" in each.get("extra_specs", ()) for each in flavors)

    def _has_slot(self, host: str, specs: Json, reservation: str) -> bool:
        is_in = any(
            e["metadata"].get("reservation") == reservation for e in self._memberships(host)
        )
        return is_in and any(
            f"resources:{name}" in specs and inventory["total"] > self.slots_used(host, name)
            for provider in self.providers.values()
            for name, inventory in provider["inventories"].items()
            if provider["host"] == host
        )

    def _lets_in(self, host: str, server: Json, reservation: str | None) -> bool:
        project_id, specs = server["project_id"], server["flavor"].get("extra_specs", {})
        if slotted := specs.get("aggregate_instance_extra_specs:reservation"):
            return self._has_slot(host, specs, slotted)
        if specs.get("blazar:preemptible") == "true":
            return any(each["name"] == "freepool" for each in self._memberships(host))
        pools = [
            each
            for each in self._memberships(host)
            if each["name"] == "freepool"
            or each["metadata"].get("availability_zone", "").startswith("blazar_")
        ]
        owners = (p["metadata"].get("blazar:owner") for p in pools if p["name"] == reservation)
        return project_id in owners if reservation else not pools

    def place(self, server: Json, zone: str | None, hints: Json, policy: str | None) -> Json:
        """The fields of a server that has a host, or nothing if none will do."""
        load = Counter(each.get(HOST) for each in self.servers.values())
        kin = {s.get(HOST) for s in self.servers.values() if s["group"] == server["group"]} - {None}
        zone, _, forced = (zone or "").partition(":")
        if zone and not forced and not self.takes_any_host and zone not in self._zones():
            raise ApiError(400, f"There is no availability zone {zone}.")
        fitting = [
            name
            for name, host in self.hosts.items()
            if (host["state"], host["status"]) == ("up", "enabled")
            and (zone in ("", self._zone(name) or "nova") or self.takes_any_host)
            and self._lets_in(name, server, hints.get("reservation"))
            and (policy != "anti-affinity" or name not in kin)
            and (policy != "affinity" or kin <= {name})
        ]
        if self.takes_any_host:
            fitting = fitting or ["host1"]
        if not (
            host := forced
            if forced in self.hosts
            else min(fitting, key=load.__getitem__, default="")
        ):
            return {}
        digest = hashlib.sha224((server["project_id"] + host).encode()).hexdigest()
        return {HOST: host, "hostId": digest, ZONE: self._zone(host) or "nova"}

    @route("GET", "/os-availability-zone")
    def list_zones(self, request: Request) -> Reply:
        zones = sorted(self._zones())
        return 200, {"availabilityZoneInfo": [{"zoneName": zone} for zone in zones]}

    @route("GET", "/os-services")
    def list_services(self, request: Request) -> Reply:
        require_admin(request, "os-services")
        return 200, {
            "services": [h | {"zone": self._zone(n) or "nova"} for n, h in self.hosts.items()]
        }

    @route("GET", "/os-hypervisors/detail")
    def list_hypervisors(self, request: Request) -> Reply:
        require_admin(request, "os-hypervisors")
        usual: Json = {"hypervisor_type": "fake", "hypervisor_version": 1000, "cpu_info": {}}
        usual |= {"vcpus": 1000, "memory_mb": 800000, "local_gb": 600000}
        return 200, {
            "hypervisors": [
                usual | {"hypervisor_hostname": name, "service": {"host": name}}
                for name in self.hosts
            ]
        }

    # Aggregates

    def _aggregate(self, request: Request, aggregate_id: str) -> Json:
        require_admin(request, "os-aggregates")
        return lookup(self.aggregates, aggregate_id, "Aggregate")

    def _aggregate_view(self, aggregate: Json) -> Json:
        return aggregate | {"availability_zone": aggregate["metadata"].get("availability_zone")}

    def _require_free(self, name: str) -> None:
        if any(other["name"] == name for other in self.aggregates.values()):
            raise ApiError(409, f"Aggregate {name} already exists.")

    @route("GET", "/os-aggregates")
    def list_aggregates(self, request: Request) -> Reply:
        require_admin(request, "os-aggregates")
        return 200, {"aggregates": list(map(self._aggregate_view, self.aggregates.values()))}

    @route("GET", "/os-aggregates/*")
    def show_aggregate(self, request: Request, aggregate_id: str) -> Reply:
        return 200, {"aggregate": self._aggregate_view(self._aggregate(request, aggregate_id))}

    @route("POST", "/os-aggregates")
    def create_aggregate(self, request: Request) -> Reply:
        require_admin(request, "os-aggregates")
        asked = dict(request.body["aggregate"])
        self._require_free(name := asked.pop("name"))
        self._aggregates_made += 1
        made = {"id": self._aggregates_made, "name": name, "hosts": [], "metadata": asked}
        self.aggregates[str(made["id"])] = made | {"made_by": request.user.project_id}
        return self.show_aggregate(request, str(made["id"]))

    @route("PUT", "/os-aggregates/*")
    def rename_aggregate(self, request: Request, aggregate_id: str) -> Reply:
        aggregate = self._aggregate(request, aggregate_id)
        if (name := request.body["aggregate"]["name"]) != aggregate["name"]:
            self._require_free(name)
        aggregate["name"] = name
        return self.show_aggregate(request, aggregate_id)

    @route("POST", "/os-aggregates/*/action")
    def change_aggregate(self, request: Request, aggregate_id: str) -> Reply:
        aggregate, ((action, details),) = (
            self._aggregate(request, aggregate_id),
            request.body.items(),
        )
        hosts, host = aggregate["hosts"], details.get("host")
        known = [host] if self.takes_any_host else self.hosts
        zone = aggregate["metadata"].get("availability_zone")
        if action == "set_metadata":
            merged = aggregate["metadata"] | details["metadata"]
            if "availability_zone" in details["metadata"] and not merged["availability_zone"]:
                raise ApiError(400, f"Aggregate {aggregate_id} cannot have an empty zone.")
            if merged.get("availability_zone") != zone and self._has_servers(*hosts):
                raise ApiError(400, f"The hosts of aggregate {aggregate_id} have instances.")
            aggregate["metadata"] = {
                key: value for key, value in merged.items() if value is not None
            }
        elif host not in (hosts if action == "remove_host" else known):
            raise ApiError(404, f"Cannot find host {host} for aggregate {aggregate_id}")
        elif zone and self._has_servers(host) and (action == "remove_host") == (host in hosts):
            raise ApiError(
                409, f"Cannot move host {host}: it has instances, and its zone would change."
            )
        elif action == "remove_host":
            hosts.remove(host)
        elif host in hosts:
            raise ApiError(409, f"Aggregate {aggregate_id} already has host {host}.")
        elif zone and self._zone(host) not in (None, zone) and not self.takes_any_host:
            raise ApiError(409, f"Cannot add host {host}: it is in another availability zone.")
        else:
            hosts.append(host)
        return self.show_aggregate(request, aggregate_id)

    @route("DELETE", "/os-aggregates/*")
    def delete_aggregate(self, request: Request, aggregate_id: str) -> Reply:
        if self._aggregate(request, aggregate_id)["hosts"]:
            raise ApiError(
                400, f"Cannot remove host from aggregate {aggregate_id}: it is not empty."
            )
        del self.aggregates[aggregate_id]
        return 200, None
