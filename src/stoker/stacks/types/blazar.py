"""OS::Blazar:: types. The leases and hosts are Stoker's own."""

from typing import Any

from stoker.errors import BadInput
from stoker.hot import coerce
from stoker.hot.properties import (
    REQUIRED,
    Prop,
    PropertyError,
    Schema,
    Unsupported,
    at_least,
    one_of,
    text_mapping,
)
from stoker.specs import filters, times
from stoker.specs.reservations import check_type
from stoker.stacks.schema import ResourceType, Site, held_in
from stoker.values import HOST_FACTS, UNKNOWN, Json, is_known, shaping

_FILTERS = ("hypervisor_properties", "resource_properties")


def _text_for(read: Any, **more: Any) -> Prop:
    """Text that `read` has to accept."""

    def checked(value: Any) -> str:
        try:
            read(text := coerce.text(value))
        except BadInput as error:
            raise ValueError(f"is wrong: {error}") from None
        return text

    return Prop(checked, **more)


def _time(**more: Any) -> Prop:
    return _text_for(lambda text: times.moment(text, 0), **more)


def _reservation(written: Json, index: int) -> Any:
    if not is_known(written):
        return UNKNOWN
    if written["min"] > written["max"]:
        raise PropertyError(["reservations", index, "min"], "is above max")
    given = {name: written.get(name, "") for name in _FILTERS}
    return {
        "min": written["min"],
        "max": written["max"],
        "where": filters.all_of([filters.parse(text) for text in given.values()]),
        "snapshots": written.get("before_end") == "snapshot",
        "given": given,
    }


def _lease(fields: Json, site: Site) -> Json:
    if not (reservations := shaping(fields["reservations"])):
        raise PropertyError(["reservations"], "must not be empty")
    if is_known(dates := [fields["start_date"], fields["end_date"]]):
        # What is relative to the time of sending can be judged only then.
        starts, ends = ([times.moment(text, now).at for now in (0, times.LATEST)] for text in dates)
        if all(end <= start for start, end in zip(starts, ends, strict=True)):
            raise PropertyError(["end_date"], "must be after start_date")
    return fields | {"reservations": [_reservation(each, n) for n, each in enumerate(reservations)]}


_OF_INSTANCES = Unsupported("only whole hosts are reserved, and not virtual:instance")
_RESERVATION: Schema = {
    "resource_type": _text_for(check_type, required=True),
    "min": at_least(1, default=1),
    "max": at_least(1, default=1),
    **{name: _text_for(filters.parse) for name in _FILTERS},
    "before_end": one_of("default", "snapshot"),
    **dict.fromkeys(("amount", "vcpus", "memory_mb", "disk_gb", "affinity"), _OF_INSTANCES),
}
_COMMON = ("status", "trust_id", "created_at", "updated_at")

TYPES = [
    ResourceType(
        "OS::Blazar::Lease",
        "lease",
        {
            "name": REQUIRED,
            "start_date": _time(required=True),
            "end_date": _time(required=True),
            "before_end_date": _time(),
            "reservations": Prop(items=Prop(keys=_RESERVATION), required=True),
            "events": Unsupported("a lease has its start, its before_end_date and its end"),
        },
        held_in(
            "attributes",
            *("name", "start_date", "end_date", "degraded", "user_id", "project_id"),
            *("reservations", "events", *_COMMON),
        ),
        _lease,
    ),
    ResourceType(
        "OS::Blazar::Host",
        "managed host",
        {"name": REQUIRED, "extra_capability": Prop(text_mapping)},
        held_in(
            "attributes", *HOST_FACTS, "service_name", "reservable", "extra_capability", *_COMMON
        ),
    ),
]
