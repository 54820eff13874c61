"""The sorts of reservation that Blazar has."""

from stoker.errors import BadInput, suggestion

HOSTS = "physical:host"
_OTHERS = ("virtual:instance", "flavor:instance", "virtual:floatingip")


def check_type(name: str) -> None:
    if name in _OTHERS:
        raise BadInput(f"{name} reservations are not supported: Stoker reserves {HOSTS} only")
    if name != HOSTS:
        raise BadInput(f"{name!r} is no type of reservation{suggestion(name, [HOSTS], 0)}")
