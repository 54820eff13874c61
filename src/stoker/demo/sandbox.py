"""A simulated cloud in real time, in which a user can run commands and break things by hand."""

import asyncio
import json
import os
import random
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from stoker.base.errors import BadInput, suggestion
from stoker.base.values import Json
from stoker.sim.cloud import SimulatedCloud
from stoker.sim.keystone import PASSWORD

USER, ADMIN = "demo", "admin"


@dataclass(frozen=True)
class _Collection:
    service: str
    root: str
    table: str

    @property
    def key(self) -> str:
        return self.table.removesuffix("s")


_COLLECTIONS = {
    "server": _Collection("nova", "/v2.1", "servers"),
    "volume": _Collection("cinder", "/v3/{project}", "volumes"),
    "snapshot": _Collection("cinder", "/v3/{project}", "snapshots"),
    "network": _Collection("neutron", "/v2.0", "networks"),
    "subnet": _Collection("neutron", "/v2.0", "subnets"),
    "port": _Collection("neutron", "/v2.0", "ports"),
    "router": _Collection("neutron", "/v2.0", "routers"),
    "floatingip": _Collection("neutron", "/v2.0", "floatingips"),
    "loadbalancer": _Collection("octavia", "/v2/lbaas", "loadbalancers"),
    "listener": _Collection("octavia", "/v2/lbaas", "listeners"),
    "pool": _Collection("octavia", "/v2/lbaas", "pools"),
}


class ManualChanges:
    """Stands in for a person with a dashboard. It calls the cloud's APIs as the project's user."""

    def __init__(self, cloud: SimulatedCloud) -> None:
        self._cloud = cloud
        self._user = cloud.keystone.users[USER]

    def perform(self, words: Sequence[str]) -> Json:
        """Carry out one `stoker sandbox` command. The answer has `objects` or an `error`."""
        try:
            match words:
                case ["delete", kind, name]:
                    self._call(kind, "DELETE", self._id(kind, name))
                case ["rename", kind, name, new_name]:
                    self._call(kind, "PUT", self._id(kind, name), {"name": new_name})
                case ["snapshot", volume, name]:
                    fields = {"volume_id": self._id("volume", volume), "name": name, "force": True}
                    self._call("snapshot", "POST", fields=fields)
        except BadInput as error:
            return {"error": str(error)}
        return {"objects": self._objects()}

    def _objects(self) -> list[Json]:
        return [
            {
                "kind": table.removesuffix("s"),
                "name": each.get("name") or "",
                "status": each.get("provisioning_status") or each.get("status") or "",
                "id": str(each.get("id", "")),
            }
            for table, found in sorted(self._cloud.inventory(self._user).items())
            for each in found
        ]

    def _id(self, kind: str, name: str) -> str:
        if kind not in _COLLECTIONS:
            raise BadInput(f"the kind must be one of {', '.join(_COLLECTIONS)}, not {kind!r}")
        candidates = [each for each in self._objects() if each["kind"] == kind]
        ids: list[str] = [each["id"] for each in candidates if name in (each["id"], each["name"])]
        if len(ids) > 1:
            raise BadInput(f"more than one {kind} is called {name!r}: use one of {', '.join(ids)}")
        if not ids:
            hint = suggestion(name, (each["name"] for each in candidates))
            raise BadInput(f"the sandbox has no {kind} {name!r}{hint}")
        return ids[0]

    def _call(
        self, kind: str, method: str, object_id: str = "", fields: Json | None = None
    ) -> None:
        collection = _COLLECTIONS[kind]
        root = collection.root.format(project=self._user.project_id)
        path = f"{root}/{collection.table}/{object_id}".removesuffix("/")
        body = {collection.key: fields} if fields else None
        status, reply = self._cloud.request(self._user, collection.service, method, path, body)
        if status >= 400:
            raise BadInput(
                f"{collection.service.title()} refused with {status}: {json.dumps(reply)}"
            )


def _clouds(url: str) -> Json:
    domains = {"user_domain_name": "Default", "project_domain_name": "Default"}
    auth = {"auth_url": f"{url}/keystone/v3", "password": PASSWORD, **domains}
    return {n: {"auth": auth | {"username": n, "project_name": n}} for n in (USER, ADMIN)}


def _environment(folder: Path) -> dict[str, str]:
    """The user's own, without any setting that leads to a real cloud or a real state."""
    own = {k: v for k, v in os.environ.items() if not k.startswith(("OS_", "STOKER_"))}
    return own | {
        "OS_CLIENT_CONFIG_FILE": str(folder / "clouds.yaml"),
        "OS_CLIENT_SECURE_FILE": str(folder / "clouds.yaml"),  # Or a real secure.yaml is merged in.
        "OS_CLOUD": USER,
        "STOKER_STATE": str(folder / "state.db"),
        "STOKER_SANDBOX": str(folder / "control"),
        "no_proxy": "127.0.0.1," + own.get("no_proxy", own.get("NO_PROXY", "")),
        "PS1": r"(sandbox) \$ ",
    }


async def _answer(
    changes: ManualChanges, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    writer.write(json.dumps(changes.perform(json.loads(await reader.read()))).encode())
    writer.close()


async def _wait_for(command: Sequence[str], environment: dict[str, str]) -> int:
    try:
        process = await asyncio.create_subprocess_exec(*command, env=environment)
    except OSError as error:
        raise BadInput(f"cannot run {command[0]!r}: {error.strerror}") from None
    loop = asyncio.get_running_loop()
    # The terminal sends Ctrl-C to the command too, which still needs the cloud while it stops.
    loop.add_signal_handler(signal.SIGINT, lambda: None)
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, process.send_signal, number)
    code = await process.wait()
    return code if code >= 0 else 128 - code


async def run_in_sandbox(command: Sequence[str]) -> int:
    """Serve a new cloud on a loopback port while the command runs, and return its exit code."""
    cloud = SimulatedCloud(asyncio.get_running_loop(), time.time, random.getrandbits(64))
    cloud.keystone.add_user(USER)
    with TemporaryDirectory(prefix="stoker-") as name:
        folder = Path(name)
        (folder / "clouds.yaml").write_text(json.dumps({"clouds": _clouds(await cloud.serve())}))
        answer = partial(_answer, ManualChanges(cloud))
        try:
            async with await asyncio.start_unix_server(answer, folder / "control"):
                return await _wait_for(command, _environment(folder))
        finally:
            await cloud.close()
