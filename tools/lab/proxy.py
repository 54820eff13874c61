"""Stands before every public endpoint: counts requests and injects faults."""

import asyncio
import random
import re
import time
from collections import deque

import aiohttp
from aiohttp import web
from layout import CONTROL, INNER, PASSWORD, SERVICES, internal_url, public_port
from yarl import URL

HOP_BY_HOP = {"connection", "content-length", "transfer-encoding", "keep-alive"}
ACTIONS = {"reject", "swallow", "lose_reply", "drop", "delay"}
TOKENS = internal_url("keystone") + "/v3/auth/tokens?nocatalog"
rules: list[dict] = []
log: deque[dict] = deque(maxlen=500_000)
dice = random.Random(0)
projects: dict[str, str] = {"": ""}
admin = {"token": "", "renew_at": 0.0}


async def admin_token(session: aiohttp.ClientSession) -> str:
    if time.time() > admin["renew_at"]:
        domain = {"id": "default"}
        user = {"name": "admin", "domain": domain, "password": PASSWORD}
        auth = {
            "identity": {"methods": ["password"], "password": {"user": user}},
            "scope": {"project": {"name": "admin", "domain": domain}},
        }
        async with session.post(TOKENS, json={"auth": auth}) as reply:
            admin.update(token=reply.headers["X-Subject-Token"], renew_at=time.time() + 1800)
    return admin["token"]


async def project_of(token: str, session: aiohttp.ClientSession) -> str:
    """The name of the project that a token is scoped to, or an empty string."""
    if token not in projects:
        try:
            headers = {"X-Auth-Token": await admin_token(session), "X-Subject-Token": token}
            async with session.get(TOKENS, headers=headers) as reply:
                found = await reply.json(content_type=None)
        except aiohttp.ClientError:
            return ""  # Keystone is down; the request itself may still work.
        projects[token] = found.get("token", {}).get("project", {}).get("name", "")
    return projects[token]


def take_rule(service: str, project: str, request: web.BaseRequest, body: bytes) -> dict:
    for rule in rules:
        if (
            re.fullmatch(rule.get("service", r"\w+"), service)
            and rule.get("project", project) == project
            and re.fullmatch(rule.get("method", ".*"), request.method)
            and re.search(rule.get("path", ""), request.path_qs)
            and re.search(rule.get("body", "").encode(), body)
            and dice.random() < rule.get("chance", 1)
        ):
            rule["seen"] += 1
            if rule["seen"] > rule.get("skip", 0) and rule["fired"] < rule.get("times", 1e9):
                rule["fired"] += 1
                return rule
    return {}


def end_to_end(headers) -> list[tuple[str, str]]:
    return [(key, value) for key, value in headers.items() if key.lower() not in HOP_BY_HOP]


def forwarder(label: str, service: str, session: aiohttp.ClientSession):
    async def forward(request: web.BaseRequest, body: bytes) -> web.Response:
        url = URL(internal_url(service) + request.raw_path, encoded=True)
        try:
            async with session.request(
                request.method,
                url,
                data=body or None,
                allow_redirects=False,
                headers=end_to_end(request.headers),
            ) as reply:
                headers = end_to_end(reply.headers)
                if request.method == "HEAD" and "Content-Length" in reply.headers:
                    # Swift gives an object's size this way, with no body to measure.
                    headers.append(("Content-Length", reply.headers["Content-Length"]))
                return web.Response(status=reply.status, headers=headers, body=await reply.read())
        except aiohttp.ClientError as error:
            return web.Response(status=502, text=f"{service} is not answering: {error}")

    async def handle(request: web.BaseRequest) -> web.Response:
        body = await request.content.read()
        project = await project_of(request.headers.get("X-Auth-Token", ""), session)
        rule = take_rule(label, project, request, body)
        action = rule.get("action")
        entry = {
            "at": time.time(),
            "service": label,
            "project": project,
            "method": request.method,
            "path": request.path_qs,
            "fault": action,
        }
        log.append(entry)
        if action == "delay":
            await asyncio.sleep(rule["seconds"])
        if action == "reject":
            reply = web.Response(
                status=rule.get("status", 503),
                headers={"Content-Type": "text/html"} | rule.get("headers", {}),
                body=rule.get("reply", "<h1>Injected fault</h1>").encode(),
            )
        elif action == "swallow":
            reply = web.Response(status=rule.get("status", 204))
        else:
            reply = await forward(request, body)
        if action == "lose_reply":
            reply = web.Response(status=504, text="<h1>504 Gateway Time-out</h1>")
        elif action == "drop" and request.transport:
            request.transport.abort()
        entry["status"] = reply.status
        return reply

    return handle


async def fire_alarm(request: web.BaseRequest) -> web.Response:
    url, body = internal_url("gnocchi") + request.path, await request.content.read()
    try:
        async with aiohttp.request(request.method, url, data=body) as reply:
            return web.json_response(status=reply.status, body=await reply.read())
    except aiohttp.ClientError:
        return web.Response(status=502, text="Aodh is not running: use `lab up aodh`")


async def control(request: web.BaseRequest) -> web.Response:
    if request.path.startswith("/alarms/"):
        return await fire_alarm(request)
    store = {"/rules": rules, "/log": log}.get(request.path)
    if store is None:
        return web.Response(status=404, text="use /rules, /log or /alarms/ID")
    wanted = request.query.get("project")
    if request.method == "DELETE":
        kept = [item for item in store if wanted and item.get("project") != wanted]
        store.clear()
        store.extend(kept)
    elif request.method == "POST" and store is rules:
        rule = await request.json()
        if rule.get("action") not in ACTIONS:
            return web.Response(status=400, text=f"action must be one of {sorted(ACTIONS)}")
        rules.append(rule | {"seen": 0, "fired": 0})
    return web.json_response([item for item in store if wanted in (None, item.get("project"))])


async def main() -> None:
    session = aiohttp.ClientSession(
        auto_decompress=False,
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        timeout=aiohttp.ClientTimeout(total=600),
    )
    handlers = {public_port(name): forwarder(name, name, session) for name in SERVICES}
    handlers |= {port: forwarder(f"nova>{name}", name, session) for name, port in INNER.items()}
    for port, handler in (handlers | {CONTROL: control}).items():
        runner = web.ServerRunner(web.Server(handler, max_line_size=65536))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port, backlog=1024).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
