"""The services together, and the HTTP front with its faults."""

import asyncio
import json
import random
import re
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from aiohttp import web

from stoker.sim.api import Json, Reply, Request, Service, User
from stoker.sim.blazar import Blazar
from stoker.sim.cinder import Cinder
from stoker.sim.faults import Faults, Replica
from stoker.sim.glance import Glance
from stoker.sim.heat import Heat
from stoker.sim.keystone import Keystone
from stoker.sim.neutron import Neutron
from stoker.sim.nova import Nova
from stoker.sim.octavia import Octavia

_UNAUTHORIZED = {"error": {"code": 401, "message": "The request requires authentication."}}


class SimulatedCloud:
    """Each service is served under its own name, such as `/nova/v2.1/servers`."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, now: Callable[[], float], seed: int = 0
    ) -> None:
        self.now = now
        self.page_size = 1000
        self.latency = 0.05
        # Other people's web servers, by host name. Each is given the path and the body, and
        # gives a status with the reply, or with where it redirects to.
        self.sites: dict[str, Callable[[str, str], tuple[int, str]]] = {}
        self._loop = loop
        self._dice = random.Random(seed)
        self._runner: web.ServerRunner | None = None
        self._replica = Replica()
        self.faults = Faults(random.Random(seed))
        self.keystone = Keystone(self)
        self.admin = self.keystone.add_user("admin", admin=True)
        self.glance = Glance(self)
        self.neutron = Neutron(self)
        self.cinder = Cinder(self)
        self.nova = Nova(self)
        self.octavia = Octavia(self)
        self.blazar = Blazar(self)
        self.heat = Heat(self)
        self.services: dict[str, Service] = {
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
            )
        }
        public = {"name": "public", "router:external": True, "is_default": True}
        network = self.neutron.add(self.admin, "networks", public)
        subnet = {"name": "public-subnet", "cidr": "198.18.0.0/16", "ip_version": 4}
        self.neutron.add(self.admin, "subnets", subnet | {"network_id": network["id"]})

    def new_id(self) -> str:
        return str(uuid.UUID(int=self._dice.getrandbits(128), version=4))

    def new_object(self, user: User, *layers: Json) -> Json:
        created = datetime.fromtimestamp(self.now(), UTC).isoformat()
        made = {"id": self.new_id(), "project_id": user.project_id, "created_at": created}
        for layer in layers:
            made |= json.loads(json.dumps(layer))
        return made

    def later(self, seconds: float, work: Callable[[], object]) -> None:
        self._loop.call_later(seconds, work)

    def inner_call_works(
        self, service: str, found: Json, method: str, path: str, body: Json | None = None
    ) -> bool:
        """Whether a call from one service to another gets through."""
        # Nova speaks to Cinder as the user, and to Neutron as itself.
        as_user = service == "nova>cinder"
        project = self.keystone.project_name(found["project_id"]) if as_user else "service"
        rule = self.faults.take(self.now(), service, project, method, path, json.dumps(body))
        return rule is None or rule.action not in ("reject", "swallow")

    def request(
        self,
        user: User,
        service: str,
        method: str,
        target: str,
        body: Json | None = None,
        headers: dict[str, str] | None = None,
    ) -> tuple[int, Any]:
        """A request that bypasses HTTP and the faults."""
        parts = urlsplit(target)
        query = parse_qs(parts.query)
        asked = Request(user, method, unquote(parts.path), query, body or {}, headers or {})
        status, reply = self.services[service].handle(asked)
        return status, json.loads(json.dumps(reply))

    def inventory(self, user: User) -> dict[str, list[Json]]:
        """All that a project holds, but for its default security group."""
        tables = {**self.neutron.tables, **self.cinder.tables, **self.octavia.tables}
        nova = self.nova
        tables |= {
            "servers": nova.servers,
            "server_groups": nova.groups,
            "keypairs": nova.key_pairs,
        }
        tables |= {
            "flavors": nova.flavors,
            "aggregates": nova.aggregates,
            "images": self.glance.images,
        }
        held = {
            name: [
                found
                for found in table.values()
                if user.project_id in map(found.get, ("project_id", "user_id", "made_by"))
                and found.get("name") != "default"
            ]
            for name, table in tables.items()
            if name != "security_group_rules"
        }
        return {name: found for name, found in held.items() if found}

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
        _, service, rest = (request.raw_path + "/" * (request.raw_path.count("/") < 2)).split(
            "/", 2
        )
        text = await request.text()
        if site := self.sites.get(request.host):
            status, text = site(request.raw_path, text)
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
        if service == "keystone" and not re.match("v3/(projects|users|OS-TRUST)", rest):
            origin = str(request.url.origin())
            reply, headers = self.keystone.answer(
                request.method, rest, body, request.headers, origin
            )
        elif user:
            sent = {name.lower(): value for name, value in request.headers.items()}
            reply = self.request(user, service, request.method, f"/{rest}", body, sent)
            lags = any(each.action == "stale" for each in self.faults.rules)
            if lags and request.method == "GET" and reply[1]:
                lag = rule.seconds if rule and action == "stale" else 0
                asked = f"{project} {request.raw_path}"
                reply = reply[0], self._replica.answer(asked, reply[1], self.now(), lag)
        else:
            reply = 401, _UNAUTHORIZED
        if action == "lose_reply":
            return web.Response(status=504, text="<h1>504 Gateway Time-out</h1>")
        if action == "drop" and request.transport:
            request.transport.abort()
        if reply[1] is None:
            return web.Response(status=reply[0])
        return web.json_response(reply[1], status=reply[0], headers=headers)
