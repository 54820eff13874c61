"""Senlin's profiles and policies, as Stoker is to have them."""

import copy

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.services.nova.server_parts import DEVICES

_NEVER_USED = ("context", "personality", "template_url", "enable_drs_extension")


def translated(spec: Json, region: str) -> Json:
    """A spec that means to Stoker what this one has meant to Senlin."""
    spec = copy.deepcopy(spec)
    given = spec["properties"] = spec.get("properties") or {}
    if (named := (given.get("context") or {}).pop("region_name", None)) not in (None, region):
        raise BadInput(f"it is for region {named!r}: move it with credentials for that region")
    # Senlin's clients send these even when they are empty.
    for name in _NEVER_USED:
        if not given.get(name):
            given.pop(name, None)
    for device in given.get(DEVICES) or ():
        # Senlin leaves such a volume when its node goes, where Stoker would delete it.
        if device.get("destination_type") == "volume" and device.get("source_type") != "volume":
            device["delete_on_termination"] = device.get("delete_on_termination") or False
    return spec
