"""What the site and a repair share: they move hosts between pools, each on its own."""

from collections.abc import Collection
from functools import partial

from stoker.base.values import Json
from stoker.engine.controller.controller import Controller
from stoker.engine.controller.tasks import Task
from stoker.engine.model.plan import single_plan
from stoker.services.blazar.host_pools import FREE_POOL, HostPool, Placement

MOVE_PATIENCE = 20.0
POOL_PATIENCE = 60.0  # An unanswered create is searched for during half of this.
FREE = {"name": FREE_POOL}


class Mover(Controller):
    longest_pause = 15.0

    def make_pool(self, scope: str, fields: Json) -> Task:
        plan = partial(single_plan, scope, HostPool.name, fields)
        return self.tasks.execute(scope, fields, plan, time_limit=POOL_PATIENCE)

    def pool_id(self, scope: str) -> str:
        entry = self.ledger.current(scope, HostPool.name)
        return entry.cloud_id if entry else ""

    def move(self, host: str, pool: str, leave: Collection[str], *, must_be_empty: bool) -> Task:
        """With no pool to be in, it leaves the free one too."""
        scope = f"hosts/{host}"
        fields = {"host": host, "pool": pool, "free": self.pool_id(FREE_POOL)}
        plan = partial(
            single_plan,
            scope,
            Placement.name,
            fields | {"leave": sorted(leave), "must_be_empty": must_be_empty},
        )
        return self.tasks.execute(scope, fields, plan, time_limit=MOVE_PATIENCE)
