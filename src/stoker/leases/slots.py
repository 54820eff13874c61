"""Finds room for a lease's slots and floating IPs. It reads the bookings, and changes nothing."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from stoker.base.times import shown
from stoker.leases import addresses
from stoker.leases.booking import NoRoom, counted
from stoker.services.blazar import filters
from stoker.store.book import ADDRESSES, Allotment, Book, Host, Lease, Reservation

_FACTS = {"VCPU": "vcpus", "MEMORY_MB": "memory_mb", "DISK_GB": "local_gb"}


def capacity(host: Host) -> Counter[str]:
    """As in Blazar, nothing is overcommitted."""
    basics = {name: int(host.facts[fact] or 0) for name, fact in _FACTS.items()}
    return Counter(host.offers.get("resources", {}) | basics)


def peak(spans: Iterable[tuple[float, float, float]]) -> float:
    """The most that is held at once. Each span has a start, an end and an amount."""
    steps = sorted(step for start, end, n in spans for step in ((start, n), (end, -n)))
    held = most = 0.0
    for _, change in steps:
        most = max(most, held := held + change)
    return most


def _suits(host: Host, reservation: Reservation) -> bool:
    traits = host.offers.get("traits", ())
    wanted = {k[6:]: v for k, v in reservation.specs.items() if k.startswith("trait:")}
    has_traits = all((name in traits) == (how == "required") for name, how in wanted.items())
    return has_traits and (not reservation.where or filters.matches(reservation.where, host.traits))


class Room:
    """What other leases leave free from `start` to a lease's end."""

    def __init__(
        self, book: Book, hosts: Sequence[Host], lease: Lease, start: float, own: Collection[int]
    ) -> None:
        """`own` has the hosts that the lease takes whole."""
        self._book, self._hosts, self._lease, self._start = book, hosts, lease, start
        cleaning = {host.id: host.cleaning for host in hosts}
        margin = max(cleaning.values(), default=0)
        whole = book.occupancy(start - margin, lease.end + margin, lease.id, with_slots=False)
        self._taken = {*own} | {
            host
            for host, since, until in whole
            if since < lease.end + cleaning[host] and start < until + cleaning[host]
        }
        self._others = defaultdict[int | str, list[Allotment]](list)
        for each in book.allotments_between(start, lease.end):
            if each.lease_id != lease.id:
                self._others[each.host_id or each.address].append(each)

    def _slots_on(self, host: Host, size: dict[str, int]) -> int:
        others, total = self._others.get(host.id, ()), capacity(host)
        if host.id in self._taken:
            return 0

        def used(name: str) -> int:
            spans = (
                (max(e.start, self._start), e.end, e.count * e.size.get(name, 0)) for e in others
            )
            return int(peak(spans))

        return max(min((total[name] - used(name)) // n for name, n in size.items() if n), 0)

    def allot(
        self, reservation: Reservation, held: Sequence[Allotment], *, is_running: bool
    ) -> list[Allotment]:
        """`held` is what it has at present. A running lease keeps that, whatever else it gets."""
        lease = self._lease
        if reservation.type == ADDRESSES:
            found = self._addresses(reservation, [each.address for each in held], is_running)
            made = [Allotment(lease.id, reservation.id, 0, 0, address=each) for each in found]
        else:
            counts = self._slots(reservation, {e.host_id or 0: e.count for e in held}, is_running)
            terms = (lease.id, reservation.id, 0, 0)
            made = [Allotment(*terms, key, n, reservation.size) for key, n in counts.items() if n]
        since = {each.host_id or each.address: each for each in held} if is_running else {}
        for each in made:
            before = since.get(each.host_id or each.address)
            is_same = before and before.count == each.count
            each.start, each.end = before.start if before and is_same else self._start, lease.end
            self._others[each.host_id or each.address].append(each)
        return made

    def _refusal(self, why: str) -> NoRoom:
        return NoRoom(
            f"there is no room from {shown(self._start)} to {shown(self._lease.end)}\n{why}"
        )

    def _slots(self, wanted: Reservation, held: dict[int, int], is_running: bool) -> dict[int, int]:
        kept = held if is_running else {}
        hosts = [h for h in self._hosts if h.id in kept or (h.is_reservable and _suits(h, wanted))]
        room = {host.id: self._slots_on(host, wanted.size) for host in hosts}
        for host in (each for each in hosts if room[each.id] < kept.get(each.id, 0)):
            raise self._refusal(f"another lease has booked its slots on {host.name}")
        if wanted.affinity is False:
            room = {key: min(count, 1) for key, count in room.items()}
        elif wanted.affinity:
            room = {k: n for k, n in room.items() if n >= wanted.min and (not kept or k in kept)}
        # Hosts that have slots are filled first, so that others stay free to be booked whole.
        order = sorted(room, key=lambda k: (k not in held, not self._others.get(k), room[k], k))
        counts, left = Counter(kept), wanted.min - sum(kept.values())
        for key in order:
            more = min(room[key] - counts[key], left)
            counts[key], left = counts[key] + more, left - more
        if left:
            how = {True: " on one host", False: ", each on another host", None: ""}[wanted.affinity]
            size = ", ".join(f"{count} {name}" for name, count in wanted.size.items())
            raise self._refusal(
                f"it needs {counted(wanted.min, 'slot')} of {size}{how}, and "
                f"{counted(len(hosts))} that suit have room for {wanted.min - left}"
            )
        return counts

    def _addresses(self, wanted: Reservation, held: list[str], is_running: bool) -> list[str]:
        enrolled = [each.address for each in addresses.enrolled(self._book.store, wanted.network)]
        needed = list(dict.fromkeys([*(held if is_running else ()), *wanted.addresses]))
        for address in needed:
            if address not in enrolled or self._others.get(address):
                why = "is booked" if address in enrolled else "is not enrolled on that network"
                raise self._refusal(f"{address} {why}")
        free = [e for e in dict.fromkeys([*needed, *held, *enrolled]) if not self._others.get(e)]
        if len(free := [each for each in free if each in enrolled]) < wanted.min:
            raise self._refusal(
                f"it needs {counted(wanted.min, 'floating IP')}, and of the {len(enrolled)} that "
                f"are enrolled on that network {len(free)} are free"
            )
        return free[: wanted.min]
