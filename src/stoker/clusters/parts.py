"""Finds what is wrong with a cluster's objects other than its servers. It changes nothing."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from stoker.base.values import Json
from stoker.cloud.errors import CloudError
from stoker.drivers.base import Item, Reading, State
from stoker.drivers.obstacle import openstack
from stoker.drivers.records import Record
from stoker.engine.model.decision import is_irreplaceable
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.outcome import Blocker
from stoker.engine.run.context import Context
from stoker.services.nova.server import Server
from stoker.store.records import Entry, Phase

_ADDRESSES = {"floating ip": "floating_ip_address", "load balancer": "vip_address"}


@dataclass(frozen=True)
class Fault:
    entry: Entry
    reason: str
    is_gone: bool = False
    blocker: Blocker | None = None  # A repair would take something from a stranger.


@dataclass
class Audit:
    """One read of a cluster's ports, volumes, floating IPs, pool members and the like."""

    at: float
    faults: list[Fault] = field(default_factory=list)
    unread: dict[Entry, str] = field(default_factory=dict)  # With the error. These count as sound.


def _settled(entries: Iterable[Entry]) -> Iterator[Entry]:
    return (e for e in entries if e.phase is Phase.LIVE and e.proven and not e.retired)


async def audit(context: Context, ledger: Ledger) -> Audit:
    """It costs about one request for each kind of object, however many nodes there are."""
    found, drivers = Audit(ledger.clock.now()), context.drivers()
    by_kind: dict[str, dict[Entry, Item]] = defaultdict(dict)
    for entry in _settled(ledger.entries.values()):
        if entry.kind != Server.name and not isinstance(drivers[entry.kind], Record):
            by_kind[entry.kind][entry] = ledger.item(entry)

    async def read(kind: str, items: list[Item]) -> Sequence[Reading]:
        try:
            return await drivers[kind].read(items)
        except CloudError as error:
            return [error] * len(items)

    readings = await asyncio.gather(*(read(k, list(v.values())) for k, v in by_kind.items()))
    for items, of_kind in zip(by_kind.values(), readings, strict=True):
        for entry, reading in zip(items, of_kind, strict=True):
            if isinstance(reading, CloudError):
                found.unread[entry] = f"{entry.kind} {entry.cloud_id} cannot be read: {reading}"
            elif fault := _fault(ledger, entry, reading):
                found.faults.append(replace(fault, reason=f"{_name(entry)} {fault.reason}"))
    return found


def _name(entry: Entry) -> str:
    return f"{entry.kind} {entry.seen.get(_ADDRESSES.get(entry.kind, ''), entry.cloud_id)}"


def _fault(ledger: Ledger, entry: Entry, seen: Json | None) -> Fault | None:
    driver = ledger.driver(entry)
    if seen is None:
        reason = "is gone"
        if is_irreplaceable(entry, driver):
            reason += " with its data, and the new one starts empty"
        elif entry.kind in _ADDRESSES:
            reason += ", and the new one may get another address"
        return Fault(entry, reason, is_gone=True)
    if (condition := driver.condition(seen)).state in (State.BROKEN, State.STUCK):
        return Fault(entry, f"is broken: {condition.reason}")
    if condition.state is not State.READY:
        return None
    if entry.kind == "floating ip" and entry.fields.get("port_id") not in (None, seen["port_id"]):
        if not seen["port_id"] or ledger.with_id("port", seen["port_id"]):
            return Fault(entry, "is not associated with its port")
        relation = f"is associated with port {seen['port_id']}, which is not the cluster's"
        command = openstack("floating ip unset --port", seen["id"])
        return Fault(
            entry, relation, blocker=Blocker(entry.kind, seen["id"], "", relation, command)
        )
    for server in _settled(e for e in ledger.users(entry) if e.kind == Server.name):
        if not _is_attached(entry.kind, seen, server.cloud_id):
            return Fault(entry, "is not attached to its server")
    return None


def _is_attached(kind: str, seen: Json, server_id: str) -> bool:
    if kind == "port":
        return bool(seen["device_id"] == server_id)
    if kind == "volume":  # That of a shelved server is only reserved.
        users = [each["server_id"] for each in seen["attachments"]]
        return server_id in users or seen["status"] == "reserved"
    return True
