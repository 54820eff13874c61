"""A new project of the lab, in which commands run as processes of their own."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests
import yaml
from click.testing import CliRunner

from stoker.cli import main
from stoker.store.store import Store
from support.processes import Ran
from support.worlds import ROOTS, Survived, World


class LabWorld(World):
    admin_cloud, other_cloud = "lab-admin", "lab-other"

    def __init__(self, folder):
        super().__init__(folder)
        self.variants = set(os.environ.get("LAB_VARIANTS", "").split(","))
        self._control = os.environ["LAB_CONTROL"]
        self._clouds = yaml.safe_load(Path(os.environ["OS_CLIENT_CONFIG_FILE"]).read_text())[
            "clouds"
        ]
        self._keystone = self._clouds["lab-admin-direct"]["auth"]["auth_url"]
        self._tokens = {"admin": self._log_in("admin"), "other": self._log_in("other")}
        self.project = f"test-{uuid.uuid4().hex[:12]}"
        self._create_project()
        self._tokens["user"] = self._log_in(self.project)
        usual = self._clouds["lab-demo"]
        own = {"username": self.project, "project_name": self.project}
        self._clouds[self.project] = usual | {"auth": usual["auth"] | own}
        (folder / "clouds.yaml").write_text(json.dumps({"clouds": self._clouds}))
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith("OS_")}
        self._environment["OS_CLIENT_CONFIG_FILE"] = str(folder / "clouds.yaml")
        self._timers, self._neighbours, self._has_general_fault = [], [], False

    sleep, now = staticmethod(time.sleep), staticmethod(time.time)

    def close(self):
        for timer in self._timers:
            timer.cancel()
        for other in self._neighbours:
            other.close()
        self.heal()

    def _log_in(self, name, project=None):
        domain = {"name": "Default"}
        user = {"user": {"name": name, "domain": domain, "password": "lab"}}
        scope = {"project": {"name": project or name, "domain": domain}}
        return self._issue(
            {"identity": {"methods": ["password"], "password": user}, "scope": scope}
        )

    def _issue(self, auth):
        reply = requests.post(f"{self._keystone}/auth/tokens", json={"auth": auth})
        reply.raise_for_status()
        return reply.headers["X-Subject-Token"], reply.json()["token"]

    def _ask_keystone(self, method, path, by="admin", **options):
        headers = {"X-Auth-Token": self.token(by)}
        reply = requests.request(method, self._keystone + path, headers=headers, **options)
        reply.raise_for_status()
        return reply.json() if reply.content else None

    def _create_project(self):
        named = {"name": self.project, "domain_id": "default"}
        self.project_id = self._ask_keystone("POST", "/projects", json={"project": named})[
            "project"
        ]["id"]
        self._user_id = self._ask_keystone(
            "POST", "/users", json={"user": named | {"password": "lab"}}
        )["user"]["id"]
        self._grant("member", "load-balancer_member")

    @contextmanager
    def in_catalog(self, type_name, url, **region):
        made = self._ask_keystone("POST", "/services", json={"service": {"type": type_name}})
        place = {"service_id": made["service"]["id"], "interface": "public", "url": url} | region
        try:
            self._ask_keystone("POST", "/endpoints", json={"endpoint": place})
            yield
        finally:
            self._ask_keystone("DELETE", f"/services/{place['service_id']}")

    @contextmanager
    def in_another_region(self, type_name, url):
        """Gives a service a second endpoint, in a new region, whose name it yields."""
        (service,) = self._ask_keystone("GET", f"/services?type={type_name}")["services"]
        self._ask_keystone("POST", "/regions", json={"region": {"id": self.project}})
        place = {"service_id": service["id"], "interface": "public", "url": url}
        body = {"endpoint": place | {"region_id": self.project}}
        made = self._ask_keystone("POST", "/endpoints", json=body)["endpoint"]
        try:
            yield self.project
        finally:
            self._ask_keystone("DELETE", f"/endpoints/{made['id']}")
            self._ask_keystone("DELETE", f"/regions/{self.project}")

    def colleague(self, name, role="member"):
        named = {"name": f"{self.project}-{name}", "domain_id": "default", "password": "lab"}
        user_id = self._ask_keystone("POST", "/users", json={"user": named})["user"]["id"]
        self._grant(role, user_id=user_id)
        self._tokens[name] = self._log_in(named["name"], self.project)

    def dismiss(self, name):
        self._ask_keystone("DELETE", f"/users/{self.user_id(name)}")

    def token(self, by="user"):
        return self._tokens[by][0]

    def user_id(self, by="user"):
        return self._tokens[by][1]["user"]["id"]

    def _credential(self, **terms):
        body = {"application_credential": {"name": uuid.uuid4().hex, **terms}}
        path = f"/users/{self._user_id}/application_credentials"
        made = self._ask_keystone("POST", path, "user", json=body)["application_credential"]
        return {key: made[key] for key in ("id", "secret")}

    def use_credential(self, **terms):
        """Commands log in with a new application credential from now on."""
        proof = {f"application_credential_{k}": v for k, v in self._credential(**terms).items()}
        own = self._clouds[self.project]
        own["auth"] = {"auth_url": own["auth"]["auth_url"]} | proof
        own["auth_type"] = "v3applicationcredential"
        (self.folder / "clouds.yaml").write_text(json.dumps({"clouds": self._clouds}))

    def credential_token(self, **terms):
        proof = self._credential(**terms)
        identity = {"methods": ["application_credential"], "application_credential": proof}
        return self._issue({"identity": identity})[0]

    def trust_token(self):
        """As an alarm gets it: another user acts as ours."""
        terms = {"trustor_user_id": self._user_id, "trustee_user_id": self.user_id("other")}
        terms |= {
            "project_id": self.project_id,
            "impersonation": True,
            "roles": [{"name": "member"}],
        }
        trust = self._ask_keystone("POST", "/OS-TRUST/trusts", "user", json={"trust": terms})
        identity = {"methods": ["token"], "token": {"id": self.token("other")}}
        scope = {"OS-TRUST:trust": {"id": trust["trust"]["id"]}}
        return self._issue({"identity": identity, "scope": scope})[0]

    def _grant(self, *names, user_id=None):
        user_id = user_id or self._user_id
        for role in self._ask_keystone("GET", "/roles")["roles"]:
            if role["name"] in names:
                self._ask_keystone(
                    "PUT", f"/projects/{self.project_id}/users/{user_id}/roles/{role['id']}"
                )

    def become_admin(self):
        self._grant("admin")
        self._tokens["user"] = self._log_in(self.project)

    def neighbour(self):
        (folder := self.folder / uuid.uuid4().hex[:8]).mkdir()
        self._neighbours.append(other := LabWorld(folder))
        other.state = self.state
        return other

    def make_namesake(self):
        domain = self._ask_keystone("POST", "/domains", json={"domain": {"name": self.project}})
        named = {"name": self.project, "domain_id": domain["domain"]["id"]}
        self._ask_keystone("POST", "/projects", json={"project": named})

    def delete_project(self):
        self._ask_keystone("DELETE", f"/users/{self._user_id}")
        self._ask_keystone("DELETE", f"/projects/{self.project_id}")

    def _command(self, words):
        return {
            "args": [sys.executable, "-m", "stoker", *words],
            "env": self._environment,
            "stdin": subprocess.DEVNULL,
            "text": True,
        }

    def run(self, words):
        if self.runs_in_process:
            result = CliRunner().invoke(main, words, env=self._environment, catch_exceptions=False)
            return Ran(result.exit_code, result.stdout, result.stderr)
        done = subprocess.run(**self._command(words), capture_output=True)
        return Ran(done.returncode, done.stdout, done.stderr)

    def kill(self, is_time, words):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(**self._command(words), **quiet) as process:
            while process.poll() is None and not is_time():
                time.sleep(0.1)
            process.kill()
        if process.returncode != -signal.SIGKILL:
            raise Survived

    @contextmanager
    def worker(self, *more):
        with subprocess.Popen(**self._command(self.worker_words(*more))) as process:
            try:
                store = Store(str(self.state))
                with store:
                    self.until(lambda: store.locks.has_worker(self.project_id))
                yield
            finally:
                process.terminate()
        assert process.returncode == 0

    def has(self, service):
        return any(each["name"] == service for each in self._tokens["user"][1]["catalog"])

    def localised(self, text):
        """The lab's Glance downloads only from loopback, so an empty list serves as a disk."""
        disk = f"{self._control}/rules?project=none"
        return text.replace("https://images.example.org/disk.raw", disk)

    def endpoint(self, service, by="user"):
        token, about = self._tokens[by]
        endpoints = next(each for each in about["catalog"] if each["name"] == service)["endpoints"]
        url = next(each["url"] for each in endpoints if each["interface"] == "internal")
        return url, {"X-Auth-Token": token, "Accept": "application/json"}

    def send(self, by, service, method, path, body=None):
        url, headers = self.endpoint(service, by)
        project_id = self._tokens[by][1]["project"]["id"]
        root = re.match(r"http://[^/]+", url)[0] + ROOTS[service].format(project_id)
        versions = {"nova": "compute 2.85", "cinder": "volume 3.44"}
        headers["X-OpenStack-Manila-API-Version"] = "2.50"
        if service in versions:
            headers["OpenStack-API-Version"] = versions[service]
        reply = requests.request(method, root + path, json=body, headers=headers)
        if method == "HEAD":
            return reply.status_code, {name.lower(): text for name, text in reply.headers.items()}
        is_json = reply.content and "json" in reply.headers.get("Content-Type", "")
        return reply.status_code, reply.json() if is_json else None

    def _proxy(self, method, path, **options):
        url = f"{self._control}/{path}?project={self.project}"
        return requests.request(method, url, **options).json()

    def fire_alarm(self, key):
        requests.post(f"{self._control}/alarms/{key}", json={"state": "alarm"}).raise_for_status()

    def require(self, variant):
        if variant not in self.variants:
            pytest.skip(f"it needs `lab up {variant}`")

    def upload_image(self, **fields):
        formats = {"disk_format": "raw", "container_format": "bare"}
        image = self.call("images", "POST", body=formats | fields)["id"]
        url, headers = self.endpoint("glance", "user")
        address = re.match(r"http://[^/]+", url)[0] + f"/v2/images/{image}/file"
        headers["Content-Type"] = "application/octet-stream"
        requests.put(address, data=bytes(1024), headers=headers).raise_for_status()
        return image

    def fault(self, action, **rule):
        """With `project=None` it strikes everyone, so such a test has to run alone."""
        rule = {"action": action, "project": self.project, **rule}
        self._has_general_fault |= rule["project"] is None
        self._proxy("POST", "rules", json={k: v for k, v in rule.items() if v is not None})

    def fired(self):
        return [rule["fired"] for rule in self._proxy("GET", "rules")]

    def heal(self, after=0):
        if after:
            self._timers.append(threading.Timer(after, self.heal))
            self._timers[-1].start()
        elif self._has_general_fault:
            requests.delete(f"{self._control}/rules").raise_for_status()
        else:
            self._proxy("DELETE", "rules")

    def log(self):
        return self._proxy("GET", "log")

    def sessions(self, volume):
        found = Path(os.environ["LAB_SESSIONS"]).glob(f"*_{volume}")
        return [path.name.partition("_")[0] for path in found]
