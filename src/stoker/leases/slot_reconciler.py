"""Decides, in each step, what a lease's reserved slots and floating IPs need."""

from collections.abc import Callable, Mapping
from functools import partial

from stoker.base.values import Json
from stoker.drivers.obstacle import project_of
from stoker.engine.controller.controller import StepSummary
from stoker.engine.model.plan import single_plan
from stoker.leases.host_reconciler import HostReconciler
from stoker.leases.workspace import SCHEDULING, Workspace
from stoker.services.blazar import slots
from stoker.services.blazar.host_pools import FREE_POOL, STOKERS
from stoker.store.book import ADDRESSES, HOSTS, Allotment, Lease, Reservation
from stoker.store.records import Phase

CHECK_EVERY = 60.0  # What was deleted by hand is made again after so long at the latest.
BLAZARS = "(blazar)"  # Ends the path of the slots that Blazar had made before a lease moved here.
DISPOSABLE = [
    each.name
    for each in (
        slots.SlotPool,
        slots.SlotClass,
        slots.SlotInventory,
        slots.SlotProvider,
        slots.SlotFlavor,
        slots.LeasedAddress,
    )
]


def parts_scope(lease: Lease, reservation: Reservation) -> str:
    return f"{lease.scope}/parts/{reservation.id}"


class SlotReconciler:
    """Each object has a task of its own. Whatever is not kept here, the controller deletes."""

    def __init__(
        self,
        work: Workspace,
        lease: Lease,
        hosts: Mapping[int, HostReconciler],
        summary: StepSummary,
        delete: Callable[[Json], None],
    ) -> None:
        self._work, self._lease, self._hosts = work, lease, hosts
        self._summary, self._delete = summary, delete
        self.reservations = [each for each in lease.reservations if each.type != HOSTS]
        self.allotments = work.book.allotments_of(lease) if self.reservations else []
        self.is_short = False  # It lacks something that it has booked.

    def prepare(self) -> None:
        work, lease = self._work, self._lease
        for reservation in self.reservations if lease.start <= work.now else ():
            scope = parts_scope(lease, reservation)
            own = [each for each in self.allotments if each.reservation_id == reservation.id]
            if lease.end <= work.now:
                self._close(scope, reservation)
            elif reservation.type == ADDRESSES:
                self._keep_addresses(scope, reservation, own)
            else:
                self._keep_slots(scope, reservation, own)

    def _keep(self, scope: str, kind: str, fields: Json) -> bool:
        """Whether it has been seen as it should be. A check that is under way does not count."""
        work = self._work
        work.scopes_in_use.add(scope)
        if (task := work.tasks.get(scope)) and task.is_done:
            work.reached[scope] = task.goal
            if work.now > task.ended_at + CHECK_EVERY:
                work.tasks.redo(scope)
        task = work.tasks.execute(scope, fields, partial(single_plan, scope, kind, fields))
        if work.reached.get(scope) == fields and not task.has_given_up:
            return True
        self.is_short |= task.has_given_up
        return self._summary.count(f"its {kind}", task)

    def _keep_addresses(self, scope: str, reservation: Reservation, own: list[Allotment]) -> None:
        work = self._work
        for each in own:
            # The last lease that had it may still be giving it back.
            earlier = (
                e for e in work.ledger.under("leases") if e.path.endswith(f"/{each.address}")
            )
            if any(e.cloud_id and not e.path.startswith(scope) for e in earlier):
                self._summary.waits.append(each.address)
                continue
            fields = {
                "floating_network_id": reservation.network,
                "floating_ip_address": each.address,
                "project_id": self._lease.project_id,
                "tags": ["blazar", f"reservation:{reservation.id}"],
            }
            self._keep(f"{scope}/{each.address}", slots.LeasedAddress.name, fields)

    def _keep_slots(self, scope: str, reservation: Reservation, own: list[Allotment]) -> None:
        work, project, name = self._work, self._lease.project_id, slots.class_name(reservation.id)
        has_class = self._keep(f"{scope}/class", slots.SlotClass.name, {"name": name})
        ready = []
        for allotment in own:
            reconciler = self._hosts[allotment.host_id or 0]
            host, path = reconciler.host, f"{scope}/slots/{reconciler.host.name}"
            reconciler.has_slots = True
            work.scopes_in_use |= {path, path + BLAZARS}
            pools = [each["name"] for each in work.inventory.aggregates_of(host.name)]
            if fault := work.inventory.service_fault(host.name):
                self._summary.warnings.append(f"{host.name}: {fault}")
                self.is_short = True
            elif FREE_POOL not in pools or reconciler.holder:  # Its last lease still has it.
                where = self._summary.failures if host.reason else self._summary.waits
                where.append(
                    f"{host.name} is not free yet" + f": {host.reason}" * bool(host.reason)
                )
                self.is_short |= bool(host.reason)
                continue
            ready.append(host.name)
            node = host.facts["hypervisor_hostname"]
            fields = {"class": name, "provider": slots.provider_id(node)}
            total = allotment.count - sum(e.seen["total"] for e in work.ledger.at(path + BLAZARS))
            if fault or total <= 0:
                continue
            scope_of_provider = reconciler.provider_scope
            if self._keep(scope_of_provider, slots.SlotProvider.name, {"node": node}) and has_class:
                self._keep(path, slots.SlotInventory.name, fields | {"total": total})
        metadata = {
            "reservation": reservation.id,
            "filter_tenant_id": project,
            STOKERS: self._lease.id,
        }
        pool = {"name": reservation.id, "hosts": ready, "metadata": metadata}
        self._keep(f"{scope}/pool", slots.SlotPool.name, pool)
        specs = reservation.specs | {
            "aggregate_instance_extra_specs:reservation": reservation.id,
            f"resources:{name}": "1",
        }
        specs.pop("blazar:preemptible", None)
        flavor = {"flavor": reservation.id, "size": reservation.size, "specs": specs}
        self._keep(f"{scope}/flavor", slots.SlotFlavor.name, flavor | {"projects": [project]})

    def _close(self, scope: str, reservation: Reservation) -> None:
        """The flavor goes first, so that no more servers come. The class goes last."""
        work, lease = self._work, self._lease
        paths = {e.path for e in work.ledger.under(scope) if e.phase is not Phase.TOMBSTONE}
        if not (reservation.is_of_slots and paths - {f"{scope}/flavor"}):
            return
        work.watched_lessees.add(lease.project_id)
        work.watched_projects.add(lease.project_id)
        listed = work.inventory.of_lessees.get(lease.project_id)
        name = slots.flavor_name(reservation.id)
        own = [
            server
            for server in listed or ()
            if (project_of(server), server["flavor"].get("original_name"))
            == (lease.project_id, name)
        ]
        for server in own:
            self._delete(server)
        is_closed = f"{scope}/flavor" not in paths and work.is_sure_of(f"{scope}/flavor")
        may_get_more = work.inventory.scheduling.get(lease.project_id, True) and (
            work.now < max(lease.end, work.started_at) + SCHEDULING
        )
        if listed is None or own or may_get_more or not is_closed:
            work.scopes_in_use |= paths - {f"{scope}/flavor"}
            self._summary.waits += ["its servers"] * (not own)
        elif any(path.startswith(f"{scope}/slots/") for path in paths):
            work.scopes_in_use.add(f"{scope}/class")
