"""OS::Blazar:: types. The leases and hosts are Stoker's own."""

from typing import Any

from stoker.base import times
from stoker.base.errors import BadInput
from stoker.base.values import HOST_FACTS, UNKNOWN, Json, is_known, shaping
from stoker.drivers.hot_type import Expansion, ResourceType, held_in
from stoker.drivers.order import After
from stoker.schema.properties import Prop, PropertyError, Unsupported, text_mapping
from stoker.schema.samples import example_of
from stoker.services.blazar.reservations import HOSTS, RESERVATION, terms_of, time


def _reservation(written: Json, index: int) -> Any:
    if not is_known(written):
        return UNKNOWN
    if written["min"] > written["max"]:
        raise PropertyError(["reservations", index, "min"], "is above max")
    try:
        return terms_of(written)
    except BadInput as error:
        raise PropertyError(["reservations", index], f"is wrong: {error}") from None


def _lease(fields: Json, expansion: Expansion) -> Json:
    if not (reservations := shaping(fields["reservations"])):
        raise PropertyError(["reservations"], "must not be empty")
    if is_known(dates := [fields["start_date"], fields["end_date"]]):
        # What is relative to the time of sending can be judged only then.
        starts, ends = ([times.moment(text, now).at for now in (0, times.LATEST)] for text in dates)
        if all(end <= start for start, end in zip(starts, ends, strict=True)):
            raise PropertyError(["end_date"], "must be after start_date")
    return fields | {"reservations": [_reservation(each, n) for n, each in enumerate(reservations)]}


def _days(*days: int) -> list[str]:
    return [f"2099-01-{day:02} 09:00" for day in days]


_COMMON = ("status", "trust_id", "created_at", "updated_at")

HOT_TYPES = [
    ResourceType(
        "OS::Blazar::Lease",
        {
            "name": Prop(required=True, doc="Its name."),
            "start_date": time(required=True, samples=_days(2, 3), doc="When it starts, or `now`."),
            "end_date": time(required=True, samples=_days(8, 9), doc="When it ends."),
            "before_end_date": time(samples=_days(5, 6), doc="When `before_end` is carried out."),
            "reservations": Prop(
                items=Prop(keys=RESERVATION),
                required=True,
                samples=[[{"resource_type": HOSTS}]],
                doc="What it asks for.",
            ),
            "events": Unsupported("a lease has its start, its before_end_date and its end"),
        },
        held_in(
            "attributes",
            *("name", "start_date", "end_date", "degraded", "user_id", "project_id"),
            *("reservations", "events", *_COMMON),
        ),
        _lease,
        kind="lease",
        doc="Whole hosts, slots for servers or floating IPs, reserved for a time.",
        example={
            "name": "batch",
            "start_date": "2099-01-01 09:00",
            "end_date": "2099-01-07 09:00",
            "reservations": [{"resource_type": HOSTS}],
            "depends_on": [example_of("managed host")],
        },
    ),
    ResourceType(
        "OS::Blazar::Host",
        {
            "name": Prop(required=True, samples=["host2", "host1"], doc="Its name in Nova."),
            "extra_capability": Prop(text_mapping, doc="Keys and values that filters can ask for."),
        },
        held_in(
            "attributes", *HOST_FACTS, "service_name", "reservable", "extra_capability", *_COMMON
        ),
        kind="managed host",
        doc="A compute host that is set aside for leases.",
        example={"name": "host1"},
        is_for_admins=True,
    ),
]
CREATED_AFTER = {"lease": (After("managed host"),)}
