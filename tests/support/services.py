"""`stoker serve` as the operator runs it, on either cloud, and requests to it."""

import json
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import aiohttp
import requests
import yaml

from support.sim_world import SimWorld

HOT = {"heat_template_version": "2018-08-31"}


@dataclass
class Answer:
    status: int
    headers: dict
    text: str

    @property
    def body(self):
        return json.loads(self.text or "null")

    def expect(self, status):
        assert self.status == status, self.text
        return self.body


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Service:
    def __init__(self, world, *more, **config):
        self.world, self._stack = world, ExitStack()
        if config:
            (file := world.folder / "stoker.yaml").write_text(yaml.safe_dump(config))
            more += ("--config", str(file))
        self._words = ["serve", "--state", str(world.state), "--os-cloud", world.admin_cloud, *more]
        self._port, self.log = free_port(), world.folder / "serve.log"
        self.is_simulated = isinstance(world, SimWorld)
        self.url = "http://stoker.test" if self.is_simulated else f"http://127.0.0.1:{self._port}"
        self._tokens = {}

    def __enter__(self):
        self._stack.enter_context(self._in_loop() if self.is_simulated else self._as_process())
        return self

    def __exit__(self, *error):
        self._stack.__exit__(*error)

    @property
    def _socket(self):
        return str(self.world.simulation.folder / "stoker")

    @property
    def simulated_words(self):
        return [*self._words, "--bind", self._socket, "--public-url", self.url]

    def _in_loop(self):
        return self.world.running(self.simulated_words)

    @contextmanager
    def _as_process(self):
        command = self.world._command([*self._words, "--bind", f"127.0.0.1:{self._port}"])
        with self.log.open("a") as log, subprocess.Popen(**command, stderr=log) as process:
            try:
                self.world.until(lambda: process.poll() is not None or self._is_up())
                yield
            finally:
                process.terminate()
        assert process.returncode == 0 and "Traceback" not in self.log.read_text(), self.log

    def _is_up(self):
        try:
            return self.send("GET", "/healthz", by=None).status == 200
        except requests.ConnectionError:
            return False

    def send(self, method, url, body=None, *, by="user", token=None, headers=None):
        """It follows no redirect. Bytes are sent as they are."""
        url = self.url + url if url.startswith("/") else url
        if by and not token:
            token = self._tokens[by] = self._tokens.get(by) or self.world.token(by)
        options = {
            "data": body if isinstance(body, bytes | None) else json.dumps(body).encode(),
            "headers": ({"X-Auth-Token": token} if token else {}) | (headers or {}),
            "allow_redirects": False,
        }
        if not self.is_simulated:
            reply = requests.request(method, url, **options)
            return Answer(reply.status_code, reply.headers, reply.text)

        async def exchange():
            async with (
                aiohttp.ClientSession(connector=aiohttp.UnixConnector(self._socket)) as session,
                session.request(method, url, **options) as reply,
            ):
                return Answer(reply.status, reply.headers, await reply.text())

        return self.world.simulation.loop.run_until_complete(exchange())

    # Heat

    def heat(self, method, path, body=None, status=200, **options):
        root = f"/orchestration/v1/{self.world.project_id}" * path.startswith("/")
        return self.send(method, root + path, body, **options).expect(status)

    def create(self, template, name="web", by="user", token=None, **more):
        """It gives the stack's URL. A template may be given by its resources alone."""
        body = {"stack_name": name, "template": as_template(template), **more}
        made = self.heat("POST", "/stacks", body, 201, by=by, token=token)
        return made["stack"]["links"][0]["href"]

    def stack(self, url, **options):
        return self.heat("GET", url, **options)["stack"]

    def wait(self, url, status="CREATE_COMPLETE", **options):
        self.world.until(lambda: "IN_PROGRESS" not in self.stack(url, **options)["stack_status"])
        stack = self.stack(url, **options)
        assert stack["stack_status"] == status, stack["stack_status_reason"]
        return stack

    def resources(self, url, query=""):
        found = self.heat("GET", f"{url}/resources{query}")["resources"]
        return {each["resource_name"]: each for each in found}

    def outputs(self, url, **options):
        return {o["output_key"]: o["output_value"] for o in self.stack(url, **options)["outputs"]}

    def delete(self, url, **options):
        self.heat("DELETE", url, status=204, **options)
        self.wait(url, "DELETE_COMPLETE", **options)

    # Senlin

    def senlin(self, method, path, body=None, status=200, **options):
        found = self.send(method, f"/clustering/v1{path}", body, **options).expect(status)
        return next(iter(found.values())) if found and status < 400 else found

    def order(self, method, path, body=None, ending="SUCCEEDED", **options):
        """It waits for the action."""
        url = f"/clustering/v1{path}" if path.startswith("/") else path
        answer = self.send(method, url, body, **options)
        found = answer.expect(202)

        def action():
            return self.send("GET", answer.headers["Location"]).expect(200)["action"]

        self.world.until(lambda: action()["status"] != "RUNNING")
        assert action()["status"] == ending, action()["status_reason"]
        return found and next(iter(found.values()))

    def spec(self, sort, type_name, name=None, **properties):
        spec = {"type": type_name, "version": 1.0, "properties": properties}
        path = "/profiles" if sort == "profile" else "/policies"
        return self.senlin("POST", path, {sort: {"name": name or sort, "spec": spec}}, 201)["id"]

    # Blazar

    def blazar(self, method, path, body=None, status=200, **options):
        found = self.send(method, f"/reservation/v1{path}", body, **options).expect(status)
        return next(iter(found.values())) if found and status < 400 else found


def as_template(given):
    if isinstance(given, dict):
        return given if "heat_template_version" in given else HOT | {"resources": given}
    return json.loads(json.dumps(yaml.safe_load(given.read_text()), default=str))
