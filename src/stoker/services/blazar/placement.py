"""How Placement's API differs from the others, and what it knows of a host."""

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import Gone, NoSuchService, Refused
from stoker.cloud.service import Call, HttpReply, Service

_BASICS = ("VCPU", "MEMORY_MB", "DISK_GB")


class PlacementDialect(Service):
    name, catalog_type, version_path = "Placement", "placement", ""
    microversion_name, microversion = "placement", "1.29"
    has_envelope = False

    def own_error(self, reply: HttpReply) -> Refused | None:
        match reply.json:
            case {"errors": [{"status": int(), "detail": str(text)}, *_]}:
                is_gone = reply.status == 404 and "No " in text and "resource" in text
                return (Gone if is_gone else Refused)(
                    self.name, reply.status, " ".join(text.split())
                )
        return None


PLACEMENT = PlacementDialect()


async def providers(cloud: Cloud, **query: str) -> list[Json]:
    reply = await cloud.get(Call(PLACEMENT, "GET", "/resource_providers", query=query))
    return list(reply["resource_providers"])


async def offers_of(cloud: Cloud, node: str) -> Json:
    """What a compute node and its devices have. It is empty on a cloud that shows no Placement."""
    resources, traits = dict[str, int](), set[str]()
    try:
        roots = await providers(cloud, name=node)
    except NoSuchService:
        return {}
    for provider in await providers(cloud, in_tree=roots[0]["uuid"]) if roots else ():
        path = f"/resource_providers/{provider['uuid']}"
        listed = (await cloud.get(Call(PLACEMENT, "GET", f"{path}/inventories")))["inventories"]
        for name, each in listed.items():
            if name not in _BASICS and not name.startswith("CUSTOM_RESERVATION_"):
                resources[name] = resources.get(name, 0) + each["total"] - each["reserved"]
        traits.update((await cloud.get(Call(PLACEMENT, "GET", f"{path}/traits")))["traits"])
    return {"resources": resources, "traits": sorted(traits)}
