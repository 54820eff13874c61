"""The drivers for a lease or a managed host that is a resource of a stack."""

from collections.abc import Sequence
from functools import partial

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.drivers.base import Item
from stoker.drivers.obstacle import Nature, Obstacle
from stoker.engine.children import ChildDriver, refusing
from stoker.engine.model.outcome import Verdict
from stoker.engine.run.context import Context
from stoker.leases import hosts, operations
from stoker.leases.view import as_blazar_host, as_blazar_lease
from stoker.store.book import Book, Host, Lease, Subject


def _trouble(subject: Subject) -> str:
    if not subject.outcome:
        return "no worker is moving the hosts: an operator has to run `stoker worker`"
    return "" if subject.outcome == Verdict.DONE.name else subject.reason or subject.status


class BookedLease(ChildDriver):
    """Its times are as they were written. One that is relative counts from when it was sent."""

    name, api = "lease", "reservation"
    rewritable = ("name", "start_date", "end_date", "before_end_date", "reservations")
    holds_data = True

    def find_lease(self, item: Item) -> Lease | None:
        book = Book(self.context.store)
        named = (
            filter(None, [book.find_lease(item.id)])
            if item.id
            else book.leases(item.fields["name"])
        )
        return next((e for e in named if e.origin == str(item.marker) and not e.deleted_at), None)

    def read_child(self, item: Item) -> Json | None:
        if not (lease := self.find_lease(item)):
            return None
        shown = {"id": lease.id, "trouble": _trouble(lease), "is_going": lease.is_going}
        return shown | {"attributes": as_blazar_lease(lease)}

    def claims(self, fields: Json) -> set[str]:
        return {f"lease:{fields['name']}"}

    async def put(self, item: Item) -> str:
        context, lease = self.context, self.find_lease(item)
        fields = {k: v for k, v in item.fields.items() if not lease or k in item.prepared}
        if lease and item.prepared.keys() & {"end_date", "before_end_date"}:
            # A lease stores this time as a distance from its end.
            fields["before_end_date"] = item.fields.get("before_end_date")
        with refusing():
            now = context.cloud.clock.now()
            if lease:
                terms_for = partial(operations.terms_from, fields, now=now)
                return (await operations.change(context, lease.id, terms_for)).id
            terms = operations.terms_from(fields, None, now)
            project = await operations.lessee(context, None)
            return (await operations.request(context, project, terms, str(item.marker))).id

    def remove(self, item: Item) -> str:
        return operations.delete(self.context, item.id).id

    async def work(self, child_id: str, context: Context) -> None:
        await operations.settle(context, child_id)

    def blockers(self, child_id: str) -> list[Json]:
        return Book(self.context.store).lease(child_id).blockers

    def delete_command(self, item: Item) -> str:
        return f"stoker lease delete {item.id}"


class EnrolledHost(ChildDriver):
    name, api = "managed host", "reservation"
    fixed = ("name",)
    rewritable = ("extra_capability",)
    exclusive = check_before_delete = True

    def _find(self, item: Item) -> Host | None:
        return next(
            (h for h in Book(self.context.store).hosts() if h.origin == str(item.marker)), None
        )

    def read_child(self, item: Item) -> Json | None:
        if not (host := self._find(item)):
            return None
        shown = {"id": str(host.id), "trouble": _trouble(host), "is_going": host.is_going}
        return shown | {"attributes": as_blazar_host(host)}

    def claims(self, fields: Json) -> set[str]:
        return {f"managed host:{fields['name']}"}

    async def put(self, item: Item) -> str:
        context, properties = self.context, item.fields.get("extra_capability", {})
        with refusing():
            (facts,) = await hosts.inspect(context, [item.fields["name"]])
            name = str(facts["service_name"])
            with context.store.write():
                if not self._find(item) and Book(context.store).hosts(name):
                    raise BadInput(f"{name} is enrolled already, and not by this stack")
                hosts.enrol(context, [facts], properties, None, str(item.marker))
                before = item.seen.get("attributes", {}).get("extra_capability", {})
                hosts.change(context, name, {}, before.keys() - properties.keys())
        return name

    def remove(self, item: Item) -> str:
        with refusing():
            return hosts.withdraw(self.context, [item.id])[0]

    async def work(self, child_id: str, context: Context) -> None:
        await hosts.settle(context, [child_id])

    def blockers(self, child_id: str) -> list[Json]:
        return []

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        """The leases that have the host. A future lease counts only if no other host would do."""
        book, now = Book(self.context.store), self.cloud.clock.now()
        return [
            [
                Obstacle(
                    Nature.FOREIGN,
                    BookedLease.name,
                    lease.id,
                    f"has booked {host.name}",
                    f"stoker lease delete {lease.id}",
                    name=lease.name,
                )
                for host in filter(None, [self._find(item)])
                for booking in book.bookings_on(host)
                for lease in [book.lease(booking.lease_id)]
                if booking.start <= now or item.deleting
            ]
            for item in items
        ]

    def delete_command(self, item: Item) -> str:
        return f"stoker host remove {item.id}"
