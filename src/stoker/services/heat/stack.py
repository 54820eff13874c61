"""What a real Heat has to delete itself: its record of a stack, and types that only it knows."""

import asyncio
from collections.abc import Mapping, Sequence

from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import Refused
from stoker.cloud.service import Call
from stoker.drivers.base import READY, Condition, Driver, Item, Reading, State
from stoker.drivers.collection import segment
from stoker.drivers.obstacle import openstack
from stoker.services.heat.dialect import HEAT

GONE = "DELETE_COMPLETE"
STANDSTILL = 60.0  # Left alone, Heat waits for one resource until the stack times out.


def stack_path(name: str, stack_id: str) -> str:
    """With both, Heat sends no redirect."""
    return f"/stacks/{segment(name)}/{segment(stack_id)}"


async def ask_heat(cloud: Cloud, path: str, **query: str) -> Json | None:
    """None if Heat says that there is no such thing."""
    try:
        return await cloud.get(Call(HEAT, "GET", path, query=query))
    except Refused as error:
        if error.status == 404:
            return None
        raise


class HeatStackDriver(Driver):
    """Its fields are the `name` and `id` of the stack.

    With `parts`, the paths of some resources, it stands for those alone. Heat can only be asked to
    delete all, so by then the rest is either gone or needed by them.

    With `undecided`, the ids of objects that only Heat may judge, it is stuck as soon as Heat is:
    that tells more about them, which asking again would not.
    """

    name, service = "heat stack", HEAT
    pace = 2.0

    def __init__(self, cloud: Cloud, drivers: Mapping[str, Driver]) -> None:
        super().__init__(cloud, drivers)
        self._last_moved: dict[str, tuple[set[tuple[str, str]], float]] = {}

    def _path(self, item: Item) -> str:
        return stack_path(item.fields["name"], item.fields["id"])

    async def _is_left(self, part: str) -> bool:
        reply = await ask_heat(self.cloud, part)
        return reply is not None and reply["resource"]["resource_status"] != GONE

    async def _stands_still(self, item: Item) -> bool:
        reply = await ask_heat(self.cloud, f"{self._path(item)}/resources", nested_depth="100")
        listed, now = reply["resources"] if reply else [], self.cloud.clock.now()
        states = {(each["physical_resource_id"], each["resource_status"]) for each in listed}
        if item.id not in self._last_moved or self._last_moved[item.id][0] != states:
            self._last_moved[item.id] = states, now
        hangs = any((each, "DELETE_IN_PROGRESS") in states for each in item.fields["undecided"])
        return hangs and now - self._last_moved[item.id][1] > STANDSTILL

    async def _read(self, item: Item) -> Json | None:
        reply = await ask_heat(self.cloud, self._path(item), resolve_outputs="False")
        # It is still listed for a moment after its status says that it is gone.
        if not reply or (stack := reply["stack"]).get("deletion_time"):
            return None
        if "parts" in item.fields:
            if not any(await asyncio.gather(*map(self._is_left, item.fields["parts"]))):
                return None
        shown = {"status": stack["stack_status"], "reason": stack["stack_status_reason"]}
        if item.deleting and item.fields.get("undecided"):
            if shown["status"] == "DELETE_FAILED":
                shown["stuck"] = f"is not deleted, as Heat says: {shown['reason']}"
            elif await self._stands_still(item):
                shown["stuck"] = "is not deleted, as Heat makes no headway"
        return shown | {"id": item.id, "name": stack["stack_name"], "is_asked": item.deleting}

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return [*await asyncio.gather(*map(self._read, items))]

    def condition(self, seen: Json) -> Condition:
        """A delete from before ours may have died with its engine, so it is asked for again."""
        if "stuck" in seen:
            return Condition(State.STUCK, seen["stuck"])
        if seen["is_asked"] and seen["status"] == "DELETE_IN_PROGRESS":
            return Condition(State.GOING, "Heat is deleting it")
        if seen["status"] == "DELETE_FAILED":
            return Condition(State.BROKEN, f"Heat says: {seen['reason']}")
        return READY

    async def delete(self, item: Item) -> None:
        await self.cloud.send(Call(HEAT, "DELETE", self._path(item)))

    def delete_command(self, item: Item) -> str:
        return openstack("stack delete", item.fields["id"])
