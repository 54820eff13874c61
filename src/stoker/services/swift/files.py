"""Reads a template's files from a container."""

from urllib.parse import quote

from stoker.base.errors import BadInput
from stoker.cloud.client import Cloud
from stoker.cloud.errors import Gone, NoSuchService, Refused
from stoker.cloud.service import Call
from stoker.drivers.collection import segment
from stoker.services.swift.dialect import SWIFT


async def read_object(cloud: Cloud, container: str, name: str, most: int) -> str | None:
    """None if it is not there."""
    path = f"/{segment(container)}/{quote(name.lstrip('/'), safe='')}"
    try:
        reply = await cloud.get(Call(SWIFT, "GET", path, headers={"Range": f"bytes=0-{most}"}))
    except Gone:
        return None
    except (Refused, NoSuchService) as error:
        raise BadInput(f"cannot read {name} from container {container}: {error}") from error
    if len(reply["text"].encode()) > most:
        raise BadInput(f"{name} in container {container} is too large")
    return str(reply["text"])
