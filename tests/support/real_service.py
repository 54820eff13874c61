"""The real `stoker serve`, with its child processes, on the simulated cloud in real time."""

import json
from contextlib import suppress
from pathlib import Path

import requests

from support.services import Answer, Service, free_port


def children_of(pid):
    found = []
    with suppress(OSError):
        for file in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, file.read_text().split())
    return found


def family(pid):
    return [pid, *(each for child in children_of(pid) for each in family(child))]


class RealService(Service):
    """`by` is `user`, who is the service's own, or any other name."""

    def __init__(self, world, *more, **config):
        self.world, self._port, self._client = world, free_port(), requests
        self.url, self.log = f"http://127.0.0.1:{self._port}", world.folder / "serve.log"
        (file := world.folder / "stoker.yaml").write_text(json.dumps(config))
        self._words = ["serve", "--os-cloud", "demo", "--state", str(world.state), *more]
        self._words += ["--bind", f"127.0.0.1:{self._port}", "--config", str(file)]
        self._start()

    def _start(self):
        with self.log.open("a") as log:
            self.process = self.world.start(self._words, stderr=log)
        self.world.until(self._is_up)

    def restart(self):
        self.process.kill()
        self.process.wait()
        self._start()

    def workers(self):
        return [each for child in children_of(self.process.pid) for each in children_of(child)]

    @staticmethod
    def is_alive(pid):
        with suppress(OSError):
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"

    def keep_connection(self):
        self._client = requests.Session()
        assert self._is_up()

    def _user(self, by):
        keystone, name = self.world.cloud.keystone, "demo" if by == "user" else by
        return keystone.users.get(name) or keystone.add_user(name)

    def send(self, method, url, body=None, *, by="user", token=None, headers=None, **options):
        token = token or (by and self.world.cloud.keystone.issue(self._user(by)))
        url = self.url + url if url.startswith("/") else url
        headers = {"X-Auth-Token": token} | (headers or {})
        reply = self._client.request(method, url, json=body, headers=headers, **options)
        return Answer(reply.status_code, reply.headers, reply.text)

    def heat(self, method, path, body=None, status=200, by="user", **options):
        root = f"/orchestration/v1/{self._user(by).project_id}" * path.startswith("/")
        return self.send(method, root + path, body, by=by, **options).expect(status)
