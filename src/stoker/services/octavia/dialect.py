"""How Octavia's API is reached, and how it words its errors."""

from stoker.base.values import Json
from stoker.cloud.service import Service


def _octavia_fault(body: Json) -> tuple[str, str] | None:
    match body:
        case {"faultcode": _, "faultstring": str(text)} | {"code": int(), "description": str(text)}:
            return text, ""
    return None


OCTAVIA = Service("Octavia", "load-balancer", "/v2", _octavia_fault)
