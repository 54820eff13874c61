"""The limit: the same calls from a plain script, with no state and no checks."""

import asyncio
import base64
import time
from collections.abc import Awaitable, Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
import openstack

from bench.commands import CLOUD, WORKLOADS, heading, judged, row, run_step

AIM, POLL_EVERY, AT_ONCE = 1.1, 0.5, 4
_SERVICES = {
    "neutron": ("network", "/v2.0"),
    "octavia": ("load-balancer", "/v2/lbaas"),
    "nova": ("compute", ""),
    "cinder": ("block-storage", ""),
    "glance": ("image", "/v2"),
}


class Script:
    def __init__(self, session: aiohttp.ClientSession, roots: dict[str, str]) -> None:
        self._session, self._roots = session, roots
        self._turns = {name: asyncio.Semaphore(AT_ONCE) for name in roots}
        self.made: dict[str, Any] = {}

    async def call(self, method: str, address: str, body: Any = None) -> Any:
        """The one object or list in the reply. None if that is gone."""
        service, _, path = address.partition("/")
        url = f"{self._roots[service]}/{path}"
        async with self._turns[service], self._session.request(method, url, json=body) as reply:
            if reply.status == 404:
                return None
            reply.raise_for_status()
            found = await reply.json(content_type=None) if reply.status != 204 else None
        return next((v for v in (found or {}).values() if isinstance(v, dict | list)), {})

    async def make(self, address: str, key: str, **fields: Any) -> Any:
        return await self.call("POST", address, {key: fields})

    async def until(self, address: str, status: str | None) -> None:
        while (found := await self.call("GET", address)) is not None:
            if status and status in (found.get("provisioning_status"), found.get("status")):
                return
            await asyncio.sleep(POLL_EVERY)

    async def remove(self, address: str, query: str = "") -> None:
        await self.call("DELETE", address + query)
        if not address.startswith("neutron"):
            await self.until(address, None)

    async def network(self, cidr: str, ports: int, **more: Any) -> None:
        self.made["network"] = net = (await self.make("neutron/networks", "network"))["id"]
        subnet = await self.make(
            "neutron/subnets", "subnet", network_id=net, cidr=cidr, ip_version=4
        )
        self.made["subnet"] = subnet["id"]
        port = {"network_id": net, "fixed_ips": [{"subnet_id": subnet["id"]}], **more}
        self.made["ports"] = await self.call("POST", "neutron/ports", {"ports": [port] * ports})

    async def remove_network(self) -> None:
        await asyncio.gather(*(self.remove(f"neutron/ports/{p['id']}") for p in self.made["ports"]))
        await self.remove(f"neutron/networks/{self.made['network']}")


async def create_ports(script: Script, count: int) -> None:
    await script.network("10.20.0.0/20", count)


