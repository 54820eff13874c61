"""Blazar's reservations, as templates and its API write them."""

import json
from collections.abc import Callable
from ipaddress import ip_address
from typing import Any

from stoker.base import times
from stoker.base.errors import BadInput, suggestion
from stoker.base.values import Json
from stoker.schema import coerce
from stoker.schema.properties import Prop, Schema, at_least, between, one_of
from stoker.services.blazar import filters

HOSTS = "physical:host"
BY_SIZE, BY_FLAVOR, ADDRESSES = "virtual:instance", "flavor:instance", "virtual:floatingip"
SIZE = {"vcpus": "VCPU", "memory_mb": "MEMORY_MB", "disk_gb": "DISK_GB"}
# By type, the terms that it needs.
NEEDS = {
    HOSTS: (),
    BY_SIZE: (*SIZE, "amount"),
    BY_FLAVOR: ("flavor_id", "amount"),
    ADDRESSES: ("network_id",),
}
MOST = 100_000
_FILTERS = ("hypervisor_properties", "resource_properties")


def check_type(name: str) -> None:
    if name not in NEEDS:
        raise BadInput(f"{name!r} is no type of reservation{suggestion(name, NEEDS, 0)}")


def _text_for(read: Callable[[str], object], **more: Any) -> Prop:
    """Text that `read` has to accept."""

    def checked(value: Any) -> str:
        try:
            read(text := coerce.text(value))
        except BadInput as error:
            raise ValueError(f"is wrong: {error}") from None
        return text

    return Prop(checked, **more)


def time(**more: Any) -> Prop:
    return _text_for(lambda text: times.moment(text, 0), **more)


def _affinity(value: Any) -> bool | None:
    return None if str(value) == "None" else coerce.boolean(value)


def _addresses(value: Any) -> list[str]:
    """Blazar's client sends the list as JSON text."""
    return [
        str(ip_address(str(e))) for e in (json.loads(value) if isinstance(value, str) else value)
    ]


_OTHER = "only some types of reservation take it, and the tests of leases try those"
RESERVATION: Schema = {
    "resource_type": _text_for(
        check_type,
        required=True,
        samples=[HOSTS],
        doc=f"One of {', '.join(f'`{e}`' for e in NEEDS)}.",
    ),
    "min": at_least(1, default=1, samples=[1], doc="The fewest hosts that will do."),
    "max": at_least(1, default=1, doc="The most hosts to take."),
    **{
        name: _text_for(
            filters.parse,
            samples=[f'[">=", "$vcpus", "{least}"]' for least in (1, 2)],
            doc="A filter that each host must pass, as JSON text.",
        )
        for name in _FILTERS
    },
    "before_end": one_of("default", "snapshot", doc="`snapshot` saves its servers before the end."),
    "amount": between(1, MOST, untested=_OTHER, doc="How many slots or floating IPs."),
    "vcpus": between(1, MOST, untested=_OTHER, doc="The processors of each slot."),
    "memory_mb": between(1, 2**31 - 1, untested=_OTHER, doc="Its memory."),
    "disk_gb": between(0, 2**31 - 1, untested=_OTHER, doc="Its disk."),
    "flavor_id": Prop(untested=_OTHER, doc="Or the flavor that gives it its size and its traits."),
    "affinity": Prop(
        _affinity,
        untested=_OTHER,
        doc="True puts all slots on one host, and false each on another.",
    ),
    "network_id": Prop(untested=_OTHER, doc="The external network of the floating IPs."),
    "required_floatingips": Prop(_addresses, untested=_OTHER, doc="Addresses that it must get."),
}


def terms_of(written: Json) -> Json:
    """From what has passed `RESERVATION` to what the book keeps."""
    given = {name: written.get(name, "") for name in _FILTERS}
    where, sort = (
        filters.all_of([filters.parse(t) for t in given.values()]),
        written["resource_type"],
    )
    snapshots = written.get("before_end") == "snapshot"
    if sort == HOSTS:
        counts = {"min": written["min"], "max": written["max"]}
        return counts | {"where": where, "snapshots": snapshots, "given": given}
    if lacking := [name for name in NEEDS[sort] if name not in written]:
        raise BadInput(f"a {sort} reservation needs {', '.join(lacking)}")
    if snapshots:
        raise BadInput(f"only a {HOSTS} reservation makes snapshots before its end")
    terms = {"type": sort, **dict.fromkeys(("min", "max"), written.get("amount", 1))}
    if sort == ADDRESSES:
        required = written.get("required_floatingips", [])
        return terms | {"network": written["network_id"], "addresses": required}
    terms |= {"where": where, "given": given, "affinity": written.get("affinity")}
    if sort == BY_FLAVOR:
        return terms | {"flavor": written["flavor_id"]}
    return terms | {"size": {resource: written[name] for name, resource in SIZE.items()}}
