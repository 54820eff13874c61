"""The scene of `stoker demo console`, and what its visitor can break."""

import json
from collections.abc import Callable
from dataclasses import replace

from stoker.base.values import Json
from stoker.cloud.service import Call
from stoker.demo.scenario import FILES, USER
from stoker.demo.simulation import Simulation
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.nova.dialect import NOVA

_NETWORK = {
    "network": {"type": "OS::Neutron::Net"},
    "subnet": {
        "type": "OS::Neutron::Subnet",
        "properties": {"network": {"get_resource": "network"}, "cidr": "10.9.0.0/24"},
    },
}
_DATA = {"data": {"type": "OS::Cinder::Volume", "properties": {"size": 1}}}


class ConsoleScene:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._cloud = simulation, simulation.cloud
        users = self._cloud.keystone.users
        users[USER] = replace(users.get(USER) or self._cloud.keystone.add_user(USER), admin=True)
        self.tricks = {
            "Delete a node's server": self._delete_node,
            "Delete a server of the shop": self._delete_server,
            "Remove what blocks the delete": self._remove_stranger,
        }

    async def _send(self, call: Call) -> Json:
        async with self._simulation.connect(USER) as cloud:
            return await cloud.send(call)

    def _template(self, name: str, resources: Json) -> str:
        file = self._simulation.folder / f"{name}.yaml"
        file.write_text(
            json.dumps({"heat_template_version": "2021-04-16", "resources": resources}, indent=2)
        )
        return str(file)

    def _named(self, table: str, start: str) -> Json:
        return next(
            e for e in self._cloud.neutron.tables[table].values() if e["name"].startswith(start)
        )

    def set_up(self, stoker: Callable[..., None]) -> None:
        run = self._simulation.loop.run_until_complete
        stoker("stack", "apply", "shop", "-t", str(FILES / "web-tier.yaml"))
        stoker("stack", "apply", "reports", "-t", self._template("reports", _NETWORK | _DATA))
        stoker("stack", "apply", "old-site", "-t", self._template("old-site", _NETWORK))
        change = {"network": {"admin_state_up": False}}
        run(
            self._send(
                Call(
                    NEUTRON, "PUT", f"/networks/{self._named('networks', 'reports')['id']}", change
                )
            )
        )
        stoker("stack", "watch", "reports", "--every", "10s")
        stoker("stack", "watch", "shop", "--every", "10s", "--repair")
        server = {
            "name": "someone-elses",
            "networks": [{"uuid": self._named("networks", "old-site")["id"]}],
        }
        server |= {
            "flavorRef": next(iter(self._cloud.nova.flavors)),
            "imageRef": next(iter(self._cloud.glance.images)),
        }
        run(self._send(Call(NOVA, "POST", "/servers", {"server": server})))
        self._simulation.sleep(30)
        stoker("stack", "delete", "old-site", "--yes")
        self._make_network()
        profile, health = (str(FILES / name) for name in ("node.yaml", "health.yaml"))
        stoker(
            "cluster", "apply", "workers", "--profile", profile, "--policy", health, "--size", "3"
        )
        used = {server.get("OS-EXT-SRV-ATTR:host") for server in self._cloud.nova.servers.values()}
        for number in range(1, 5):
            self._cloud.nova.add_host(f"gpu{number}")
        stoker("host", "add", *(name for name in self._cloud.nova.hosts if name not in used))
        self._cloud.keystone.add_user("physics")
        for name, hosts, start, length, *more in (
            ("training", "2", "now", "20h"),
            ("benchmark", "1", "+3d", "2d"),
            ("collider", "3", "+1d", "36h", "--project", "physics"),
        ):
            stoker(
                "lease", "create", name, "--hosts", hosts, "--start", start, "--for", length, *more
            )

    def _make_network(self) -> None:
        def send(method: str, path: str, body: Json) -> Json:
            return self._simulation.loop.run_until_complete(
                self._send(Call(NEUTRON, method, path, body))
            )

        def make(key: str, **fields: object) -> str:
            return str(send("POST", f"/{key}s", {key: fields})[key]["id"])

        network = make("network", name="private")
        subnet = make("subnet", network_id=network, cidr="10.200.0.0/24", ip_version=4)
        gateway = {"network_id": self._named("networks", "public")["id"]}
        router = make("router", external_gateway_info=gateway)
        send("PUT", f"/routers/{router}/add_router_interface", {"subnet_id": subnet})

    async def _delete(self, start: str) -> None:
        for server in [e for e in self._cloud.nova.servers.values() if e["name"].startswith(start)][
            :1
        ]:
            await self._send(Call(NOVA, "DELETE", f"/servers/{server['id']}"))

    async def _delete_node(self) -> None:
        await self._delete("workers")

    async def _delete_server(self) -> None:
        await self._delete("shop")

    async def _remove_stranger(self) -> None:
        await self._delete("someone-elses")
