"""The shapes in which the three services report an error."""

from http import HTTPStatus

from stoker.base.values import Json

# Clients and scripts look for these words.
_HEAT_TYPES = {400: "StackValidationFailed", 404: "EntityNotFound", 501: "NotSupported"}


def _name(status: int) -> str:
    return HTTPStatus(status).phrase.replace(" ", "")


def _titled(status: int, error: Json) -> Json:
    known = HTTPStatus(status)
    return {"code": status, "title": known.phrase, "explanation": known.description, "error": error}


def as_heat(status: int, message: str) -> Json:
    sort = _HEAT_TYPES.get(status, _name(status))
    return _titled(status, {"type": sort, "message": message, "traceback": None})


def as_senlin(status: int, message: str) -> Json:
    return _titled(status, {"code": status, "type": _name(status), "message": message})


def as_blazar(status: int, message: str) -> Json:
    return {"error_code": status, "error_name": _name(status), "error_message": message}
