"""How Heat's API is reached, and how it words its errors."""

from stoker.base.values import Json
from stoker.cloud.service import Service


def _heat_error(body: Json) -> tuple[str, str] | None:
    match body:
        case {"code": int(), "error": {"type": str(name), "message": str(text)}}:
            # That one is for a path that it does not know.
            return None if name == "HTTPNotFound" else (text, name)
    return None


HEAT = Service("Heat", "orchestration", "/v1", _heat_error)
