"""Scaling at set times."""

from datetime import datetime
from zoneinfo import ZoneInfo

from stoker.clusters import sizing
from stoker.clusters.model import Cluster, Say


def follow(cluster: Cluster, now: float, say: Say) -> None:
    """Take the size of the latest time that has come since the size was last chosen."""
    if not (policy := cluster.policy("schedule")):
        return
    from croniter import croniter

    present = datetime.fromtimestamp(now, ZoneInfo(policy["timezone"]))
    came = [(croniter(e["at"], present).get_prev(float), e["size"]) for e in policy["sizes"]]
    at, wanted = max(came)
    if at > cluster.sized_at:
        cluster.sized_at, size = at, sizing.within_bounds(cluster, wanted)
        if size != cluster.size:
            say(None, f"its schedule takes it from {cluster.size} to {size} nodes")
            cluster.size = size
