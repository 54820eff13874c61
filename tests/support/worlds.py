"""One interface over the simulated cloud and the lab, so that a test can run on both.

A test acts by hand through `api`, which no fault touches, and judges by what the cloud holds.
"""

import re
import subprocess
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryFile

import yaml

from stoker.drivers.registry import DRIVERS
from stoker.sim.cloud import SimulatedCloud
from stoker.sim.loop import VirtualLoop
from support.processes import Ran

TEMPLATES = Path(__file__).parents[2] / "tools" / "workloads"
DIALECTS = {each.service.name.lower(): each.service for each in DRIVERS if hasattr(each, "service")}
ROOTS = {name: dialect.version_path for name, dialect in DIALECTS.items()} | {
    "cinder": "/v3/{}",
    "octavia": "/v2/lbaas",
    "blazar": "/v1",
    "senlin": "/v1",
    "heat": "/v1/{}",
    "swift": "/v1/AUTH_{}",
}
READ_ONLY = ("list", "show", "output", "events", "graph", "validate", "rehearse", "calendar")
READ_ONLY += ("history", "template", "diff", "protect", "unprotect", "watch")
# These are listed only under a parent, or are not a project's own.
_UNCOUNTED = ("members", "rules", "l7policies", "backups", "images", "segments", "qos/policies")
_UNCOUNTED += ("flavors", "os-aggregates", "os-keypairs", "security-group-rules")


def collection_of(table):
    """The path in the API for a table of the simulated cloud."""
    if table in ("server_groups", "keypairs", "aggregates"):
        table = f"os-{table}"
    return "qos/policies" if table == "policies" else table.replace("_", "-")


def _services_by_collection():
    with closing(VirtualLoop()) as loop:
        services = SimulatedCloud(loop, loop.time).services
    return {
        collection_of(table): name
        for name in ROOTS
        for table in (*services[name].holdings(), *getattr(services[name], "tables", ()))
    }


SERVICE_OF = _services_by_collection()
COLLECTIONS = [name for name in _services_by_collection() if name not in _UNCOUNTED]
WRITES_BY_GET = "/qos-specs/[^/]+/(dis)?associate"


