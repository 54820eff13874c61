"""How Blazar's API is reached, and how it words its errors."""

from stoker.base.values import Json
from stoker.cloud.service import Service


def _blazar_error(body: Json) -> tuple[str, str] | None:
    match body:
        case {"error_code": int(), "error_message": str(text)}:
            return text, ""
    return None


BLAZAR = Service("Blazar", "reservation", "/v1", _blazar_error)
