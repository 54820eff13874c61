"""Gives each entry of a plan the object that Heat has made for it. It writes nothing."""

import asyncio
from collections.abc import Iterator

from stoker.base.errors import BadInput
from stoker.base.status import COMPLETE, Status
from stoker.base.values import Json
from stoker.cloud.errors import CloudError
from stoker.cloud.service import Call
from stoker.drivers.base import Driver, State
from stoker.drivers.collection import RestDriver
from stoker.drivers.compare import covers
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.records import Record, TimedRecord
from stoker.engine.children import ChildDriver
from stoker.engine.model.plan import DesiredResource, Fact, in_order
from stoker.engine.run.context import Context
from stoker.heat_migration.tree import HeatStack, Resource
from stoker.services.heat.dialect import HEAT
from stoker.services.heat.values import RandomString
from stoker.services.neutron.base import where
from stoker.services.nova.key_pair import GeneratedKey
from stoker.services.nova.server_volumes import VOLUMES
from stoker.stacks.leaves import Leaf
from stoker.stacks.planner import StackPlan
from stoker.stacks.scope import identity
from stoker.stacks.spec import StackInputs, own_id
from stoker.store.records import Entry, Owner, Phase, Progress

_SCALING, _NUMBERED = "OS::Heat::AutoScalingGroup", "OS::Heat::ResourceGroup"


class NotAdopted(BadInput):
    def __init__(self, why: str) -> None:
        super().__init__(f"nothing was adopted: {why}")


def _resource_path(entry: Entry) -> str:
    """A helper has no label, and lies just under its resource."""
    return entry.path if entry.label else entry.path.rpartition("/")[0]


def by_path(stack: HeatStack, prefix: str = "") -> Iterator[tuple[str, Resource]]:
    """Under Stoker's paths. It numbers the members of a scaling group, the oldest first."""
    resources = list(stack.resources.values())
    names = [each.name for each in resources]
    if stack.parent and stack.parent.type == _SCALING:
        resources.sort(key=lambda each: (each.shown["creation_time"], each.name))
        names = [str(number) for number in range(len(resources))]
    for name, resource in zip(names, resources, strict=True):
        yield prefix + name, resource
        if resource.nested:
            yield from by_path(resource.nested, f"{prefix}{name}/")


def inherit(spec: StackInputs, owner: Owner, stack: HeatStack) -> None:
    """What Heat's groups have come to, and what its templates know themselves by."""
    nests = {f"{path}/": (each.nested, each.type) for path, each in by_path(stack) if each.nested}
    for prefix, (nested, sort) in {"": (stack, ""), **nests}.items():
        path = prefix[:-1]
        usual = identity(owner.name, path, own_id(owner.id, path) if path else owner.id)
        heats = identity(nested.name, "", nested.id)
        if sort == _NUMBERED:
            gaps = map(str, range(max(map(int, nested.resources), default=0)))
            spec.groups[path] = {"removed": {n: n for n in gaps if n not in nested.resources}}
        elif sort == _SCALING:
            spec.groups[path] = {"first": 0, "size": len(nested.resources), "is_adopted": True}
        else:
            spec.adopted_values[prefix] = {name: [usual[name], heats[name]] for name in usual}


