"""The services that Stoker speaks to: where their APIs start, and how they word errors."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from stoker.values import Json

# An error's message and type, or None if the body is not in the service's own shape.
ErrorReader = Callable[[Json], tuple[str, str] | None]


def _named_fault(body: Json) -> tuple[str, str] | None:
    match list(body.items()):
        case [(name, {"code": int(), "message": str(message)})] if name != "error":
            return message, name
    return None


def _neutron_error(body: Json) -> tuple[str, str] | None:
    match body:
        # The generic HTTPNotFound also stands for a missing extension, or a policy that hides.
        case {"NeutronError": {"type": str(name), "message": str(text)}} if name != "HTTPNotFound":
            return text, name
    return None


def _octavia_fault(body: Json) -> tuple[str, str] | None:
    match body:
        case {"faultcode": _, "faultstring": str(text)} | {"code": int(), "description": str(text)}:
            return text, ""
    return None


def _keystone_error(body: Json) -> tuple[str, str] | None:
    match body:
        case {"error": {"code": int(), "message": str(text)}}:
            return text, ""
    return None


def _heat_error(body: Json) -> tuple[str, str] | None:
    match body:
        case {"code": int(), "error": {"type": str(name), "message": str(text)}}:
            # That one is for a path that it does not know.
            return None if name == "HTTPNotFound" else (text, name)
    return None


def _blazar_error(body: Json) -> tuple[str, str] | None:
    match body:
        case {"error_code": int(), "error_message": str(text)}:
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


NOVA = Service("Nova", "compute", "/v2.1", _named_fault, "compute", "2.60")
CINDER = Service("Cinder", "block-storage", "/v3", _named_fault, "volume", "3.44")
NEUTRON = Service("Neutron", "network", "/v2.0", _neutron_error)
OCTAVIA = Service("Octavia", "load-balancer", "/v2", _octavia_fault)
GLANCE = Service("Glance", "image", "/v2", lambda body: None)
KEYSTONE = Service("Keystone", "identity", "/v3", _keystone_error)
BLAZAR = Service("Blazar", "reservation", "/v1", _blazar_error)
HEAT = Service("Heat", "orchestration", "/v1", _heat_error)
SERVICES = (NOVA, CINDER, NEUTRON, OCTAVIA, GLANCE, KEYSTONE, BLAZAR, HEAT)
