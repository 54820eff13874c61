"""What Keystone's objects share. They belong to no project, and only an admin manages them."""

from collections.abc import Sequence

from stoker.base.values import Json, present
from stoker.cloud.errors import Refused
from stoker.cloud.service import KEYSTONE
from stoker.drivers.base import Item
from stoker.drivers.collection import DescribedDriver
from stoker.drivers.marker import Marker
from stoker.drivers.purge_rules import NotPurged
from stoker.schema.properties import Prop, flag, link

NAME = Prop(
    samples=[{"list_join": ["-", [{"get_param": "OS::stack_id"}, each]]} for each in "ab"],
    doc="Its name. By default one is made from the names of the stack and the resource.",
)
DESCRIPTION = Prop(unset="", doc="Free text about it.")
ENABLED = flag(True, doc="Whether it can be used.")
DOMAIN = link("domain", api="domain_id", default="default", fixed=True, doc="Its domain.")


class KeystoneDriver(DescribedDriver):
    service = KEYSTONE
    synchronous, passing_refusals = True, ()
    purge = NotPurged("it belongs to the whole cloud")

    async def listed(self, items: Sequence[Item]) -> list[Json]:
        return []  # A cloud may have very many, so each is read by its id.

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        """A name is unique, so it narrows the list."""
        lists = [await self.listing(present({"name": item.fields.get("name")})) for item in items]
        return [self.marked([item], listed)[0] for item, listed in zip(items, lists, strict=True)]

    async def survey(self) -> list[Marker]:
        try:
            return await super().survey()
        except Refused as refusal:
            if refusal.status != 403:
                raise
            return []

    def claims(self, fields: Json) -> set[str]:
        name = fields.get("name")
        return {f"{self.name}:{fields.get('domain_id')}:{name}"} if name else set()
