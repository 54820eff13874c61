"""The services together, and the HTTP front with its faults."""

import asyncio
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from aiohttp import web

from stoker.sim.aodh import Aodh
from stoker.sim.api import RAW, Reply
from stoker.sim.barbican import Barbican
from stoker.sim.blazar import Blazar
from stoker.sim.cinder import Cinder
from stoker.sim.designate import Designate
from stoker.sim.extensions import VolumeTypes, neutron_tables, octavia_tables
from stoker.sim.faults import Replica
from stoker.sim.glance import Glance
from stoker.sim.heat import Heat
from stoker.sim.keystone import Keystone
from stoker.sim.manila import Manila
from stoker.sim.neutron import Neutron
from stoker.sim.nova import Nova
from stoker.sim.octavia import Octavia
from stoker.sim.placement import Placement
from stoker.sim.quotas import Quotas
from stoker.sim.senlin import Senlin
from stoker.sim.service import World
from stoker.sim.swift import Swift

_UNAUTHORIZED = {"error": {"code": 401, "message": "The request requires authentication."}}


class SimulatedCloud(World):
    """Each service is served under its own name, such as `/nova/v2.1/servers`."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, now: Callable[[], float], seed: int = 0
    ) -> None:
        super().__init__(loop, now, seed)
        self.latency = 0.05
        self.absent: set[str] = set()  # The services that its catalog leaves out.
        # Other people's web servers, by host name. Each is given the path and the body, and
        # gives a status with the reply, or with where it redirects to.
        self.sites: dict[str, Callable[[str, str], tuple[int, str]]] = {}
        self.site_headers: Mapping[str, str] = {}  # Of the last request to one of them.
        self._runner: web.ServerRunner | None = None
        self._replica = Replica()
        self.keystone = Keystone(self)
        self.admin = self.keystone.add_user("admin", admin=True)
        self.glance = Glance(self)
        self.neutron = Neutron(self)
        self.cinder = Cinder(self)
        self.nova = Nova(self, self.neutron, self.cinder, self.glance)
        self.octavia = Octavia(self, self.neutron)
        self.blazar = Blazar(self)
        self.heat = Heat(self)
        self.senlin = Senlin(self)
        self.neutron.more = neutron_tables(self.neutron)
        self.octavia.more = octavia_tables(self.octavia)
        self.volume_types = VolumeTypes(self.cinder)
        self.cinder.extensions.append(self.volume_types)
        for limited, key, names in (
            (
                self.nova,
                "quota_set",
                "cores instances ram key_pairs metadata_items server_groups server_group_members",
            ),
            (self.cinder, "quota_set", "volumes gigabytes snapshots backups backup_gigabytes"),
            (self.octavia, "quota", "load_balancer listener pool member health_monitor"),
        ):
            projects = self.keystone.identities.more["projects"] if limited is self.nova else None
            limited.extensions.append(Quotas(self, key, names, projects))
        self.services = {
            service.name: service
            for service in (
                self.glance,
                self.neutron,
                self.cinder,
                self.nova,
                self.octavia,
                self.keystone,
                self.blazar,
                self.heat,
                self.senlin,
                Placement(self, self.nova),
                *(each(self) for each in (Designate, Barbican, Swift, Manila, Aodh)),
            )
        }
        public = {"name": "public", "router:external": True, "is_default": True}
        network = self.neutron.add(self.admin, "networks", public)
        subnet = {"name": "public-subnet", "cidr": "198.18.0.0/16", "ip_version": 4}
        self.neutron.add(self.admin, "subnets", subnet | {"network_id": network["id"]})

    def project_name(self, project_id: str) -> str:
        return self.keystone.project_name(project_id)

    async def serve(self, unix_socket: str | None = None) -> str:
        """Listen on a Unix socket, or else on a loopback port. It returns the base URL."""
        self._runner = runner = web.ServerRunner(web.Server(self._answer), shutdown_timeout=0.1)
        await runner.setup()
        if unix_socket:
            await web.UnixSite(runner, unix_socket).start()
            return "http://cloud.invalid"
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    async def close(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        _, service, rest = (
            request.rel_url.raw_path_qs + "/" * (request.rel_url.raw_path_qs.count("/") < 2)
        ).split("/", 2)
        text = await request.text()
        if site := self.sites.get(request.host):
            self.site_headers = request.headers
            status, text = site(request.rel_url.raw_path_qs, text)
            place = {"Location": text} if status == 302 else {}
            return web.Response(status=status, text=text, headers=place)
        user = self.keystone.user_of(request.headers.get("X-Auth-Token", ""))
        project = (self.keystone.project_name(user.project_id) or user.name) if user else ""
        rule = self.faults.take(self.now(), service, project, request.method, f"/{rest}", text)
        action = rule.action if rule else None
        await asyncio.sleep(self.latency + (rule.seconds if rule and action != "stale" else 0))
        if rule and action == "reject":
            headers = {"Content-Type": "text/html"} | rule.headers
            return web.Response(
                status=rule.status or 503, headers=headers, body=rule.reply.encode()
            )
        if rule and action == "swallow":
            return web.Response(status=rule.status or 204)
        headers, body = {}, json.loads(text or "{}")
        reply: Reply
        if service == "keystone" and not re.match("v3/(?!auth/tokens)\\w", rest):
            origin = str(request.url.origin())
            reply, headers = self.keystone.answer(
                request.method, rest, body, request.headers, origin
            )
        elif user:
            sent = {name.lower(): value for name, value in request.headers.items()}
            reply = self.request(user, service, request.method, f"/{rest}", body, sent)
            lags = any(each.action == "stale" for each in self.faults.rules)
            if lags and request.method == "GET" and isinstance(reply[1], dict):
                lag = rule.seconds if rule and action == "stale" else 0
                asked = f"{project} {request.rel_url.raw_path_qs}"
                reply = reply[0], self._replica.answer(asked, reply[1], self.now(), lag)
        else:
            reply = 401, _UNAUTHORIZED
        if action == "lose_reply":
            return web.Response(status=504, text="<h1>504 Gateway Time-out</h1>")
        if action == "drop" and request.transport:
            request.transport.abort()
        if reply[1] is None:
            return web.Response(status=reply[0])
        if RAW in reply[1]:
            raw: dict[str, Any] = reply[1]
            return web.Response(status=reply[0], text=raw[RAW], headers=raw["headers"])
        return web.json_response(reply[1], status=reply[0], headers=headers)