class Matching:
    def __init__(
        self, context: Context, owner: Owner, stack: HeatStack, planned: StackPlan
    ) -> None:
        self._cloud = context.cloud
        self._planned = planned
        self._resources = dict(by_path(stack))
        self.ledger = context.in_background().ledger(owner, planned.plan)
        self._gateway = context.gateway(self.ledger)
        self._tasks: dict[str, asyncio.Task[Entry]] = {}
        self._taken = {each.id for each in self._resources.values()}

    async def run(self) -> None:
        try:
            await self._visit(self._planned.plan.desired_resources)
        except CloudError as error:
            raise NotAdopted(self.ledger.mask(str(error))) from error
        finally:
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)
            await self._gateway.close()
        unplanned = [p for p, each in self._resources.items() if p not in self._tasks and each.id]
        if unplanned:
            raise NotAdopted(
                f"Heat has {', '.join(unplanned[:5])}, which the template "
                "does not give with these parameters"
            )
        self._spare_open_egress()

    async def _visit(self, desired_resources: list[DesiredResource]) -> None:
        """Side by side, so that they share their reads."""
        for desired in in_order(desired_resources):
            self._tasks[desired.path] = asyncio.create_task(self._match(desired))
        await asyncio.gather(*(self._tasks[desired.path] for desired in desired_resources))

    async def _match(self, desired: DesiredResource) -> Entry:
        leaders = [await self._tasks[path] for path in desired.after]
        if desired.unfold:
            await self._visit(desired.unfold())
        driver = self.ledger.drivers[desired.kind]
        entry = self.ledger.add(desired.path, desired.kind, desired.label)
        entry.fields, entry.names = await self._gateway.resolve(desired.fields(), driver, {})
        extras: Json = {}
        if isinstance(driver, Record):
            entry.seen = await self._recall(driver, entry)
        else:
            await self._locate(driver, entry)
            extras = {n: await driver.extra(self.ledger.item(entry), n) for n in desired.extras}
        entry.phase, entry.proven, entry.revision = Phase.LIVE, True, 1
        entry.status, entry.progress = Status.of("CREATE", COMPLETE), Progress.DONE
        entry.retain, entry.snapshot = desired.retain, desired.snapshot
        entry.after = [leader.id for leader in leaders]
        self.ledger.save(entry)
        seen = entry.seen if isinstance(driver, Record) else unmarked(entry.seen) | extras
        self._planned.plan.facts[desired.path] = Fact(entry.cloud_id, seen)
        return entry

    def _resource(self, entry: Entry) -> Resource:
        path = _resource_path(entry)
        if not (resource := self._resources.get(path)):
            raise NotAdopted(
                f"with these parameters the template gives {path}, which Heat does not have"
            )
        return resource

    async def _attributes(self, entry: Entry) -> Json:
        reply = await self._cloud.get(Call(HEAT, "GET", self._resource(entry).address))
        return dict(reply["resource"].get("attributes") or {})

    async def _recall(self, driver: Record, entry: Entry) -> Json:
        """What Heat has generated or heard. Nothing is made or waited for again."""
        if isinstance(driver, RandomString | GeneratedKey):
            known = await self._attributes(entry)
            names = ["value"] if isinstance(driver, RandomString) else ["public_key", "private_key"]
            if not known.get(names[0]):
                raise NotAdopted(f"Heat does not reveal the value of {entry.path}")
            return {name: known.get(name) or "" for name in names}
        seen = await driver.start(self.ledger.item(entry), entry.fields, ())
        if not isinstance(driver, TimedRecord):
            return seen
        known = await self._attributes(entry) if driver.listens_to(entry.path, entry.fields) else {}
        heard = {"data": known.get("data") or known.get("Data") or "{}", "outputs": known}
        return seen | heard | {"state": "done", "reason": "", "made": True}

    async def _locate(self, driver: Driver, entry: Entry) -> None:
        if isinstance(driver, ChildDriver):
            raise NotAdopted(f"{entry.path} is another service's {driver.name}")
        if driver.has_natural_key and not (entry.label and isinstance(driver, RestDriver)):
            entry.cloud_id = next((each["id"] for each in await self._gateway.search(entry)), "")
        else:
            entry.cloud_id = self._resource(entry).id if entry.label else await self._helper(entry)
        if not entry.cloud_id or not await self._gateway.look(entry):
            raise NotAdopted(f"the {driver.name} of {entry.path} is not there")
        if (condition := driver.condition(entry.seen)).state is not State.READY:
            raise NotAdopted(f"{entry.path} is not well: {condition.reason}")
        if (marker := Marker.on(entry.seen)) and not driver.expendable:  # A rule keeps its marker.
            raise NotAdopted(
                f"{entry.path} is marked as part of another stack, whose id "
                f"starts {marker.owner[:8]}"
            )
        node = self._planned.stack.nodes[_resource_path(entry)]
        assert isinstance(node, Leaf)
        if entry.fields.get("name", "").startswith(node.default_name):
            self._keep(entry, "name", entry.seen["name"])

    def _keep(self, entry: Entry, name: str, value: object) -> None:
        adopted = self._planned.stack.spec.adopted_values.setdefault(entry.path, {})
        adopted[name], entry.fields[name] = [entry.fields[name], value], value

    async def _helper(self, entry: Entry) -> str:
        """A port or volume that Heat or Nova has made for a server."""
        server_id, wanted = self._resource(entry).id, entry.fields
        if entry.kind == "port":
            found = await where(self._cloud, "/ports", "device_id", [server_id])
            wanted = {k: v for k, v in wanted.items() if k in ("network_id", "fixed_ips")}
        else:
            nova = self.ledger.driver(entry).peer("server", RestDriver)
            ids = [each["id"] for each in (await nova.one(server_id) or {}).get(VOLUMES, [])]
            volumes = filter(None, (await nova.peer("volume", RestDriver).fetch(ids)).values())
            found = [
                each | {"imageRef": each.get("volume_image_metadata", {}).get("image_id")}
                for each in volumes
                if not each["name"]
            ]
            wanted = {k: v for k, v in wanted.items() if k in ("size", "snapshot_id", "imageRef")}
        for each in sorted(found, key=lambda each: each["created_at"]):
            if each["id"] not in self._taken and covers(each, wanted):
                self._taken.add(each["id"])
                return str(each["id"])
        return ""

    def _spare_open_egress(self) -> None:
        """Without a marker, such a rule of the template's looks like one of Neutron's own."""
        for entry in self.ledger.entries.values():
            if entry.seen.get("default_egress") and entry.fields.get("default_egress") is False:
                self._keep(entry, "default_egress", True)
