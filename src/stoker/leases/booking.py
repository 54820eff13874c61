"""Finds hosts for a lease. It reads the bookings, and changes nothing."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from stoker.base.errors import BadInput, Conflict, suggestion
from stoker.base.times import shown, shown_span
from stoker.services.blazar import filters
from stoker.store.book import Book, Host, HostStatus, Lease, Reservation

# By a host's id, the index of the reservation that gets the host.
Shares = dict[int, int]


class NoRoom(Conflict):
    def __init__(self, message: str, earliest: float | None = None) -> None:
        super().__init__(message)
        self.earliest = earliest


def counted(count: int, noun: str = "host") -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def check_keys(reservations: Sequence[Reservation], hosts: Sequence[Host]) -> None:
    """Refuse a key that no host has. It would match no host, or under `not` every host."""
    known = {key for host in hosts for key in (*host.facts, *host.properties)}
    for reservation in reservations if hosts else ():
        for _, key, _ in filters.tests(reservation.where):
            if key not in known:
                hint = suggestion(key, known) or f": they have {', '.join(sorted(known))}"
                raise BadInput(f"no host has a property {key!r}{hint}")


def share_out(
    reservations: Sequence[Reservation], candidates: Sequence[Sequence[int]], fixed: Shares
) -> Shares | None:
    """Give each reservation its minimum first, and then more. None if a minimum cannot be met."""
    shares = dict(fixed)
    untried = [iter(each) for each in candidates]

    def grow(index: int, asked: set[int]) -> bool:
        asked.add(index)
        host = next((each for each in untried[index] if each not in shares), None)
        if host is None:  # Another reservation may be able to make do with a different one.
            theirs = (each for each in candidates[index] if each not in fixed)
            host = next(
                (h for h in theirs if shares[h] not in asked and grow(shares[h], asked)), None
            )
        if host is not None:
            shares[host] = index
        return host is not None

    held = Counter(fixed.values())
    for index, reservation in enumerate(reservations):
        if not all(grow(index, set()) for _ in range(reservation.min - held[index])):
            return None
    for index, reservation in enumerate(reservations):
        all(grow(index, set()) for _ in range(reservation.max - max(reservation.min, held[index])))
    return shares


class Search:
    """Finds hosts that are free from `start` to the lease's end, with their cleaning times."""

    def __init__(self, book: Book, hosts: Sequence[Host], lease: Lease, start: float) -> None:
        self._book = book
        self._lease = lease
        self._start = start
        self._hosts = {host.id: host for host in hosts}
        self._margin = max((host.cleaning for host in hosts), default=0)
        # By a host's id, the first start of another booking that is in the way.
        self.taken: dict[int, float] = {}
        for host_id, since, until in self._occupancy(lease.end + self._margin):
            cleaning = self._hosts[host_id].cleaning
            if since < lease.end + cleaning and start < until + cleaning:
                self.taken[host_id] = min(since, self.taken.get(host_id, since))

    def _occupancy(self, until: float) -> Sequence[tuple[int, float, float]]:
        return self._book.occupancy(self._start - self._margin, until, self._lease.id)

    def matching(self, reservation: Reservation) -> list[Host]:
        where = reservation.where
        return [h for h in self._hosts.values() if not where or filters.matches(where, h.traits)]

    def free(self, matching: Sequence[Host], preferred: Collection[int] = ()) -> list[int]:
        """The ids of the free hosts. Those that are leased now come last, as they may be late."""
        found = [h for h in matching if h.is_reservable and h.id not in self.taken]
        found.sort(key=lambda host: (host.id not in preferred, host.status != HostStatus.FREE))
        return [host.id for host in found]

    def choose(
        self, fixed: Shares, preferred: Collection[int], excluded: Collection[int]
    ) -> Shares:
        """Choose hosts. `fixed` are those that a running lease has already, and keeps."""
        reservations = self._lease.of_hosts
        matching = [self.matching(each) for each in reservations]
        free = [[h for h in self.free(each, preferred) if h not in excluded] for each in matching]
        if (shares := share_out(reservations, free, fixed)) is None:
            raise self._refusal(matching, free, fixed)
        return shares

    def _refusal(self, matching: list[list[Host]], free: list[list[int]], fixed: Shares) -> NoRoom:
        lease, held = self._lease, Counter(fixed.values())
        if not self._hosts:
            return NoRoom("no host is enrolled: an operator does that with `stoker host add`")
        lines = [f"there is no room from {shown(self._start)} to {shown(lease.end)}"]
        for index, (reservation, hosts) in enumerate(zip(lease.of_hosts, matching, strict=True)):
            others = [host for host in hosts if host.id not in fixed]
            unfit = [host for host in others if not host.is_reservable]
            booked = sum(host.is_reservable and host.id in self.taken for host in others)
            where = f" with {filters.in_words(reservation.where)}" * bool(reservation.where)
            parts = [f"{held[index]} leased to it already"] * bool(held[index])
            parts += [f"{len(set(free[index]) - fixed.keys())} free"]
            parts += [f"{booked} booked"] * bool(booked)
            parts += [f"{host.name} is {host.status}" for host in unfit[:3]]
            parts += [f"{len(unfit) - 3} more not reservable"] * (len(unfit) > 3)
            lines.append(
                f"it needs {counted(reservation.min)}{where}, and of {len(hosts)} such: "
                + ", ".join(parts)
            )
        if fixed:
            return NoRoom("\n".join(lines))
        usable = [[host.id for host in hosts if host.is_reservable] for hosts in matching]
        earliest, length = self._earliest(usable), shown_span(lease.end - self._start)
        lines.append(
            "with the hosts as they are, it would fit at no time"
            if earliest is None
            else f"the earliest start at which {length} would fit is {shown(earliest)}"
        )
        return NoRoom("\n".join(lines), earliest)

    def _earliest(self, usable: list[list[int]]) -> float | None:
        reservations = self._lease.of_hosts
        if share_out(reservations, usable, {}) is None:
            return None
        rooms = self._rooms({host for hosts in usable for host in hosts})
        everyone = _Room.joined(rooms.values())
        # Counting is cheap, and rules out most times.
        needs = [(everyone, sum(each.min for each in reservations))]
        for hosts, each in zip(usable, reservations, strict=True):
            if len(hosts) < len(rooms):
                needs.append((_Room.joined(rooms[host] for host in hosts), each.min))
        at: float = math.ceil(self._start)
        while at < math.inf:
            if (later := max(room.not_before(at, count) for room, count in needs)) == at:
                then = [[host for host in hosts if rooms[host].count(at)] for hosts in usable]
                if share_out(reservations, then, {}) is not None:
                    return at
                later = everyone.not_before(at, everyone.count(at) + 1)
            at = later
        return None

    def _rooms(self, hosts: Collection[int]) -> dict[int, "_Room"]:
        length, first = self._lease.end - self._start, math.ceil(self._start)
        # Starts and ends are sorted separately, which is faster than pairs and gives the same gaps,
        # also where the slots of several leases overlap.
        starts, ends = defaultdict(list), defaultdict(list)
        for host_id, since, until in self._occupancy(math.inf):
            starts[host_id].append(since)
            ends[host_id].append(until)
        rooms = {}
        for host_id in hosts:
            cleaning, opens, room = self._hosts[host_id].cleaning, first, _Room([], [])
            for since, until in zip(sorted(starts[host_id]), sorted(ends[host_id]), strict=True):
                if opens <= (closes := since - cleaning - length):
                    room.opens.append(opens)
                    room.closes.append(closes)
                if until + cleaning > opens:
                    opens = math.ceil(until + cleaning)
            room.opens.append(opens)
            rooms[host_id] = room
        return rooms


@dataclass
class _Room:
    """The sorted times at which a lease could first, and last, start in each gap of some hosts."""

    opens: list[int]
    closes: list[float]

    @classmethod
    def joined(cls, rooms: Iterable[Self]) -> Self:
        whole = cls([], [])
        for room in rooms:
            whole.opens += room.opens
            whole.closes += room.closes
        return cls(sorted(whole.opens), sorted(whole.closes))

    def count(self, at: float) -> int:
        return bisect_right(self.opens, at) - bisect_left(self.closes, at)

    def not_before(self, at: float, count: int) -> float:
        """The first time from `at` at which so many would have room, if no more were to close."""
        if count <= 0:
            return at
        index = bisect_left(self.closes, at) + count - 1
        return max(at, self.opens[index]) if index < len(self.opens) else math.inf
