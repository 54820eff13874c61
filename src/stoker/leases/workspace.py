"""What the reconcilers of hosts and leases work with during one step."""

from collections.abc import Callable
from dataclasses import replace

from stoker.base.values import Json
from stoker.cloud.errors import CloudError
from stoker.engine.controller.controller import StepSummary
from stoker.engine.controller.tasks import Task
from stoker.engine.run.context import Context
from stoker.leases.inventory import HostInventory
from stoker.leases.pools import PoolController
from stoker.services.blazar.host_pools import HostPool, LeasedServer
from stoker.store.book import Book
from stoker.store.records import Owner, Phase

READ_EVERY = 5.0
SCHEDULING = 60.0  # How long the end waits for a server that was let in, and has no host yet.
READ_SOON = 2.0  # After an inventory that failed, or while something is awaited.


class Workspace(PoolController):
    """The bookings, the latest inventory of Nova, and the tasks that bring Nova in line with them.

    It knows nothing of the reconcilers. They note here what the next inventory has to cover.
    """

    def __init__(self, context: Context, owner: Owner) -> None:
        super().__init__(context, owner)
        self.book = Book(context.store)
        self.now = self.started_at = self.clock.now()
        self.inventory = HostInventory(0, {}, {})
        self.read_error: CloudError | None = None
        self.read_at = 0.0  # When the last inventory was started, whether or not it worked.
        self.is_fresh = False  # This is the first step that uses this inventory.
        self.scopes_in_use: set[str] = set()
        self.watched_hosts: set[str] = set()
        self.watched_projects: set[str] = set()
        self.watched_lessees: set[str] = set()  # The projects whose servers are all to be listed.
        self.reached: dict[str, object] = {}  # By scope, the last goal that a task has reached.
        # By id, hosts that would not move: until when they cannot be booked, and why.
        self.resting: dict[int, tuple[float, str]] = {}
        self._is_outdated = False
        self._used_at = 0.0

    def begin_step(self) -> None:
        self.now, self._is_outdated = self.clock.now(), False
        self.scopes_in_use, self.watched_hosts, self.watched_projects = set(), set(), set()
        self.watched_lessees = set()
        self.is_fresh, self._used_at = (
            self._used_at != self.inventory.taken_at,
            self.inventory.taken_at,
        )

    def read_if_due(self) -> None:
        inventory = self.inventory
        is_lacking = self.watched_hosts - inventory.servers.keys() or (
            self.watched_projects - inventory.scheduling.keys()
        )
        is_lacking = is_lacking or self.watched_lessees - inventory.of_lessees.keys()
        pause = READ_SOON if self.summary.waits or self.read_error else READ_EVERY
        is_urgent = (self._is_outdated or is_lacking) and not self.read_error
        if not self.is_busy_with("inventory") and (is_urgent or self.now >= self.read_at + pause):
            self.read_at = self.now
            watched = (self.watched_hosts, self.watched_projects, self.watched_lessees)
            self.spawn("inventory", self._read_inventory(*map(sorted, watched)))

    async def _read_inventory(self, *watched: list[str]) -> None:
        try:
            self.inventory, self.read_error = (
                await HostInventory.take(self.context.cloud, *watched),
                None,
            )
        except CloudError as error:
            if str(error) != str(self.read_error):
                self.say("", "WARNING", f"no host moves while Nova cannot be read: {error}")
            self.read_error = error

    def has_seen(self, moment: float) -> bool:
        """Whether the inventory began after that moment. If not, another is taken."""
        self._is_outdated |= self.inventory.taken_at < moment
        return self.inventory.taken_at >= moment

    def is_sure_of(self, scope: str) -> bool:
        """Whether the inventory began after the last task in that scope ended."""
        task = self.tasks.get(scope)
        return not self.tasks.is_under_way(scope) and self.has_seen(task.ended_at if task else 0)

    def ensure(self, scope: str, is_right: bool, execute: Callable[[], Task]) -> Task:
        """Run a task until an inventory shows its effect, whatever the task reports."""
        self.scopes_in_use.add(scope)
        if not self.is_sure_of(scope):
            task = self.tasks.get(scope)
            return task if task and not task.is_done else Task(None)
        if is_right:
            self.tasks.forget(scope)
            return Task(None, is_done=True)
        self.tasks.redo(scope)
        return execute()

    def ensure_pool(self, scope: str, fields: Json) -> Task:
        entry, is_right = self.ledger.current(scope, HostPool.name), False
        if entry and entry.proven and (seen := self.inventory.aggregates.get(entry.cloud_id)):
            item = self.ledger.item(entry)
            is_right = not self.ledger.driver(entry).changes(replace(item, seen=seen), fields)
        return self.ensure(scope, is_right, lambda: self.make_pool(scope, fields))

    def leftovers(self, scope: str, summary: StepSummary) -> bool:
        """Count what is being cleared under a scope, and say whether anything is left there."""
        left = [entry for entry in self.ledger.under(scope) if entry.phase is not Phase.TOMBSTONE]
        for entry in (each for each in left if each.path not in self.scopes_in_use):
            task = self.tasks.get(entry.path)
            summary.count(f"its {entry.kind}", task if task and not task.is_done else Task(None))
        return bool(left)

    def delete_server(self, scope: str, server: Json, why: str, summary: StepSummary) -> bool:
        """It is true in the step that starts on it."""
        about = f"server {server['id']} ({server['name']})"
        self.scopes_in_use.add(scope)
        if self.ledger.under(scope):
            summary.count(about, self.tasks.clear(scope))
            return False
        summary.waits.append(about)
        if is_time := self.is_sure_of(scope):
            self.tasks.forget(scope)
            self.ledger.claim(scope, LeasedServer.name, "", server, why)
            self.tasks.clear(scope)
        return is_time

    def say(self, scope: str, status: str, reason: str) -> None:
        self.ledger.announce(scope, status, reason)
