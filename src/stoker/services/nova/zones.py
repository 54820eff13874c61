"""Availability zones."""

from stoker.cloud.client import Cloud
from stoker.services.nova.dialect import NOVA


async def list_zones(cloud: Cloud) -> list[str]:
    listed = await cloud.collect(NOVA, "/os-availability-zone", "availabilityZoneInfo", {})
    return [zone["zoneName"] for zone in listed]
