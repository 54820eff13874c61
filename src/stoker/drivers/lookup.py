"""Declares how the name that a user gives to an existing object is turned into its id."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from stoker.base.values import Json, Named
from stoker.cloud.client import Cloud
from stoker.cloud.errors import CloudError
from stoker.cloud.service import Query, Service


class NotFound(CloudError):
    """A name matches no object, or more than one."""


class Ambiguous(NotFound):
    """A name matches more than one object."""


class Finder(Protocol):
    cloud: Cloud

    async def object(self, named: Named) -> Json: ...


@dataclass(frozen=True)
class Lookup:
    """A driver declares one without `kind`, `service`, `path` and `key`, which it has itself.

    A kind that has no driver declares its own in its module's `LOOKUPS`.
    """

    constraints: tuple[str, ...] = ()  # The `custom_constraint` names that ask for such an object.
    kind: str = ""
    service: Service | None = None
    path: str = ""
    key: str = ""  # The JSON key of the list.
    query: Query = field(default_factory=dict)
    name_field: str = "name"
    id_field: str = "id"  # The field by which other objects refer to one of these.
    unwrap: Callable[[Json], Json] = lambda row: row
    filters_by_name: bool = True  # Whether the service can filter the list by an exact name.
    name_prefix: str = ""  # Goes before the name in that filter, if a name could pass for syntax.
    prefers_own: bool = False  # Among objects of one name, the one in our project wins.
    id_is_name: bool = False
    # A name keeps the id that it first meant, so that uploading an image again rebuilds no server.
    is_pinned: bool = False
    # For an id that is not found in a list: gives it, or None to use the list after all.
    resolve: Callable[[Finder, str], Awaitable[str | None]] | None = None
    name_is_of: str = ""  # The kind of object that the user names, if it is not `kind`.
