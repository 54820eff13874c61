"""The services that Stoker speaks to: where their APIs start, and how they word errors."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from stoker.base.values import Json

# An error's message and type, or None if the body is not in the service's own shape.
ErrorReader = Callable[[Json], tuple[str, str] | None]


def named_fault(body: Json) -> tuple[str, str] | None:
    match list(body.items()):
        case [(name, {"code": int(), "message": str(message)})] if name != "error":
            return message, name
    return None


def _keystone_error(body: Json) -> tuple[str, str] | None:
    match body:
        case {"error": {"code": int(), "message": str(text)}}:
            return text, ""
    return None


@dataclass(frozen=True)
class Service:
    name: str
    catalog_type: str
    version_path: str
    read_error: ErrorReader
    microversion_name: str = ""
    microversion: str = ""

    def root(self, catalog_url: str) -> str:
        """Catalogs list some endpoints with their version and some without."""
        url = catalog_url.rstrip("/")
        return url if re.search(r"/v\d[\d.]*(/[^/]+)?$", url) else url + self.version_path


KEYSTONE = Service("Keystone", "identity", "/v3", _keystone_error)


Query = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class Call:
    service: Service
    method: str
    path: str
    body: Json | list[Json] | None = None
    query: Query | None = None
    microversion: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
