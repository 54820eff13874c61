"""Compute hosts, which only an admin can see."""

from stoker.cloud.client import Cloud
from stoker.cloud.services import NOVA
from stoker.values import Json


async def compute_services(cloud: Cloud) -> dict[str, Json]:
    """By the name of their host."""
    listed = await cloud.collect(NOVA, "/os-services", "services", {"binary": "nova-compute"})
    return {each["host"]: each for each in listed if each["binary"] == "nova-compute"}
