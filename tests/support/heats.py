"""Heat's stacks: real ones on the lab, and in the simulation records of what Stoker has made."""

import json
import re
from pathlib import Path

import yaml

from stoker.store.store import Store
from support.lab_world import LabWorld
from support.worlds import TEMPLATES


def heat_of(world):
    return (RealHeat if isinstance(world, LabWorld) else FakedHeat)(world)


class Heat:
    def __init__(self, world):
        self.world = world
        self.timeout = 60  # In minutes. Heat waits that long for a resource that hangs.
        self.tags = []

    def api(self, method, path, body=None, **options):
        return self.world.api("heat", method, path, body, **options)

    def stacks(self):
        own = self.world.project_id  # An admin is shown those of all projects.
        return {
            each["stack_name"]: each
            for each in self.api("GET", "/stacks")["stacks"]
            if each.get("project", own) == own
        }

    def address(self, name):
        return f"/stacks/{name}/{self.stacks()[name]['id']}"

    def status(self, name="web"):
        self.world.until(
            lambda: "PROGRESS" not in self.stacks().get(name, {}).get("stack_status", "")
        )
        return self.stacks().get(name, {}).get("stack_status")

    def delete(self, name="web"):
        self.api("DELETE", self.address(name))
        self.world.sleep(3)
        return self.status(name)

    def ids(self, name="web"):
        listed = self.api("GET", f"{self.address(name)}/resources")["resources"]
        return {each["resource_name"]: each["physical_resource_id"] for each in listed}

    def create(self, template, name="web", **parameters):
        """As Heat's client sends it, with an address in place of each file's name."""
        path = self.world.template(template) if isinstance(template, dict) else TEMPLATES / template
        node = TEMPLATES / "web-node.yaml"
        written = yaml.safe_load(Path(path).read_text().replace(node.name, node.as_uri()))
        written["heat_template_version"] = str(written["heat_template_version"])
        self._create(name, path, written, {node.as_uri(): node.read_text()}, parameters)
        assert self.status(name) == "CREATE_COMPLETE"
        return self.ids(name)


class RealHeat(Heat):
    def _create(self, name, path, written, files, parameters):
        body = {"stack_name": name, "template": written, "files": files, "parameters": parameters}
        tags = ",".join(self.tags) or None
        self.api("POST", "/stacks", body | {"timeout_mins": self.timeout, "tags": tags})


class FakedHeat(Heat):
    def _create(self, name, path, written, files, parameters):
        world, heat, state = self.world, self.world.cloud.heat, self.world.folder / "heat.db"
        arguments = world.apply_arguments(path, "--skip-signals", name=name, **parameters)
        world.stack("apply", *arguments, state=state).expect(0)
        with Store(str(state)) as store:
            stored = store.entries(store.owners("stack", name)[-1].id)
        entries, helpers = [e for e in stored if e.label], [e for e in stored if not e.label]
        world.stack("forget", name, state=state).expect(0)
        for each in world.all("ports"):
            if own := re.fullmatch(rf"{name}-.*?(\w+)-\w{{8}}(-port-\d)", each["name"]):
                world.change("ports", each["id"], name=own[1] + own[2])
        world.sleep(2)
        hidden = {k for k, each in written.get("parameters", {}).items() if each.get("hidden")}
        shown = {k: "******" if k in hidden else v for k, v in parameters.items()}
        user = world.cloud.keystone.users[world.project]
        about = {"files": files, "environment": {"parameters": shown}, "tags": self.tags or None}
        stacks = {"": heat.add(user, name, written, **about)}
        for entry in sorted(entries, key=lambda entry: entry.path.count("/")):
            home, _, own = entry.path.rpartition("/")
            object_id = entry.fields.get("volume_id") or entry.cloud_id or entry.id
            if entry.kind == "group":
                inner = TEMPLATES / "web-node.yaml" if entry.label.endswith(".yaml") else None
                template = yaml.safe_load(inner.read_text()) if inner else {"resources": {}}
                template = json.loads(json.dumps(template, default=str))
                stacks[entry.path] = heat.add(
                    user, f"{name}-{own}-x", template, parent=stacks[home]["id"]
                )
                object_id = stacks[entry.path]["id"]
            stacks[home]["template"]["resources"].setdefault(own, {"type": entry.label})
            # What follows a server's port is followed by the server.
            through = {entry.id, *(e.id for e in helpers if entry.id in e.after)}
            after = [e.path.rpartition("/") for e in entries if through & set(e.after)]
            users = [step for above, _, step in after if above == home]
            more = {"required_by": users, "attributes": entry.seen}
            if "server_id" in entry.fields:
                more["properties"] = {"instance_uuid": entry.fields["server_id"]}
            heat.hold(
                stacks[home],
                own,
                entry.label,
                entry.seen.get("id") if entry.kind == "external" else object_id,
                **more,
            )