class World:
    project: str
    project_id: str
    admin_cloud: str
    other_cloud: str
    runs_in_process = (
        False  # On the lab, this saves each command the second that it takes to start.
    )

    def __init__(self, folder):
        self.folder = folder
        self.state = folder / "state.db"
        self.variants = set()

    # Stoker

    def stack(self, command, *arguments, cloud=None, state=None):
        return self.run(self.words(command, arguments, cloud, state))

    def start(self, words):
        """Run a command in the background. It has `is_running`, `wait`, `kill`, `send_signal`."""
        return _Subprocess(self._command(words))

    def cluster(self, command, *arguments, **options):
        return self.run(self.words(command, arguments, sort="cluster", **options))

    def purge_words(self, *more):
        return [
            "purge",
            "--state",
            str(self.state),
            "--os-cloud",
            self.project,
            "--timeout",
            "8m",
            *more,
        ]

    def purge(self, *more, code=0):
        return self.run(self.purge_words(*more)).expect(code)

    def worker_words(self, *more):
        return ["worker", "--state", str(self.state), "--os-cloud", self.project, *more]

    def words(self, command, arguments, cloud=None, state=None, sort="stack"):
        words = [sort, *command.split(), "--state", str(state or self.state)]
        if command not in READ_ONLY:
            words += ["--os-cloud", cloud or self.project, "--timeout", "8m"]
        return [*words, *map(str, arguments)]

    def template(self, resources, name="template.yaml", **sections):
        path = self.folder / name
        body = {"heat_template_version": "2018-08-31", "resources": resources, **sections}
        path.write_text(self.localised(yaml.dump(body, Dumper=yaml.CSafeDumper)))
        return path

    def localised(self, text):
        return text

    def apply_arguments(self, template, *more, name="web", **parameters):
        path = self.template(template) if isinstance(template, dict) else TEMPLATES / template
        pairs = [word for k, v in parameters.items() for word in ("--parameter", f"{k}={v}")]
        return [name, "-t", path, *pairs, *more]

    def apply(self, template, *more, code=0, **parameters):
        return self.stack("apply", *self.apply_arguments(template, *more, **parameters)).expect(
            code
        )

    def plan(self, template, *more, **parameters):
        """The changes, by path."""
        ran = self.stack("plan", *self.apply_arguments(template, "--json", *more, **parameters))
        return {change["path"]: change for change in ran.json()["changes"]}

    def assert_settled(self, template, *more, **parameters):
        """There is no drift, nothing is planned, and another apply writes nothing."""
        start = len(self.log())
        self.stack("check", "web").expect(0)
        assert self.plan(template, *more, **parameters) == {}
        self.apply(template, *more, **parameters)
        assert self.writes(start) == []

    def drift(self, name="web"):
        return self.stack("check", name, "--json").json(4)["drift"]

    def delete(self, *more, code=0, name="web"):
        return self.stack("delete", name, "--yes", *more).expect(code)

    def show(self, name="web"):
        return self.stack("show", name, "--json", "--show-secrets").json()

    def ids(self, name="web"):
        return {resource["path"]: resource["id"] for resource in self.show(name)["resources"]}

    def kill_at(self, method, path, command, *arguments):
        """Kill a command without warning, once the cloud has been sent such a request."""
        start = len(self.log())

        def is_time():
            return any(
                re.fullmatch(method, each["method"]) and re.search(path, each["path"])
                for each in self.log()[start:]
            )

        self.kill(is_time, self.words(command, arguments))

    # The cloud

    def api(self, service, method, path, body=None, *, by="user", ok=True):
        status, reply = self.send(by, service, method, path, body)
        assert status < 400 or not ok, (method, path, status, reply)
        return reply if ok else status

    def call(self, collection, method, tail="", body=None, **options):
        return self.api(SERVICE_OF[collection], method, f"/{collection}{tail}", body, **options)

    def get(self, collection, object_id, by="user"):
        status, reply = self.send(by, SERVICE_OF[collection], "GET", f"/{collection}/{object_id}")
        assert status in (200, 404), reply
        return next(iter(reply.values())) if status == 200 else None

    def make(self, collection, by="user", **fields):
        reply = self.call(collection, "POST", body={_singular(collection): fields}, by=by)
        made = reply[_singular(collection)]["id"]
        self.settle(collection, made, by)
        return made

    def change(self, collection, object_id, **fields):
        self.call(collection, "PUT", f"/{object_id}", {_singular(collection): fields})

    def destroy(self, collection, object_id, query="", by="user"):
        self.call(collection, "DELETE", f"/{object_id}{query}", by=by)
        self.until(lambda: not self.get(collection, object_id, by))

    def act(self, collection, object_id, action, details=None, by="user"):
        self.call(collection, "POST", f"/{object_id}/action", {action: details}, by=by)

    def set_metadata(self, collection, object_id, **metadata):
        self.call(collection, "POST", f"/{object_id}/metadata", {"metadata": metadata})

    def settle(self, collection, object_id, by="user"):
        def is_settled():
            found = self.get(collection, object_id, by)
            balancers = [self.get("loadbalancers", b["id"]) for b in found.get("loadbalancers", [])]
            statuses = {
                each.get("provisioning_status") or each.get("status")
                for each in [found, *balancers]
            }
            return not statuses & {"BUILD", "creating", "PENDING_CREATE", "PENDING_UPDATE"}

        self.until(is_settled)

    def as_vip(self, port):
        """The lab's Octavia does not read a port's address, so it is told."""
        (address,) = self.get("ports", port)["fixed_ips"]
        own = {"vip_subnet_id": address["subnet_id"], "vip_address": address["ip_address"]}
        return own | {"vip_port_id": port}

    def boot(self, by="user", **network):
        return self.make(
            "servers",
            by,
            name="strangers",
            flavorRef=self.flavor_id("m1.tiny"),
            imageRef=self.api("glance", "GET", "/images?name=cirros")["images"][0]["id"],
            networks=[network],
        )

    def attach(self, server, volume, **more):
        body = {"volumeAttachment": {"volumeId": volume, **more}}
        self.call("servers", "POST", f"/{server}/os-volume_attachments", body)
        self.until(lambda: self.get("volumes", volume)["status"] == "in-use")

    def attached_to(self, volume):
        return [each["server_id"] for each in self.get("volumes", volume)["attachments"]]

    def all(self, collection):
        key = _plural(collection)
        detail = "/detail" if SERVICE_OF[collection] == "cinder" or key == "servers" else ""
        return [
            found
            for found in self.call(collection, "GET", detail)[key]
            if found.get("project_id", self.project_id) == self.project_id
            and found.get("name") != "default"
        ]

    def offers(self, collection):
        if collection in ("routers", "floatingips"):
            return "no-routers" not in self.variants
        return f"no-{SERVICE_OF.get(collection)}" not in self.variants

    def holds(self):
        """How many of each sort of object the project has, leaving out the zeros."""
        counts = {name: len(self.all(name)) for name in COLLECTIONS if self.offers(name)}
        counts["keypairs"] = len(self.all("os-keypairs"))
        return {name: count for name, count in counts.items() if count}

    def census(self):
        members = sum(len(self.members(pool["id"])) for pool in self.all("pools"))
        return self.holds() | ({"members": members} if members else {})

    def flavor_id(self, name):
        flavors = self.api("nova", "GET", "/flavors")["flavors"]
        return next(each["id"] for each in flavors if each["name"] == name)

    def flavor_of(self, server):
        flavor = self.get("servers", server)["flavor"]
        flavors = {
            each["id"]: each["name"] for each in self.api("nova", "GET", "/flavors")["flavors"]
        }
        return flavor.get("original_name") or flavors[flavor["id"]]

    def members(self, pool):
        return self.api("octavia", "GET", f"/pools/{pool}/members")["members"]

    def until(self, condition):
        for _ in range(360):
            if condition():
                return
            self.sleep(0.5)
        raise AssertionError("the cloud never got there")

    def writes(self, since=0):
        return [
            (each["method"], each["path"])
            for each in self.log()[since:]
            if each["method"] not in ("GET", "HEAD") or re.search(WRITES_BY_GET, each["path"])
            if ">" not in each["service"]
        ]


def _plural(collection):
    return collection.rpartition("/")[2].removeprefix("os-").replace("-", "_")


def _singular(collection):
    return re.sub("ie$", "y", _plural(collection)[:-1])


class _Subprocess:
    """What `World.start` gives on the lab. It is used like a `Process`."""

    def __init__(self, command):
        self._files = [TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
        self._process = subprocess.Popen(**command, stdout=self._files[0], stderr=self._files[1])
        self.kill, self.send_signal = self._process.kill, self._process.send_signal

    @property
    def is_running(self):
        return self._process.poll() is None

    def wait(self):
        code, texts = self._process.wait(), []
        for file in self._files:
            with file:
                file.seek(0)
                texts.append(file.read())
        return Ran(code, *texts)


class Survived(AssertionError):
    """The command ended before the moment at which it was to be killed."""
