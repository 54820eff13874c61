"""The simulated cloud in real time, for tests that start the real program."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time

from stoker.sim.cloud import SimulatedCloud
from stoker.sim.faults import Rule
from stoker.sim.keystone import PASSWORD
from support.parts import network
from support.processes import Ran
from support.worlds import World


def finish(process):
    out, err = process.communicate()
    return Ran(process.returncode, out, err)


class ServedWorld(World):
    """The simulated cloud on a loopback port."""

    project = "demo"

    def __init__(self, folder):
        super().__init__(folder)
        self.loop = asyncio.new_event_loop()
        self.cloud = SimulatedCloud(self.loop, time.time)
        self.user = self.cloud.keystone.add_user("demo")
        url = self.loop.run_until_complete(self.cloud.serve())
        self.thread = threading.Thread(target=self.loop.run_forever)
        self.thread.start()
        self.auth = {
            "auth_url": f"{url}/keystone/v3",
            "username": "demo",
            "password": PASSWORD,
            "project_name": "demo",
            "user_domain_name": "Default",
            "project_domain_name": "Default",
        }
        self.configure()
        self.environment = os.environ | {"OS_CLIENT_CONFIG_FILE": str(folder / "clouds.yaml")}
        self.processes = []

    sleep = staticmethod(lambda seconds: time.sleep(seconds / 5))

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()
        asyncio.run_coroutine_threadsafe(self.cloud.close(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    def configure(self, auth=None, **settings):
        cloud = {"auth": self.auth | (auth or {}), **settings}
        (self.folder / "clouds.yaml").write_text(json.dumps({"clouds": {"demo": cloud}}))

    def start(self, words, **streams):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", "stoker", *words]
        # A shell that runs the tests in the background leaves SIGINT ignored.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.processes.append(
            subprocess.Popen(command, env=self.environment, text=True, **pipes | streams)
        )
        signal.signal(signal.SIGINT, previous)
        return self.processes[-1]

    def run(self, words):
        return finish(self.start(words))

    def census(self):
        async def count():
            return {name: len(found) for name, found in self.cloud.inventory(self.user).items()}

        return asyncio.run_coroutine_threadsafe(count(), self.loop).result()

    def start_stalled_apply(self):
        """An apply that has made its network, and cannot get on with its subnet."""
        rule = Rule("reject", method="POST", path="/subnets$", status=429)
        self.cloud.faults.rules.append(rule)
        process = self.start(self.words("apply", self.apply_arguments(network())))
        self.until(lambda: rule.fired)
        return process
