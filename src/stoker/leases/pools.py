"""Creates aggregates and moves hosts between them, for leases and for a repair of Blazar."""

from collections.abc import Collection
from functools import partial

from stoker.base.values import Json
from stoker.engine.controller.controller import Controller
from stoker.engine.controller.tasks import Task
from stoker.engine.model.plan import single_plan
from stoker.services.blazar.host_pools import FREE_POOL, HostPool, Placement

MOVE_TIME_LIMIT = 20.0
POOL_TIME_LIMIT = 60.0  # An unanswered create is searched for during half of this.
FREE = {"name": FREE_POOL}


class PoolController(Controller):
    """A controller with one task for each aggregate and each host, so that none delays another."""

    longest_pause = 15.0

    def make_pool(self, scope: str, fields: Json) -> Task:
        plan = partial(single_plan, scope, HostPool.name, fields)
        return self.tasks.execute(scope, fields, plan, time_limit=POOL_TIME_LIMIT)

    def pool_id(self, scope: str) -> str:
        entry = self.ledger.current(scope, HostPool.name)
        return entry.cloud_id if entry else ""

    def move(self, host: str, pool: str, leave: Collection[str], *, must_be_empty: bool) -> Task:
        """If `pool` is empty, the host also leaves the free pool."""
        scope = f"hosts/{host}"
        fields = {"host": host, "pool": pool, "free": self.pool_id(FREE_POOL)}
        plan = partial(
            single_plan,
            scope,
            Placement.name,
            fields | {"leave": sorted(leave), "must_be_empty": must_be_empty},
        )
        return self.tasks.execute(scope, fields, plan, time_limit=MOVE_TIME_LIMIT)
