"""A project of the simulated cloud, in which commands run on a virtual clock."""

import asyncio
import copy
import json
import signal
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest import mock

from click.testing import CliRunner

from stoker.cli import main
from stoker.cli.simulated import SimulatedRuntime
from stoker.demo.simulation import Simulation
from stoker.sim.api import RAW
from stoker.sim.faults import Rule
from stoker.store.store import Store
from support.cheap_state import cheap_state
from support.processes import Killed, Process, Ran, processes_on
from support.worlds import ROOTS, Survived, World


class SimWorld(World):
    project, admin_cloud, other_cloud = "demo", "admin", "other"

    def __init__(self, folder, seed=0):
        super().__init__(folder)
        self.simulation = Simulation(seed)
        self.cloud = self.simulation.cloud
        self._users = {
            "user": self.cloud.keystone.add_user("demo"),
            "other": self.cloud.keystone.add_user("other"),
            "admin": self.cloud.admin,
        }
        self.project_id = self._users["user"].project_id
        self.sleep, self.now = self.simulation.sleep, self.simulation.clock.now
        self.later = self.cloud.later
        self._patches, self._processes = ExitStack(), []
        self._patches.enter_context(cheap_state())

    def close(self):
        with self._patches, self.simulation:
            for process in self._processes:
                process.kill()
            self._finish_tasks()

    def _finish_tasks(self):
        """A task that is cancelled may start or wait for others as it cleans up."""
        loop = self.simulation.loop
        while tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.run_until_complete(asyncio.wait(tasks, timeout=1))

    def become_admin(self):
        users = self.cloud.keystone.users
        self._users["user"] = users[self.project] = replace(users[self.project], admin=True)

    def neighbour(self):
        """Another project of the same cloud, with the same state."""
        other = copy.copy(self)
        other.project = f"neighbour{len(self.cloud.keystone.users)}"
        other._users = self._users | {"user": self.cloud.keystone.add_user(other.project)}
        other.project_id = other._users["user"].project_id
        return other

    def make_namesake(self):
        self.cloud.keystone.users["namesake"] = replace(self._users["user"], project_id="f" * 32)

    def colleague(self, name, role="member"):
        """Another user of our project, for `by`."""
        add = self.cloud.keystone.add_colleague
        self._users[name] = add(name, self._users["user"], is_reader=role == "reader")

    def dismiss(self, name):
        self.cloud.keystone.remove_user(name)

    def token(self, by="user"):
        return self.cloud.keystone.issue(self._users[by])

    def user(self, by="user"):
        return self._users[by]

    def user_id(self, by="user"):
        return self._users[by].id

    def credential_token(self, **terms):
        body = {"application_credential": terms}
        path = f"/v3/users/{self.user_id()}/application_credentials"
        made = self.cloud.request(self._users["user"], "keystone", "POST", path, body)[1]
        keystone = self.cloud.keystone
        return keystone.issue(keystone.grants[made["application_credential"]["id"]][0])

    def trust_token(self):
        body = {"trust": {"impersonation": True}}
        made = self.cloud.request(self.user(), "keystone", "POST", "/v3/OS-TRUST/trusts", body)[1]
        return self.cloud.keystone.issue(self.cloud.keystone.grants[made["trust"]["id"]][0])

    def delete_project(self):
        del self.cloud.keystone.users[self.project]

    def run(self, words):
        runtime = SimulatedRuntime(self.simulation)
        result = CliRunner().invoke(main, words, obj=runtime, catch_exceptions=False)
        return Ran(result.exit_code, result.stdout, result.stderr)

    def start(self, words, **hooks):
        """It advances whenever simulated time passes, also while another command runs."""
        if not self._processes:
            self._patches.enter_context(processes_on(self.simulation.loop))
        self._processes.append(Process(self.simulation, words, **hooks))
        return self._processes[-1]

    def kill(self, is_time, words):
        """From the chosen moment the store is dead, and with it every cloud write."""
        commit, dead = Store.commit, []

        def commit_unless_dead(*arguments, **options):
            if dead or is_time():
                dead.append(True)
                raise Killed
            return commit(*arguments, **options)

        with mock.patch.object(Store, "commit", commit_unless_dead):
            try:
                ran = self.run(words)
            except Killed:
                return
        if not dead:
            raise Survived(ran.text)

    def worker(self, *more):
        return self.running(self.worker_words(*more))

    @contextmanager
    def running(self, words):
        """It works whenever the simulation's time passes."""
        loop, tasks = self.simulation.loop, []
        runtime = SimulatedRuntime(self.simulation)
        runtime.run = lambda work: tasks.append(loop.create_task(work))
        CliRunner().invoke(main, words, obj=runtime, catch_exceptions=False)
        self.sleep(1)
        try:
            yield
        finally:
            assert not tasks[0].done(), tasks[0].result()
            signal.raise_signal(signal.SIGTERM)
            loop.run_until_complete(tasks[0])

    def send(self, by, service, method, path, body=None):
        user = self._users[by]
        target = ROOTS[service].format(user.project_id) + path
        status, reply = self.cloud.request(user, service, method, target, body)
        if isinstance(reply, dict) and RAW in reply:
            is_head = method == "HEAD"
            reply = (
                reply["headers"] if is_head else reply[RAW][:1] == "[" and json.loads(reply[RAW])
            )
        return status, reply

    def has(self, service):
        return service not in self.cloud.absent

    def census(self):
        """Like `holds`, from the inside: it has members too, and servers that lists hide."""
        return {
            name: len(found) for name, found in self.cloud.inventory(self._users["user"]).items()
        }

    def require(self, variant):
        """Become a cloud that differs from the usual one, as `lab up VARIANT` does."""
        self.variants.add(variant)
        if variant == "dns":
            self.cloud.neutron.dns_domain = "lab.example."
        elif variant == "dns-default":
            self.cloud.neutron.dns_domain = "openstacklocal."
        elif variant == "zones":
            self.cloud.nova.cross_az_attach = False
            self.cloud.cinder.zones.append("east")
        elif variant == "no-routers":
            self.cloud.neutron.absent |= {"routers", "floatingips"}
        else:
            self.cloud.absent.add(variant.removeprefix("no-"))

    def upload_image(self, **fields):
        image = self.call("images", "POST", body=fields)["id"]
        self.cloud.glance.images[image]["status"] = "active"
        return image

    def fault(self, action, **rule):
        self.cloud.faults.rules.append(Rule(action, **{"project": self.project} | rule))

    def fired(self):
        return [rule.fired for rule in self.cloud.faults.rules]

    def heal(self, after=0):
        if after:
            self.later(after, self.heal)
        else:
            self.cloud.faults.rules.clear()

    def log(self):
        return [vars(each) for each in self.cloud.faults.log if each.project == self.project]

    def sessions(self, volume):
        return [server for server, other in self.cloud.nova.sessions if other == volume]
