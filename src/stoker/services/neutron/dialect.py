"""How Neutron's API is reached, and how it words its errors."""

from stoker.base.values import Json
from stoker.cloud.service import Service


def _neutron_error(body: Json) -> tuple[str, str] | None:
    match body:
        # The generic HTTPNotFound also stands for a missing extension, or a policy that hides.
        case {"NeutronError": {"type": str(name), "message": str(text)}} if name != "HTTPNotFound":
            return text, name
    return None


NEUTRON = Service("Neutron", "network", "/v2.0", _neutron_error)
