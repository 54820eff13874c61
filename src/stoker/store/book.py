"""Hosts, leases and bookings. The fields of these rows, and their enum values, are stored."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from stoker.base.values import Json
from stoker.store.schema import allotments, bookings, hosts, leases
from stoker.store.store import Store

LONGEST_NOTICE = 3600.0
HOSTS, ADDRESSES = "physical:host", "virtual:floatingip"


class HostStatus(StrEnum):
    ENROLLING = "ENROLLING"
    FREE = "FREE"
    LEASED = "LEASED"
    RETURNING = "RETURNING"
    STUCK = "STUCK"
    DOWN = "DOWN"
    WITHDRAWING = "WITHDRAWING"


class LeaseStatus(StrEnum):
    """In Blazar's words."""

    PENDING = "PENDING"
    STARTING = "STARTING"
    ACTIVE = "ACTIVE"
    ERROR = "ERROR"
    TERMINATING = "TERMINATING"
    TERMINATED = "TERMINATED"
    DELETING = "DELETING"
    DELETED = "DELETED"


@dataclass(kw_only=True, eq=False)
class Subject:
    """A host or a lease: what users make requests about, and the controller reports on."""

    name: str
    created_at: float
    updated_at: float  # When the last request about it was made.
    origin: str = ""  # Who asked for it, so that they know it again after a crash.
    is_going: bool = False
    status: str
    reason: str = ""
    blockers: list[Json] = field(default_factory=list)
    outcome: str = ""  # The name of the last request's verdict, or empty while it is in progress.

    @property
    def scope(self) -> str:
        """The path of its entries and events."""
        raise NotImplementedError


@dataclass(kw_only=True, eq=False)
class Host(Subject):
    """Its name is that of its compute service. Its `reason` is why it is not reservable."""

    id: int = 0  # Blazar's clients want digits.
    facts: Json  # What Nova said of it at its enrolment.
    properties: dict[str, str] = field(default_factory=dict)
    # From Placement: its `resources` beyond processors, memory and disk, and its `traits`.
    offers: Json = field(default_factory=dict)
    cleaning: float = 0.0  # Seconds between two leases.
    status: HostStatus = HostStatus.ENROLLING

    @property
    def is_reservable(self) -> bool:
        return not (self.reason or self.is_going or self.status == HostStatus.ENROLLING)

    @property
    def traits(self) -> Json:
        return self.properties | self.facts

    @property
    def scope(self) -> str:
        return f"hosts/{self.name}"


@dataclass
class Reservation:
    """Of whole hosts, slots for servers or floating IPs. For the last two, `min` is `max`."""

    min: int
    max: int
    where: list[Any] = field(default_factory=list)
    snapshots: bool = False
    id: str = ""
    given: Json = field(default_factory=dict)  # The filters as Blazar's clients wrote them.
    type: str = HOSTS
    size: dict[str, int] = field(default_factory=dict)  # Of a slot, by Placement's classes.
    flavor: str = ""  # The one that gave the size.
    specs: dict[str, str] = field(default_factory=dict)  # That flavor's extra specs.
    affinity: bool | None = None  # Whether all slots are on one host, or each on another.
    network: str = ""
    addresses: list[str] = field(default_factory=list)  # Those that it must have.

    @property
    def is_of_slots(self) -> bool:
        return self.type not in (HOSTS, ADDRESSES)


@dataclass(kw_only=True, eq=False)
class Lease(Subject):
    id: str
    project_id: str
    project_name: str
    start: float
    end: float
    reservations: list[Reservation]
    notice: float | None = None  # How long before the end its snapshots are made.
    status: LeaseStatus = LeaseStatus.PENDING
    is_degraded: bool = False
    ended_at: float | None = None  # When the last of it was given back.
    deleted_at: float | None = None
    user_id: str = ""
    warned_of: float | None = None  # The end that its project has been warned of.

    @property
    def of_hosts(self) -> list[Reservation]:
        return [each for each in self.reservations if each.type == HOSTS]

    @property
    def before_end(self) -> float:
        usual = min(LONGEST_NOTICE, (self.end - self.start) / 4)
        return max(self.start, self.end - (usual if self.notice is None else self.notice))

    @property
    def scope(self) -> str:
        return f"leases/{self.id}"


class BookingStage(StrEnum):
    BOOKED = "booked"
    HELD = "held"  # The host was seen in the reservation's aggregate, and may have its servers.
    RETURNED = "returned"


@dataclass(eq=False)
class Booking:
    host_id: int
    lease_id: str
    reservation_id: str
    start: float
    end: float
    stage: str = BookingStage.BOOKED
    is_replaced: bool = False  # Its host has failed, and another stands in for it.
    id: int = 0


