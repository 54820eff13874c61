"""Puts objects into the simulated cloud that a template takes for granted."""

import re
from collections.abc import Callable
from functools import partial

from stoker.sim.api import Json, User
from stoker.sim.cloud import SimulatedCloud
from stoker.sim.tables import Tables

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NEUTRON_TABLES = {
    "security group": "security_groups",
    "router": "routers",
    "QoS policy": "policies",
    "address scope": "address_scopes",
    "segment": "segments",
}
_MANILA_TABLES = {
    "share type": "share_types",
    "share network": "share_networks",
    "share snapshot": "snapshots",
    "security service": "security_services",
}
_KEYSTONE_TABLES = {"user group": "groups"} | {
    each: f"{each}s" for each in ("domain", "role", "region", "service")
}


class Assumptions:
    def __init__(self, cloud: SimulatedCloud, user: User) -> None:
        self._cloud = cloud
        self._user = user
        self._add = partial(cloud.neutron.add, user)
        self._makers: dict[str, Callable[[Json], Json]] = {
            **{sort: partial(self._add, table) for sort, table in _NEUTRON_TABLES.items()},
            "network": self._network,
            "subnet": lambda fields: self._subnet(fields, self._bare_network(_unnamed())),
            "subnet pool": lambda f: self._add(
                "subnetpools", f | {"prefixes": ["10.0.0.0/8"], "default_prefixlen": 24}
            ),
            "port": lambda fields: self._add("ports", fields | {"network_id": self._usual}),
            "floating ip": self._address,
            "image": partial(self._plain, cloud.glance.images),
            "flavor": cloud.nova.add_flavor,
            "key pair": lambda f: cloud.nova.add_key(
                user.project_id, f | {"id": f["name"], "public_key": ""}
            ),
            "server group": partial(self._plain, cloud.nova.groups),
            "server": self._server,
            "volume": self._volume,
            "snapshot": lambda f: self._plain(
                cloud.cinder.snapshots, f | {"size": 1, "volume_id": ""}
            ),
            "backup": lambda f: self._plain(
                cloud.cinder.backups, f | {"size": 1, "volume_metadata": {}}
            ),
            "volume type": self._volume_type,
            "volume type by id": self._volume_type,
            **{
                sort: partial(self._in_table, tables, name)
                for tables, names in (
                    (cloud.octavia.more, {"load balancer flavor": "flavors"}),
                    (cloud.services["designate"].more, {"zone": "zones"}),
                    (cloud.services["manila"].more, _MANILA_TABLES),
                    (cloud.keystone.identities.more, _KEYSTONE_TABLES),
                )
                for sort, name in names.items()
            },
            "project": self._project,
            "user": self._project,
        }
        self._usual = cloud.nova.usual_network = self._network(
            {"name": "private", "assumed": True}
        )["id"]
        cloud.nova.takes_any_host = True
        cloud.cinder.zones.clear()

    def make(self, sort: str, name: str) -> Json | None:
        """None for a sort that cannot just be taken to exist."""
        fields = {"name": name, "assumed": True} | ({"id": name} if _ID.fullmatch(name) else {})
        return self._makers[sort](fields) if sort in self._makers else None

    def host(self, name: str) -> str:
        """And the free pool, which a cloud with leases has."""
        nova = self._cloud.nova
        nova.add_host(name)
        if not any(each["name"] == "freepool" for each in nova.aggregates.values()):
            free = {"aggregate": {"name": "freepool"}}
            self._cloud.request(self._cloud.admin, "nova", "POST", "/v2.1/os-aggregates", free)
        return name

    def _plain(self, table: dict[str, Json], fields: Json) -> Json:
        made = self._cloud.new_object(self._user, {"status": "available"}, fields)
        table[made["id"]] = made
        return made

    def _bare_network(self, fields: Json) -> Json:
        return self._add("networks", fields | {"router:external": True})

    def _network(self, fields: Json) -> Json:
        network = self._bare_network(fields)
        self._subnet(_unnamed(), network)
        return network

    def _subnet(self, fields: Json, network: Json) -> Json:
        cidr = f"100.{64 + len(self._cloud.neutron.tables['subnets']) % 64}.0.0/16"
        return self._add(
            "subnets", fields | {"network_id": network["id"], "cidr": cidr, "ip_version": 4}
        )

    def _address(self, fields: Json) -> Json:
        address = self._add("floatingips", fields | {"floating_network_id": self._usual})
        if "id" not in fields:
            address["floating_ip_address"] = fields["name"]
        return address

    def _volume(self, fields: Json) -> Json:
        path = f"/v3/{self._user.project_id}/volumes"
        _, reply = self._cloud.request(
            self._user, "cinder", "POST", path, {"volume": fields | {"size": 1}}
        )
        volume = self._cloud.cinder.volumes[reply["volume"]["id"]]
        volume["status"] = "available"
        return volume

    def _server(self, fields: Json) -> Json:
        nova = self._cloud.nova
        asked = {
            "flavorRef": next(iter(nova.flavors)),
            "imageRef": next(iter(self._cloud.glance.images)),
            "networks": "none",
        }
        _, reply = self._cloud.request(
            self._user, "nova", "POST", "/v2.1/servers", {"server": asked}
        )
        server = nova.servers.pop(reply["server"]["id"])
        server |= fields | {"status": "ACTIVE", "OS-EXT-STS:task_state": None}
        nova.servers[server["id"]] = server
        self._add(
            "ports",
            _unnamed()
            | {
                "network_id": self._usual,
                "device_id": server["id"],
                "device_owner": "compute:nova",
            },
        )
        return server

    def _volume_type(self, fields: Json) -> Json:
        self._cloud.cinder.types.append(fields["name"])
        return fields

    def _in_table(self, tables: Tables, name: str, fields: Json) -> Json:
        own = {"name": fields["name"].rstrip(".") + "."} if name == "zones" else {}
        return tables.add(self._user, tables[name], fields | own)

    def _project(self, fields: Json) -> Json:
        return {"id": self._cloud.keystone.add_user(fields["name"]).project_id}


def _unnamed() -> Json:
    return {"name": "", "assumed": True}
