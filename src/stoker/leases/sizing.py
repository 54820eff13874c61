"""Looks up the flavors and networks that reservations name."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.base.errors import BadInput
from stoker.base.values import Json, Named
from stoker.cloud.errors import Refused
from stoker.cloud.service import Call
from stoker.drivers.collection import segment
from stoker.drivers.lookup import NotFound
from stoker.engine.run.context import Context
from stoker.leases.terms import Terms
from stoker.services.nova.dialect import NOVA
from stoker.store.book import Reservation


def terms_of_flavor(flavor: Json) -> Json:
    """The fields that it gives a reservation."""
    specs, disk = flavor["extra_specs"], flavor["disk"] + flavor.get("OS-FLV-EXT-DATA:ephemeral", 0)
    size = {"VCPU": flavor["vcpus"], "MEMORY_MB": flavor["ram"], "DISK_GB": disk}
    size |= {k[10:]: int(v) for k, v in specs.items() if k.startswith("resources:") and int(v)}
    if any(name.startswith("CUSTOM_RESERVATION_") for name in size):
        raise BadInput(f"flavor {flavor['name']} is that of another reservation")
    return {"flavor": flavor["id"], "size": size, "specs": specs}


class Sizes:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._known: dict[tuple[str, str], Json] = {}

    async def look_up(
        self, wanted: Sequence[Reservation], booked: Sequence[Reservation] = ()
    ) -> None:
        """A flavor that is booked keeps the size that it had then."""
        for each in booked:
            own = {"size": each.size, "specs": each.specs} if each.flavor else {}
            self._known[each.flavor, each.network] = own
        try:
            for each in wanted:
                if (key := (each.flavor, each.network)) not in self._known and any(key):
                    self._known[key] = await self._read(each)
        except (NotFound, Refused) as error:
            raise BadInput(str(error)) from error

    async def _read(self, wanted: Reservation) -> Json:
        cloud = self._context.cloud
        directory = self._context.directory(cloud)
        if wanted.network:
            return {"network": await directory.id_of(Named("network", wanted.network))}
        key = await directory.id_of(Named("flavor", wanted.flavor))
        call = Call(NOVA, "GET", f"/flavors/{segment(key)}", microversion="2.61")
        return terms_of_flavor((await cloud.get(call))["flavor"])

    def filled(self, terms: Terms) -> Terms:
        found = [
            replace(e, **self._known.get((e.flavor, e.network), {}))
            for e in terms.reservations or ()
        ]
        return replace(terms, reservations=found) if found else terms


async def resolved(context: Context, terms: Terms) -> Terms:
    await (sizes := Sizes(context)).look_up(terms.reservations or ())
    return sizes.filled(terms)
