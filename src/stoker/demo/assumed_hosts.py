"""Drivers for a rehearsal, which create any hosts that a template adds or leases."""

from collections.abc import Mapping
from dataclasses import replace

from stoker.base.times import moment
from stoker.drivers.base import Driver, Item
from stoker.engine.run.context import Context
from stoker.leases import hosts
from stoker.leases.drivers import BookedLease, EnrolledHost
from stoker.sim.assumptions import Assumptions


class AssumedHost(EnrolledHost):
    def __init__(
        self, assume: Assumptions, context: Context, drivers: Mapping[str, Driver]
    ) -> None:
        super().__init__(context, drivers)
        self._assume = assume

    async def put(self, item: Item) -> str:
        self._assume.host(item.fields["name"])
        return await super().put(item)


class AssumedLease(BookedLease):
    def __init__(
        self, assume: Assumptions, context: Context, drivers: Mapping[str, Driver]
    ) -> None:
        super().__init__(context, drivers)
        self._assume = assume

    async def put(self, item: Item) -> str:
        fields, now = dict(item.fields), self.cloud.clock.now()
        count = sum(each["min"] for each in fields["reservations"])
        names = [self._assume.host(f"for-{item.marker.entry}-{n}") for n in range(count)]
        hosts.enrol(self.context, await hosts.inspect(self.context, names), {}, None)
        await hosts.settle(self.context, names)
        fields["reservations"] = [
            each | {"where": [], "max": each["min"]} for each in fields["reservations"]
        ]
        start, end = (moment(fields[name], now).at for name in ("start_date", "end_date"))
        if start < now:  # The simulated cloud has a date of its own.
            fields |= {"start_date": "now", "end_date": f"+{end - start:.0f}s"}
            fields.pop("before_end_date", None)
        return await super().put(replace(item, fields=fields))
