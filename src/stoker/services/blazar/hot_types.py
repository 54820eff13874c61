"""OS::Blazar:: types. The leases and hosts are Stoker's own."""

from typing import Any

from stoker.base import times
from stoker.base.values import HOST_FACTS, UNKNOWN, Json, is_known, shaping
from stoker.drivers.hot_type import Expansion, ResourceType, held_in
from stoker.drivers.order import After
from stoker.schema.properties import REQUIRED, Prop, PropertyError, Unsupported, text_mapping
from stoker.services.blazar.reservations import RESERVATION, terms_of, time


def _reservation(written: Json, index: int) -> Any:
    if not is_known(written):
        return UNKNOWN
    if written["min"] > written["max"]:
        raise PropertyError(["reservations", index, "min"], "is above max")
    return terms_of(written)


def _lease(fields: Json, expansion: Expansion) -> Json:
    if not (reservations := shaping(fields["reservations"])):
        raise PropertyError(["reservations"], "must not be empty")
    if is_known(dates := [fields["start_date"], fields["end_date"]]):
        # What is relative to the time of sending can be judged only then.
        starts, ends = ([times.moment(text, now).at for now in (0, times.LATEST)] for text in dates)
        if all(end <= start for start, end in zip(starts, ends, strict=True)):
            raise PropertyError(["end_date"], "must be after start_date")
    return fields | {"reservations": [_reservation(each, n) for n, each in enumerate(reservations)]}


_COMMON = ("status", "trust_id", "created_at", "updated_at")

HOT_TYPES = [
    ResourceType(
        "OS::Blazar::Lease",
        {
            "name": REQUIRED,
            "start_date": time(required=True),
            "end_date": time(required=True),
            "before_end_date": time(),
            "reservations": Prop(items=Prop(keys=RESERVATION), required=True),
            "events": Unsupported("a lease has its start, its before_end_date and its end"),
        },
        held_in(
            "attributes",
            *("name", "start_date", "end_date", "degraded", "user_id", "project_id"),
            *("reservations", "events", *_COMMON),
        ),
        _lease,
        kind="lease",
    ),
    ResourceType(
        "OS::Blazar::Host",
        {"name": REQUIRED, "extra_capability": Prop(text_mapping)},
        held_in(
            "attributes", *HOST_FACTS, "service_name", "reservable", "extra_capability", *_COMMON
        ),
        kind="managed host",
    ),
]
CREATED_AFTER = {"lease": (After("managed host"),)}
