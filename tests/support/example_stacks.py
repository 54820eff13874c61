"""Runs the templates that `support.examples` makes."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from stoker.drivers.base import Driver
from stoker.drivers.registry import TYPES
from support.examples import DRIVER_OF, SUBJECT, planned, without_subject
from support.snapshots import take_snapshot


class Refusal(AssertionError):
    """An apply did not end with exit code 0."""


class ExampleStack:
    """The stack `web`, with all the attributes of the resource under test as its output."""

    def __init__(self, world, is_admin=False):
        self.world, world.runs_in_process = world, True
        self.ids = {}  # By path, as of the last apply.
        self._outputs = {}
        self._known_ids = set()
        self.is_admin = is_admin
        if is_admin:
            world.become_admin()

    def arguments(self, resources, *more):
        outputs = {}
        if SUBJECT in resources:
            resource_type = TYPES[resources[SUBJECT]["type"]]
            driver = DRIVER_OF.get(resource_type.kind, Driver)
            # These are different each time, whatever the template says.
            random = {
                *driver.secret,
                "console_urls",
                "os_collect_config",
                "serial",
                "HeadContainer",
                "host",
            }
            random |= (
                {"private_key", "public_key"} if resource_type.kind == "secret order" else set()
            )
            names = () if resource_type.needs_signals else resource_type.attributes.keys() - random
            outputs = {name: {"value": {"get_attr": [SUBJECT, name]}} for name in names}
        signals = ["--skip-signals"] if planned(resources).stack.signal_users else []
        path = self.world.template(resources, outputs=outputs)
        return ["web", "-t", path, "--json", *signals, *more]

    def plan(self, resources):
        return self.world.stack("plan", *self.arguments(resources)).json()["changes"]

    def require_services(self, resources):
        kinds = {TYPES[each["type"]].kind for each in resources.values() if each["type"] in TYPES}
        for kind in kinds & DRIVER_OF.keys():
            service = getattr(DRIVER_OF[kind], "service", None)
            if service and not self.world.has(service.name.lower()):
                pytest.skip(f"it needs `lab up {service.name.lower()}`")
        self._known_ids |= {(kind, "") for kind in kinds}

    def apply(self, resources):
        """A tenant tries first, so that only what needs an admin is done as one."""
        self.require_services(resources)
        ran = self.world.stack("apply", *self.arguments(resources, "--yes"))
        if ran.code and not self.is_admin and re.search(r"\b403\b|(?i:policy|admin)", ran.text):
            self.is_admin = True
            self.world.become_admin()
            return self.apply(resources)
        if ran.code:
            raise Refusal(f"exit code {ran.code}: {ran.err.strip()[-700:]}")
        shown = ran.json()
        self._outputs = shown["outputs"]
        self.ids = {each["path"]: each["id"] for each in shown["resources"]}
        self._known_ids |= {
            (TYPES[each["type"]].kind, each["id"])
            for each in shown["resources"]
            if each["type"] in TYPES
        }
        return self.snapshot(resources)

    def snapshot(self, resources=()):
        return take_snapshot(self.world, resources, self._outputs, self._known_ids)

    def assert_settled(self, resources):
        """The same template again writes nothing, and nothing counts as drift."""
        start = len(self.world.log())
        self.world.stack("check", "web").expect(0)
        self.world.stack("apply", *self.arguments(resources)).expect(0)
        assert self.world.writes(start) == [], "the same template again wrote"

    def delete(self):
        self.world.delete()
        self.assert_nothing_is_left()

    def assert_nothing_is_left(self):
        left = self.snapshot()
        assert (left.contents(), left.counts) == ([], {})

    def remove_by_hand(self, resources):
        """A copy of the state does it, so that the real one does not know."""
        copy = self.world.folder / "copy.db"
        with (
            closing(sqlite3.connect(self.world.state)) as old,
            closing(sqlite3.connect(copy)) as new,
        ):
            old.backup(new)
        if (key := Path(f"{self.world.state}.key")).exists():
            shutil.copy(key, f"{copy}.key")
        arguments = self.arguments(without_subject(resources), "--yes")
        self.world.stack("apply", *arguments, state=copy).expect(0)
