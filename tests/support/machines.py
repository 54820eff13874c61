"""Real workers that share a state in PostgreSQL, and the simulated cloud in real time."""

import asyncio
import math
import os
import time
from collections import Counter
from contextlib import suppress

import sqlalchemy as sa

from stoker.cli.session import Runtime
from stoker.engine.run.context import Context
from stoker.hot.bundle import Bundle
from stoker.operations import stacks as operations
from stoker.sim.faults import Rule
from stoker.stacks.proposal import STACKS, StackRequest
from stoker.stacks.spec import Settings
from stoker.store.schema import holds, owners
from stoker.store.store import Store
from support.parts import attr, port, ref, resource, server, server_with_volume
from support.real_service import family
from support.served import ServedWorld

STACK = server_with_volume() | {
    "secret": resource("OS::Heat::RandomString"),
    "port": port(depends_on="subnet"),
    "server": server(networks=[{"port": ref("port")}], user_data=attr("secret", "value")),
}
EACH_HAS = ("networks", "subnets", "ports", "servers", "volumes", "attachments")
PATIENCE = 240


class Machines(ServedWorld):
    def __init__(self, folder, url):
        super().__init__(folder)
        self.state, self.store = url, Store(url)

    def close(self):
        self.store.__exit__()
        super().close()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, (self.statuses(), self.census(), self.logs())
            time.sleep(0.1)

    def start_workers(self, count, *more):
        for number in range(count):
            with (self.folder / f"worker-{number}.log").open("w") as log:
                self.start(self.worker_words(*more), stderr=log)
        listeners = sa.text(
            "SELECT 1 FROM pg_stat_activity "
            "WHERE datname = current_database() AND query LIKE 'LISTEN%'"
        )
        self.until(lambda: len(self.store.rows(listeners)) == count)
        return self.processes[-count:]

    def logs(self):
        return "".join(file.read_text() for file in sorted(self.folder.glob("worker-*.log")))

    def _as_the_service(self, work):
        async def connected():
            async with await Runtime().connect(self.project) as cloud:
                await work(Context(self.store, cloud, math.inf))

        asyncio.run(connected())

    def wish_for(self, count):
        template = self.template(STACK)

        async def request(context, number):
            request = StackRequest(f"web-{number}", Bundle.read(template, [], {}))
            prepared = STACKS.new(context, request.name), request, Settings()
            await operations.submit_apply(context, lambda: asyncio.sleep(0, prepared))

        self._as_the_service(lambda c: asyncio.gather(*(request(c, n) for n in range(count))))

    def wish_all_gone(self):
        async def request(context):
            for owner in self.store.living("stack"):
                operations.submit_delete(context, owner)

        self._as_the_service(request)

    def hold_back_volumes(self):
        """No stack can finish until the rules are cleared, however slow this machine is."""
        self.cloud.faults.rules.append(Rule("reject", method="POST", path="/volumes$", status=429))

    def accepted(self, path):
        log = self.cloud.faults.log
        return sum(e.method == "POST" and e.path.endswith(path) and not e.fault for e in log)

    def statuses(self):
        return Counter(status for (status,) in self.store.rows(sa.select(owners.c.status)))

    def await_all(self, action):
        self.until(lambda: f"{action}_IN_PROGRESS" not in self.statuses())
        assert set(self.statuses()) == {f"{action}_COMPLETE"}, self.logs()

    def holders(self):
        """By stack, the daemon that has begun on it."""
        query = sa.select(holds.c.name, holds.c.token).join(owners, owners.c.id == holds.c.name)
        rows = self.store.rows(query.where(owners.c.epoch > 0))
        daemons = {pid: each.pid for each in self.processes for pid in family(each.pid)}
        return {name: daemons.get(int(token.split()[-2])) for name, token in rows}

    def signal_all(self, daemon, number):
        for pid in family(daemon.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def epochs(self):
        return dict(self.store.rows(sa.select(owners.c.id, owners.c.epoch)))

    def assert_built_once(self, count):
        """A create that lands after it was given up is a duplicate until the next sweep."""
        self.until(lambda: self.census() == dict.fromkeys(EACH_HAS, count))
        held = {each["id"] for all_ in self.cloud.inventory(self.user).values() for each in all_}
        for owner in self.store.living("stack"):
            recorded = {
                each.path: each.cloud_id
                for each in self.store.entries(owner.id)
                if each.phase == "live"
            }
            assert {recorded[path] for path in STACK.keys() - {"secret", "attachment"}} <= held

    def assert_all_can_go(self, workers):
        self.wish_all_gone()
        self.await_all("DELETE")
        assert self.census() == {}
        for worker in workers:
            worker.terminate()
        assert [worker.wait(PATIENCE) for worker in workers] == [0] * len(workers)
        assert self.census() == {}
        assert "Traceback" not in self.logs() and "  unexpected " not in self.logs()
