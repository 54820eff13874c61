"""Blazar's reservations, as templates and its API write them."""

from collections.abc import Callable
from typing import Any

from stoker.base import times
from stoker.base.errors import BadInput, suggestion
from stoker.base.values import Json
from stoker.schema import coerce
from stoker.schema.properties import Prop, Schema, Unsupported, at_least, one_of
from stoker.services.blazar import filters

HOSTS = "physical:host"
_OTHERS = ("virtual:instance", "flavor:instance", "virtual:floatingip")
_FILTERS = ("hypervisor_properties", "resource_properties")


def check_type(name: str) -> None:
    if name in _OTHERS:
        raise BadInput(f"{name} reservations are not supported: Stoker reserves {HOSTS} only")
    if name != HOSTS:
        raise BadInput(f"{name!r} is no type of reservation{suggestion(name, [HOSTS], 0)}")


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


_OF_INSTANCES = Unsupported("only whole hosts are reserved, and not virtual:instance")
RESERVATION: Schema = {
    "resource_type": _text_for(
        check_type, required=True, samples=[HOSTS], doc=f"It must be `{HOSTS}`."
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
    **dict.fromkeys(("amount", "vcpus", "memory_mb", "disk_gb", "affinity"), _OF_INSTANCES),
}


def terms_of(written: Json) -> Json:
    """From what has passed `RESERVATION` to what the book keeps."""
    given = {name: written.get(name, "") for name in _FILTERS}
    return {
        "min": written["min"],
        "max": written["max"],
        "where": filters.all_of([filters.parse(text) for text in given.values()]),
        "snapshots": written.get("before_end") == "snapshot",
        "given": given,
    }