@dataclass(eq=False)
class Allotment:
    """So many slots on one host, which other leases may share, or else one floating IP."""

    lease_id: str
    reservation_id: str
    start: float
    end: float
    host_id: int | None = None
    count: int = 1
    size: dict[str, int] = field(default_factory=dict)
    address: str = ""
    id: int = 0


Row = Host | Lease | Booking | Allotment
_TABLES = {Host: hosts, Lease: leases, Booking: bookings, Allotment: allotments}


def _lease(row: Any) -> Lease:
    reservations = [Reservation(**each) for each in row["reservations"]]
    return Lease(**{**row, "reservations": reservations, "status": LeaseStatus(row["status"])})


class Book:
    """Whoever changes a row reads it in the same `store.write()`."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def hosts(self, name: str | None = None) -> list[Host]:
        query = sa.select(hosts).order_by(hosts.c.id)
        query = query if name is None else query.where(hosts.c.name == name)
        return [
            Host(**{**row, "status": HostStatus(row["status"])}) for row in self.store.read(query)
        ]

    def _leases(self, *conditions: sa.ColumnElement[bool]) -> list[Lease]:
        query = sa.select(leases).where(*conditions).order_by(leases.c.start, leases.c.created_at)
        return [_lease(row) for row in self.store.read(query)]

    def leases(self, name: str | None = None) -> list[Lease]:
        """In order of their starts. With a name, it also finds the deleted ones."""
        if name is None:
            return self._leases(leases.c.deleted_at.is_(None))
        return self._leases(leases.c.name == name)

    def find_lease(self, lease_id: str) -> Lease | None:
        """By its id alone, because any project may give a lease any name."""
        return next(iter(self._leases(leases.c.id == lease_id)), None)

    def lease(self, lease_id: str) -> Lease:
        """For an id that the state has given. A lease's row stays after it is deleted."""
        (found,) = self._leases(leases.c.id == lease_id)
        return found

    def under_way(self, by: float) -> list[Lease]:
        """Those that have started by then, and have not given everything back."""
        return self._leases(leases.c.ended_at.is_(None), leases.c.start <= by)

    def _bookings(self, *conditions: sa.ColumnElement[bool]) -> list[Booking]:
        query = sa.select(bookings).where(*conditions).order_by(bookings.c.start, bookings.c.id)
        return [Booking(**row) for row in self.store.read(query)]

    def bookings_of(self, lease: Lease) -> list[Booking]:
        return self._bookings(bookings.c.lease_id == lease.id)

    def bookings_on(self, *some: Host) -> list[Booking]:
        """Those that are to come, or not yet given back."""
        on_them = bookings.c.host_id.in_([host.id for host in some])
        return self._bookings(on_them, bookings.c.stage != BookingStage.RETURNED)

    def bookings_between(self, start: float, end: float) -> list[Booking]:
        return self._bookings(bookings.c.end > start, bookings.c.start < end)

    def occupancy(
        self, start: float, end: float, but_for: str, *, with_slots: bool = True
    ) -> Sequence[Any]:
        """Host, start and end of other leases' bookings. These are many, so they stay tuples."""
        queries = (
            sa.select(table.c.host_id, table.c.start, table.c.end).where(
                table.c.end > start,
                table.c.start < end,
                table.c.lease_id != but_for,
                table.c.host_id.is_not(None),
            )
            for table in (bookings, allotments)[: 1 + with_slots]
        )
        return self.store.rows(sa.union_all(*queries))

    def _allotments(self, *conditions: sa.ColumnElement[bool]) -> list[Allotment]:
        query = sa.select(allotments).where(*conditions).order_by(allotments.c.id)
        return [Allotment(**row) for row in self.store.read(query)]

    def allotments_of(self, lease: Lease) -> list[Allotment]:
        return self._allotments(allotments.c.lease_id == lease.id)

    def allotments_between(self, start: float, end: float) -> list[Allotment]:
        return self._allotments(allotments.c.end > start, allotments.c.start < end)

    def overlapping(self, start: float, end: float, project_id: str | None = None) -> list[Lease]:
        own = [] if project_id is None else [leases.c.project_id == project_id]
        return self._leases(leases.c.end > start, leases.c.start < end, *own)

    def add(self, *records: Row) -> None:
        """All of one sort. Those without an id get one in the store."""
        rows = [{k: v for k, v in asdict(each).items() if k != "id" or v} for each in records]
        with self.store.write() as connection:
            if rows:
                connection.execute(sa.insert(_TABLES[type(records[0])]), rows)

    def save(self, record: Row) -> None:
        table = _TABLES[type(record)]
        with self.store.write() as connection:
            connection.execute(sa.update(table).where(table.c.id == record.id), asdict(record))

    def remove(self, record: Row) -> None:
        table = _TABLES[type(record)]
        with self.store.write() as connection:
            connection.execute(sa.delete(table).where(table.c.id == record.id))
