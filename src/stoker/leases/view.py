"""Hosts and leases as plain data, for `--json` and for reports."""

import json
import math
import uuid
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from stoker.base.times import timestamp
from stoker.base.values import Json
from stoker.services.blazar.reservations import SIZE
from stoker.store.book import (
    ADDRESSES,
    Allotment,
    Book,
    Booking,
    BookingStage,
    Host,
    Lease,
    LeaseStatus,
    Reservation,
    Subject,
)


def summary(lease: Lease) -> Json:
    return {
        "name": lease.name,
        "id": lease.id,
        "status": lease.status,
        "status_reason": lease.reason,
        "degraded": lease.is_degraded,
        "project_id": lease.project_id,
        "project_name": lease.project_name,
        "start": timestamp(lease.start),
        "end": timestamp(lease.end),
        "created_at": timestamp(lease.created_at),
        "updated_at": timestamp(lease.updated_at),
    }


def describe_leases(book: Book, leases: Sequence[Lease]) -> list[Json]:
    names = {host.id: host.name for host in book.hosts()}
    described = [_describe(lease, book.bookings_of(lease), names) for lease in leases]
    for lease, shown in zip(leases, described, strict=True):
        allotments = book.allotments_of(lease) if lease.of_hosts != lease.reservations else []
        for reservation, row in zip(lease.reservations, shown["reservations"], strict=True):
            if own := [each for each in allotments if each.reservation_id == reservation.id]:
                row |= _as_blazar_terms(reservation)
                row["hosts"] = sorted(names[each.host_id] for each in own if each.host_id)
                row["addresses"] = [each.address for each in own if each.address]
    return described


def _describe(lease: Lease, bookings: Sequence[Booking], names: dict[int, str]) -> Json:
    """Its hosts are those that it has or will get, or once it is over those that it had."""
    current = [b for b in bookings if b.stage != BookingStage.RETURNED or lease.ended_at]
    return summary(lease) | {
        "before_end": timestamp(lease.before_end),
        "reservations": [
            {
                "id": each.id,
                "resource_type": each.type,
                "min": each.min,
                "max": each.max,
                "where": each.where,
                "before_end": "snapshot" if each.snapshots else "",
                "hosts": sorted({names[b.host_id] for b in current if b.reservation_id == each.id}),
            }
            for each in lease.reservations
        ],
        "blockers": [each | {"path": lease.name} for each in lease.blockers],
    }


def describe_hosts(book: Book, hosts: Sequence[Host]) -> list[Json]:
    names = {lease.id: lease.name for lease in book.under_way(math.inf)}
    bookings = defaultdict(list)
    for booking in book.bookings_on(*hosts):
        bookings[booking.host_id].append(booking)
    return [_describe_host(host, bookings[host.id], names) for host in hosts]


def _describe_host(host: Host, bookings: Sequence[Booking], names: dict[str, str]) -> Json:
    return {
        "name": host.name,
        "id": str(host.id),
        "status": host.status,
        "status_reason": host.reason,
        "reservable": host.is_reservable,
        **host.facts,
        "properties": host.properties,
        "cleaning_time": host.cleaning,
        "bookings": [
            {
                "lease": names[each.lease_id],
                "lease_id": each.lease_id,
                "reservation_id": each.reservation_id,
                "start": timestamp(each.start),
                "end": timestamp(each.end),
                "held": each.stage == BookingStage.HELD,
            }
            for each in bookings
        ],
        "blockers": [each | {"path": host.name} for each in host.blockers],
        "created_at": timestamp(host.created_at),
        "updated_at": timestamp(host.updated_at),
    }


def _blazar_time(at: float, form: str = "%Y-%m-%dT%H:%M:%S.%f") -> str:
    return datetime.fromtimestamp(at, UTC).strftime(form)


def _blazar_ages(subject: Subject) -> Json:
    ages = {"created_at": subject.created_at, "updated_at": subject.updated_at}
    return {name: _blazar_time(at, "%Y-%m-%d %H:%M:%S") for name, at in ages.items()}


def _as_blazar_terms(each: Reservation) -> Json:
    if each.type == ADDRESSES:
        return {
            "amount": each.min,
            "network_id": each.network,
            "required_floatingips": each.addresses,
        }
    if each.is_of_slots:
        size = {name: each.size.get(resource) for name, resource in SIZE.items()}
        made = {"flavor_id": each.id, "source_flavor": each.flavor or None, "server_group_id": None}
        return size | made | {"amount": each.min, "affinity": each.affinity}
    before_end = "snapshot" if each.snapshots else "default"
    return {"min": each.min, "max": each.max, "before_end": before_end}


def blazar_span(booked: Booking | Allotment) -> Json:
    return {"start_date": _blazar_time(booked.start), "end_date": _blazar_time(booked.end)}


def as_blazar_lease(lease: Lease) -> Json:
    stage = 0 if lease.status == LeaseStatus.PENDING else 2 if lease.ended_at else 1
    events = (
        ("start_lease", lease.start, stage > 0),
        ("before_end_lease", lease.before_end, stage > 1),
        ("end_lease", lease.end, stage > 1),
    )
    common = {"lease_id": lease.id, **_blazar_ages(lease)}
    return _blazar_ages(lease) | {
        "id": lease.id,
        "name": lease.name,
        "start_date": _blazar_time(lease.start),
        "end_date": _blazar_time(lease.end),
        "status": lease.status,
        "degraded": lease.is_degraded,
        "project_id": lease.project_id,
        "user_id": lease.user_id or None,
        "trust_id": None,
        "reservations": [
            common
            | {"hypervisor_properties": "", "resource_properties": json.dumps(each.where)}
            | each.given
            | {
                "id": each.id,
                "resource_id": each.id,
                "resource_type": each.type,
                **_as_blazar_terms(each),
                "status": ("pending", "active", "deleted")[stage],
                "missing_resources": lease.is_degraded,
                "resources_changed": False,
            }
            for each in lease.reservations
        ],
        "events": [
            common
            | {"id": str(uuid.uuid5(uuid.UUID(lease.id), name)), "event_type": name}
            | {"time": _blazar_time(at), "status": "DONE" if is_done else "UNDONE"}
            for name, at, is_done in events
        ],
    }


def as_blazar_host(host: Host) -> Json:
    own = {"id": str(host.id), "status": host.status, "reservable": host.is_reservable}
    unused = {"trust_id": None, "availability_zone": None}
    return host.facts | own | unused | _blazar_ages(host) | {"extra_capability": host.properties}
