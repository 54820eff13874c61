"""What a user asks of a lease."""

from collections.abc import Sequence
from dataclasses import dataclass

from stoker.base.errors import BadInput
from stoker.base.times import moment
from stoker.base.values import Json
from stoker.store.book import Lease, Reservation


@dataclass(frozen=True)
class Terms:
    """What a user asks of a lease. In a change, None leaves that term as it is."""

    name: str | None = None
    start: float | None = None
    end: float | None = None
    length: float | None = None  # In place of an end.
    reservations: Sequence[Reservation] | None = None
    notice: float | None = None
    resets_notice: bool = False
    preferred: frozenset[int] = frozenset()  # The ids of hosts that a new lease gets, if it can.


def terms_from(fields: Json, lease: Lease | None, now: float) -> Terms:
    """From the fields of Blazar's API, whose reservations are in their stored form already."""
    start, end, before_end = (
        moment(fields[name], now).at if fields.get(name) else None
        for name in ("start_date", "end_date", "before_end_date")
    )
    last = end or (lease.end if lease else 0)
    if before_end and not (start or 0) <= before_end <= last:
        raise BadInput("before_end_date must be from start_date to end_date")
    intended = [Reservation(**each) for each in fields.get("reservations", ())]
    notice = before_end and last - before_end
    resets = "before_end_date" in fields and not before_end
    return Terms(fields.get("name"), start, end, None, intended or None, notice, resets)