async def create_web_tier(script: Script, count: int) -> None:
    made, make = script.made, script.make
    public = (await script.call("GET", "neutron/networks?name=public"))[0]["id"]
    image = (await script.call("GET", "glance/images?name=cirros"))[0]["id"]
    flavor = next(
        f["id"] for f in await script.call("GET", "nova/flavors") if f["name"] == "m1.tiny"
    )
    gateway = {"network_id": public}
    router = asyncio.create_task(make("neutron/routers", "router", external_gateway_info=gateway))
    made["group"] = (await make("neutron/security-groups", "security_group"))["id"]
    rule = {"security_group_id": made["group"], "direction": "ingress", "protocol": "tcp"}
    rules = [rule | {"port_range_min": port, "port_range_max": port} for port in (22, 80)]
    await script.call("POST", "neutron/security-group-rules", {"security_group_rules": rules})
    await script.network("10.10.0.0/22", count, security_groups=[made["group"]])
    made["router"], made["nodes"] = f"neutron/routers/{(await router)['id']}", []

    async def balance() -> None:
        members = [
            {"address": p["fixed_ips"][0]["ip_address"], "protocol_port": 80} for p in made["ports"]
        ]
        monitor = {"type": "HTTP", "delay": 5, "timeout": 3, "max_retries": 3}
        pool = {"name": "pool", "protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN"}
        pool_in_full = pool | {"members": members, "healthmonitor": monitor}
        listener = {"protocol": "HTTP", "protocol_port": 80, "default_pool": pool_in_full}
        terms = {"vip_subnet_id": made["subnet"], "listeners": [listener]}
        balancer = await make("octavia/loadbalancers", "loadbalancer", **terms)
        made["balancer"] = f"octavia/loadbalancers/{balancer['id']}"
        await script.until(made["balancer"], "ACTIVE")

    async def node(port: str) -> None:
        data = base64.b64encode(b"#!/bin/sh\necho ready\n").decode()
        boot = {"imageRef": image, "flavorRef": flavor, "user_data": data}
        server, volume, address = await asyncio.gather(
            make("nova/servers", "server", name="node", networks=[{"port": port}], **boot),
            make("cinder/volumes", "volume", size=1),
            make("neutron/floatingips", "floatingip", floating_network_id=public, port_id=port),
        )
        vm, disk = f"nova/servers/{server['id']}", f"cinder/volumes/{volume['id']}"
        made["nodes"].append((vm, disk, f"neutron/floatingips/{address['id']}"))
        await script.until(vm, "ACTIVE")
        await script.until(disk, "available")
        await make(f"{vm}/os-volume_attachments", "volumeAttachment", volumeId=volume["id"])
        await script.until(disk, "in-use")

    uplink = {"subnet_id": made["subnet"]}
    await script.call("PUT", f"{made['router']}/add_router_interface", uplink)
    await asyncio.gather(balance(), *(node(port["id"]) for port in made["ports"]))


async def delete_web_tier(script: Script) -> None:
    made = script.made

    async def node(server: str, volume: str, address: str) -> None:
        await asyncio.gather(script.remove(address), script.remove(server))
        await script.until(volume, "available")
        await script.remove(volume)

    balancer = script.remove(made["balancer"], "?cascade=true")
    await asyncio.gather(balancer, *(node(*each) for each in made["nodes"]))
    uplink = {"subnet_id": made["subnet"]}
    await script.call("PUT", f"{made['router']}/remove_router_interface", uplink)
    await asyncio.gather(script.remove(made["router"]), script.remove_network())
    await script.remove(f"neutron/security-groups/{made['group']}")


Step = Callable[[Script], Awaitable[None]]


async def _time(create: Step, delete: Step) -> list[float]:
    """Its log-in is not counted."""
    cloud: Any = openstack.connect(CLOUD)
    roots = {
        name: cloud.session.get_endpoint(service_type=kind, interface="public").rstrip("/")
        + version
        for name, (kind, version) in _SERVICES.items()
    }
    async with aiohttp.ClientSession(headers={"X-Auth-Token": cloud.auth_token}) as session:
        script, seconds = Script(session, roots), []
        for step in (create, delete):
            began = time.perf_counter()
            await step(script)
            seconds.append(time.perf_counter() - began)
    return seconds


def compare() -> None:
    asyncio.run(_time(partial(create_web_tier, count=1), delete_web_tier))  # It warms the lab up.
    heading("Workload", "Step", "Plain script", "Stoker", "Ratio (aim)")
    for name, count, create, delete in (
        ("web-tier.yaml", 8, create_web_tier, delete_web_tier),
        ("ports.yaml", 100, create_ports, Script.remove_network),
    ):
        limits = asyncio.run(_time(partial(create, count=count), delete))
        with TemporaryDirectory() as folder:
            for step, limit in zip(("create", "delete"), limits, strict=True):
                ours = run_step(step, WORKLOADS / name, folder, count).seconds
                ratio = judged(f"{ours / limit:.2f}x", f"{AIM}x", is_met=ours <= AIM * limit)
                row(f"`{name}`, count {count}", step, f"{limit:.1f} s", f"{ours:.1f} s", ratio)
