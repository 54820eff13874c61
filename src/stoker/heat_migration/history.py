"""What Heat's events still tell of a stack. Its template is emptied as soon as a delete starts."""

import asyncio
import re
from collections import defaultdict
from itertools import takewhile

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.drivers.collection import segment
from stoker.heat_migration.tree import HeatResource, HeatStack
from stoker.services.heat.dialect import HEAT
from stoker.services.heat.stack import GONE, ask_heat, stack_path

# The reasons that prove a real attempt. A retained resource fails too if Heat's engine dies.
_ATTEMPT = re.compile(r"\w+: resources[.\[]|DELETE aborted")


async def _events(cloud: Cloud, address: str) -> list[Json]:
    """The newest first."""
    return list(
        (await ask_heat(cloud, f"{address}/events", sort_dir="desc") or {"events": []})["events"]
    )


async def _recall(cloud: Cloud, resource: HeatResource) -> None:
    events = await _events(cloud, resource.address)
    own = [each for each in events if each["physical_resource_id"] == resource.id]
    latest = takewhile(lambda each: each["resource_status"].startswith("DELETE"), own)
    failed = (e for e in (resource.shown, *latest) if e["resource_status"] == "DELETE_FAILED")
    reasons = [each["resource_status_reason"] for each in failed]
    resource.failures = list(filter(_ATTEMPT.match, reversed(reasons)))
    if own and resource.failures:
        resource.recalled = await _properties(cloud, resource, own[0])


async def _properties(cloud: Cloud, resource: HeatResource, event: Json) -> Json:
    reply = await ask_heat(cloud, f"{resource.address}/events/{segment(event['id'])}")
    return (reply or {}).get("event", {}).get("resource_properties") or {}


async def last_properties(cloud: Cloud, resource: HeatResource) -> Json:
    """Those that it was last created or updated with, if Heat still has that event."""
    for event in await _events(cloud, resource.address):
        if event["resource_status"] in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
            return await _properties(cloud, resource, event)
    return {}


async def recall(cloud: Cloud, stack: HeatStack) -> None:
    """Fill in the failures and properties of the resources that Heat has begun to delete."""
    begun = (r for r in stack.walk() if r.id and r.status.startswith("DELETE") and not r.nested)
    await asyncio.gather(*(_recall(cloud, each) for each in begun if each.policy is None))


async def passed(cloud: Cloud, stack: HeatStack) -> dict[str, str]:
    """By id, the paths that Heat's delete is done with. Whichever is still there was retained."""
    found: dict[str, str] = {}
    listed = {each.id: each.path for each in stack.walk() if each.nested and each.id}

    async def visit(name: str, stack_id: str, prefix: str, *, is_retained: bool) -> None:
        if is_retained:
            whole = await HeatStack.read(cloud, name, stack_id)
            found.update({each.id: prefix + each.path for each in whole.walk()})
            return
        ended = {
            each["physical_resource_id"]: prefix + each["resource_name"]
            for each in await _events(cloud, stack_path(name, stack_id))
            if each["resource_status"] == GONE and each["physical_resource_id"] != stack_id
        }
        found.update(ended)
        paths = listed | ended
        await asyncio.gather(
            *(
                visit(
                    each["stack_name"],
                    each["id"],
                    f"{paths[each['id']]}/",
                    is_retained=each["id"] in ended and each["stack_status"] != GONE,
                )
                for each in children[stack_id]
                if each["id"] in paths
            )
        )

    if not stack.status.startswith("DELETE"):
        return {}
    children = await _family(cloud, stack.id)
    await visit(stack.name, stack.id, "", is_retained=False)
    return {object_id: path for object_id, path in found.items() if object_id}


async def _family(cloud: Cloud, root_id: str) -> dict[str, list[Json]]:
    """By a stack's id, those nested in it. The deleted ones still have their events."""
    children = defaultdict[str, list[Json]](list)

    async def visit(stack_id: str) -> None:
        shows = dict.fromkeys(("show_deleted", "show_nested", "show_hidden"), "True")
        listed = await cloud.collect(HEAT, "/stacks", "stacks", shows | {"owner_id": stack_id})
        children[stack_id] = [each for each in listed if each["parent"] == stack_id]
        await asyncio.gather(*(visit(each["id"]) for each in children[stack_id]))

    await visit(root_id)
    return children
