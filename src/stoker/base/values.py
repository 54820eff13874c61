"""JSON-like data that may have holes: values that only the cloud can fill in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Unknown:
    """A value that depends on something that does not exist yet."""


@dataclass(frozen=True)
class IdOf(Unknown):
    """The future id of the entry at a path."""

    path: str


@dataclass(frozen=True)
class FieldOf(Unknown):
    """A field that the entry at a path will have."""

    path: str
    name: str


# These look an id up from a name, as a kind does, but have no driver.
NETWORK_OF_SUBNET, EXTERNAL_NETWORK, OWN_PROJECT = (
    "network of subnet",
    "external network",
    "own project",
)


@dataclass(frozen=True)
class Named:
    """The id of an existing object that a user gave by name or id."""

    kind: str
    name: str

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.name}"


class NotKnownYet(Exception):
    """An unknown value decides which resources exist, so that part is planned later."""


UNKNOWN = Unknown()


def shaping(value: Any) -> Any:
    """Return a value that decides which resources exist, or raise if it is not known yet."""
    if isinstance(value, Unknown):
        raise NotKnownYet
    return value


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from leaves(part)
    else:
        yield value


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_leaves(part, change) for key, part in value.items()}
    if isinstance(value, list):
        return [map_leaves(part, change) for part in value]
    return change(value)


def is_known(value: Any) -> bool:
    return not any(isinstance(leaf, Unknown) for leaf in leaves(value))


def present(fields: Json) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


# What Blazar keeps of a hypervisor.
HOST_FACTS = (
    *("hypervisor_hostname", "hypervisor_type", "hypervisor_version"),
    *("vcpus", "memory_mb", "local_gb", "cpu_info"),
)
