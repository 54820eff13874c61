"""For sites that stay on Blazar: returns the hosts that it has stranded to the free pool."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from stoker.base.errors import StokerError
from stoker.base.status import Status
from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import CloudError
from stoker.engine.controller.tasks import Task
from stoker.engine.model.outcome import Verdict
from stoker.engine.owners import Owners
from stoker.engine.run.context import Context
from stoker.engine.run.runner import Result
from stoker.leases.inventory import HostInventory
from stoker.leases.pools import FREE, PoolController
from stoker.services.blazar.dialect import BLAZAR
from stoker.services.blazar.host_pools import FREE_POOL, STOKERS, ZONE_PREFIX, HostPool
from stoker.store.book import Book
from stoker.store.records import Event, Owner

REPAIRS = Owners("repair")
MOVING = 30.0  # Blazar's own moves take seconds. One that is older than this has died.


@dataclass(frozen=True)
class Stranding:
    """An aggregate that has outlived its reservation or, with no id, hosts that are in none."""

    aggregate_id: str
    name: str
    hosts: list[str]
    reason: str


@dataclass
class RepairSpec:
    stranded: list[Stranding]


@dataclass
class HostDiagnosis:
    stranded: list[Stranding] = field(default_factory=list)
    ending: list[str] = field(default_factory=list)  # Blazar may still be at work on these.


def _moment(written: str) -> float:
    return datetime.fromisoformat(written).replace(tzinfo=UTC).timestamp()


async def _read_blazar(cloud: Cloud) -> tuple[list[Json], list[Json], list[Json]]:
    """Raise unless every lease is visible, as one that is not would be taken to be over."""
    try:
        # Only an admin may list its hosts, and an admin is shown the leases of every project.
        hosts = await cloud.collect(BLAZAR, "/os-hosts", "hosts", {})
        allocations = await cloud.collect(BLAZAR, "/os-hosts/allocations", "allocations", {})
        leases = await cloud.collect(BLAZAR, "/leases", "leases", {})
    except CloudError as error:
        raise StokerError(
            f"nothing was changed, as Blazar's leases cannot be read: {error}"
        ) from error
    known = {lease["id"] for lease in leases}
    for reservation in (each for host in allocations for each in host["reservations"]):
        if reservation["lease_id"] not in known:
            raise StokerError(
                f"nothing was changed: Blazar's list of leases lacks {reservation['lease_id']}, "
                "which has hosts, so it does not show every project's"
            )
    return hosts, allocations, leases


def _why_over(lease: Json, now: float) -> tuple[str, bool]:
    """Why Blazar is done with a lease, if it is, and whether it may still be at work on it."""
    ending: Json = next((e for e in lease["events"] if e["event_type"] == "end_lease"), {})
    about = f"lease {lease['name']} ({lease['id']})"
    if lease["status"] == "TERMINATED" or ending.get("status") in ("DONE", "ERROR"):
        return f"{about} has ended, and is {lease['status']}", False
    if ending.get("status") == "IN_PROGRESS" or lease["status"] in ("TERMINATING", "DELETING"):
        touched = [each.get("updated_at") for each in (lease, ending)]
        is_fresh = any(now < _moment(at) + MOVING for at in touched if at)
        return f"{about} is stuck in {lease['status']}", is_fresh
    return "", False


async def diagnose(context: Context, waiting: Callable[[HostDiagnosis], None]) -> HostDiagnosis:
    """Find what is stranded, after waiting for any lease that Blazar is still ending."""
    diagnosis, until = await _examine(context), context.cloud.clock.now() + MOVING
    if diagnosis.ending:
        waiting(diagnosis)
    while diagnosis.ending and context.cloud.clock.now() < until:
        await asyncio.sleep(5)
        diagnosis = await _examine(context)
    return diagnosis


async def _examine(context: Context) -> HostDiagnosis:
    """Nova is read first: Blazar records a reservation before it makes the aggregate."""
    cloud, diagnosis = context.cloud, HostDiagnosis()
    try:
        inventory = await HostInventory.take(cloud)
    except CloudError as error:
        raise StokerError(
            f"nothing was changed, as the aggregates cannot be read: {error}"
        ) from error
    hosts, allocations, leases = await _read_blazar(cloud)
    endings = {lease["id"]: _why_over(lease, cloud.clock.now()) for lease in leases}
    of_reservation = {
        each["id"]: endings[lease["id"]] for lease in leases for each in lease["reservations"]
    }
    for pool in inventory.aggregates.values():
        if pool["availability_zone"] != ZONE_PREFIX + pool["name"] or STOKERS in pool["metadata"]:
            continue
        why, is_fresh = of_reservation.get(pool["name"], ("Blazar no longer knows it", False))
        if is_fresh:
            diagnosis.ending.append(pool["name"])
        elif why:
            diagnosis.stranded.append(
                Stranding(pool["id"], pool["name"], sorted(pool["hosts"]), why)
            )
    in_use = {
        str(host["resource_id"])
        for host in allocations
        for each in host["reservations"]
        if _moment(each["start_date"]) < cloud.clock.now() + MOVING
        and (not endings[each["lease_id"]][0] or endings[each["lease_id"]][1])
    }
    is_moving = any(is_fresh for _, is_fresh in endings.values())
    ours = {host.name for host in Book(context.store).hosts()}
    astray = [
        name
        for host in hosts
        if (name := host["service_name"]) in inventory.services.keys() - ours
        and not (is_moving or str(host["id"]) in in_use or _is_pooled(inventory, name))
    ]
    if astray:
        why = "Blazar has left them in no pool, open to all"
        diagnosis.stranded.append(Stranding("", "", sorted(astray), why))
    return diagnosis


def _is_pooled(inventory: HostInventory, host: str) -> bool:
    names = (each["name"] for each in inventory.aggregates_of(host))
    return bool(inventory.zoning(host)) or any(
        name in (FREE_POOL, "preemptibles") for name in names
    )


class _Repair(PoolController):
    def __init__(self, context: Context, owner: Owner) -> None:
        super().__init__(context, owner)
        self._claimed: set[str] = set()
        self._told: set[str] = set()

    def store_step(self) -> None:
        self.owner.status_reason = self.summary.reason
        self.ledger.flush()

    def step(self) -> None:
        if not self.summary.count("the free pool", self.make_pool(FREE_POOL, FREE)):
            return
        for stranding in self.owner.spec.details_as(RepairSpec).stranded:
            left = [host for host in stranding.hosts if not self._return(host, stranding)]
            if stranding.aggregate_id and not left:
                self._delete(stranding)

    def _return(self, host: str, stranding: Stranding) -> bool:
        """Only an empty host is returned, as Blazar deletes all servers in the free pool."""
        leave = filter(None, [stranding.aggregate_id])
        task = self.move(host, self.pool_id(FREE_POOL), list(leave), must_be_empty=True)
        return self._count(host, task, "it is back in the free pool")

    def _delete(self, stranding: Stranding) -> None:
        scope, about = f"aggregates/{stranding.name}", f"aggregate {stranding.name}"
        if scope not in self._claimed:
            self._claimed.add(scope)
            found = {"id": stranding.aggregate_id, "name": stranding.name}
            self.ledger.claim(scope, HostPool.name, "", found, stranding.reason, found)
        self._count(about, self.tasks.clear(scope), "it is deleted")

    def _count(self, name: str, task: Task, news: str) -> bool:
        if self.summary.count(name, task) and name not in self._told:
            self._told.add(name)
            self.ledger.announce(name, "REPAIRED", news)
        return task.is_done


async def repair(context: Context, stranded: Sequence[Stranding]) -> Result:
    """The state keeps nothing of a repair, as the next one reads what is left from the cloud."""
    store, clock = context.store, context.cloud.clock
    for earlier in REPAIRS.living(store):
        REPAIRS.drop(store, clock, earlier, "a later repair has taken over")
    owner = REPAIRS.new(context, "blazar")
    owner.spec.details, owner.status = RepairSpec(list(stranded)), Status("REPAIRING")
    store.submit(owner, Event(owner.id, clock.now(), "", owner.status, "", owner.id))
    result = await _Repair.control(context, owner)
    if result.verdict is not Verdict.SUPERSEDED:
        REPAIRS.drop(store, clock, replace(owner), result.verdict.name)
    return result
