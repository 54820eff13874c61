"""Gives each entry of a plan the object that Heat has made for it. It writes nothing."""

from collections.abc import Iterator
from contextlib import suppress

from stoker.base.errors import BadInput
from stoker.base.values import Json, NotKnownYet, is_known
from stoker.cloud.errors import CloudError
from stoker.cloud.service import Call
from stoker.drivers.base import State
from stoker.drivers.collection import RestDriver
from stoker.drivers.marker import Marker
from stoker.drivers.records import Group, Record, TimedRecord
from stoker.drivers.registry import IN_THE_CLOUD
from stoker.engine.children import ChildDriver
from stoker.engine.model.ledger import ALSO_NEEDS
from stoker.engine.model.plan import DesiredResource
from stoker.engine.run.context import Context
from stoker.heat_migration.tree import HeatResource, HeatStack
from stoker.services.heat.dialect import HEAT
from stoker.services.heat.signalled import ScalingPolicy
from stoker.services.heat.stack import GONE
from stoker.services.heat.values import RandomString
from stoker.services.nova.key_pair import GeneratedKey
from stoker.stacks.container_types import GROUPS
from stoker.stacks.group_types import AutoScalingGroup, ResourceGroup
from stoker.stacks.matching import StackMatching
from stoker.stacks.planner import StackPlan
from stoker.stacks.scope import identity
from stoker.stacks.spec import StackInputs
from stoker.store.records import Entry, Owner

_SCALING = [name for name, group in GROUPS.items() if issubclass(group, AutoScalingGroup)]
_NUMBERED = ResourceGroup.name
MOST_GAPS = 100_000


class NotAdopted(BadInput):
    def __init__(self, why: str) -> None:
        super().__init__(f"nothing was adopted: {why}")


class _NotThere(NotAdopted):
    pass


class LacksResource(NotAdopted):
    def __init__(self, path: str) -> None:
        super().__init__(
            f"with these parameters the template gives {path}, which Heat does not have"
        )
        self.path = path


def _resource_path(entry: Entry) -> str:
    """A helper has no label, and lies just under its resource."""
    return entry.path if entry.label else entry.path.rpartition("/")[0]


def by_path(stack: HeatStack, prefix: str = "") -> Iterator[tuple[str, HeatResource]]:
    """Under Stoker's paths. It numbers the members of a scaling group, the oldest first."""
    resources = list(stack.resources.values())
    names = [each.name for each in resources]
    if stack.parent and stack.parent.type in _SCALING:
        resources.sort(key=lambda each: (each.shown["creation_time"], each.name))
        names = [str(number) for number in range(len(resources))]
    for name, resource in zip(names, resources, strict=True):
        yield prefix + name, resource
        if resource.nested:
            yield from by_path(resource.nested, f"{prefix}{name}/")


def inherit(spec: StackInputs, owner: Owner, stack: HeatStack) -> None:
    """What Heat's groups have come to, and what its templates know themselves by."""
    nests = {f"{path}/": (each.nested, each.type) for path, each in by_path(stack) if each.nested}
    spec.kept_ids = {
        path: each.id
        for path, each in by_path(stack)
        if each.id and (each.nested or each.declared_kind not in IN_THE_CLOUD)
        if each.declared_kind != RandomString.name  # Heat may show its value as its id.
    }
    for prefix, (nested, sort) in {"": (stack, ""), **nests}.items():
        path = prefix[:-1]
        usual = identity(
            owner.name, path, spec.origin("", owner.id, path).own_id if path else owner.id
        )
        heats = identity(nested.name, "", nested.id)
        if sort == _NUMBERED:
            last = max((int(each) for each in nested.resources if each.isdecimal()), default=0)
            gaps = map(str, range(min(last, MOST_GAPS)))
            spec.groups[path] = {"removed": {n: n for n in gaps if n not in nested.resources}}
        elif sort in _SCALING:
            spec.groups[path] = {"first": 0, "size": len(nested.resources), "is_adopted": True}
        elif nested.id:
            spec.adopted_values[prefix] = {name: [usual[name], heats[name]] for name in usual}


class HeatMatching(StackMatching):
    """Finds each resource's object by the id that Heat has recorded."""

    keeps_addresses = False  # Whether the service is to take over Heat's own address.

    def __init__(
        self, context: Context, owner: Owner, stack: HeatStack, planned: StackPlan
    ) -> None:
        super().__init__(context, owner, planned)
        self.resources = dict(by_path(stack))
        # Of a stack that has failed, it takes what is there. The next apply mends the rest.
        self.is_lenient = stack.status.endswith("_FAILED")
        self._taken = {each.id for each in self.resources.values()}

    async def run(self) -> None:
        try:
            await super().run()
        except CloudError as error:
            raise NotAdopted(self.ledger.mask(str(error))) from error
        if self.is_lenient:
            await self._claim_the_rest()
            return
        unplanned = [p for p, each in self.resources.items() if p not in self.visited and each.id]
        if unplanned:
            raise NotAdopted(
                f"Heat has {', '.join(unplanned[:5])}, which the template "
                "does not give with these parameters"
            )

    async def _claim_the_rest(self) -> None:
        """What a failed update has left, and what depends on a resource that is not there."""
        matched = {entry.path for entry in self.ledger.entries.values()}
        for path, resource in self.resources.items():
            kind = resource.declared_kind
            if path in matched or not resource.id or resource.nested:
                continue
            if kind and kind not in IN_THE_CLOUD:
                continue
            if not resource.kind or resource.policy is None:
                raise NotAdopted(f"{path} is left from a failed change: update the stack in Heat")
            found = (await self.ledger.drivers[kind].locate([resource.id])).get(resource.id)
            if found:
                fields: Json = found.fields | {ALSO_NEEDS: []}
                label = resource.shown["resource_type"]
                entry = self.ledger.claim(path, kind, label, found.seen, "Heat has left it", fields)
                entry.retain = resource.policy == "retain"
                entry.snapshot = resource.policy == "snapshot"

    async def _fill(self, desired: DesiredResource, entry: Entry) -> bool:
        resource = self.resources.get(_resource_path(entry))
        if not self.is_lenient or desired.kind == Group.name:
            return await super()._fill(desired, entry)
        if not resource or resource.status in ("INIT_COMPLETE", GONE):
            return False
        if isinstance(self.ledger.driver(entry), Record) and resource.status.endswith("_FAILED"):
            return False
        with suppress(NotKnownYet, _NotThere):
            return is_known(desired.fields()) and await super()._fill(desired, entry)
        return False

    def _resource(self, entry: Entry) -> HeatResource:
        path = _resource_path(entry)
        if not (resource := self.resources.get(path)):
            raise LacksResource(path)
        return resource

    async def _attributes(self, entry: Entry) -> Json:
        if "attributes" in (resource := self._resource(entry)).shown:
            return dict(resource.shown["attributes"])
        reply = await self.context.cloud.get(Call(HEAT, "GET", resource.address))
        return dict(reply["resource"].get("attributes") or {})

    async def recall(self, driver: Record, entry: Entry) -> Json:
        """What Heat has generated or heard. Nothing is made or waited for again."""
        if isinstance(driver, RandomString | GeneratedKey):
            known = await self._attributes(entry)
            names = ["value"] if isinstance(driver, RandomString) else ["public_key", "private_key"]
            if not known.get(names[0]):
                raise NotAdopted(f"Heat does not reveal the value of {entry.path}")
            return {name: known.get(name) or "" for name in names}
        seen = await super().recall(driver, entry)
        if isinstance(driver, ScalingPolicy) and self.keeps_addresses:
            known = await self._attributes(entry)
            kept = {name: known[name] for name in ("alarm_url", "signal_url") if known.get(name)}
            self.planned.stack.spec.kept_attributes[entry.path] = kept
        if not isinstance(driver, TimedRecord):
            return seen
        known = await self._attributes(entry) if driver.listens_to(entry.path, entry.fields) else {}
        heard = {"data": known.get("data") or known.get("Data") or "{}", "outputs": known}
        return seen | heard

    async def locate(self, desired: DesiredResource, entry: Entry) -> bool:
        driver = self.ledger.driver(entry)
        entry.fields, entry.names = await self.gateway.resolve(desired.fields(), driver, {})
        if isinstance(driver, ChildDriver):
            raise NotAdopted(f"{entry.path} is another service's {driver.name}")
        name = str(entry.fields.get("name", ""))
        is_unnamed = bool(desired.default_name) and name.startswith(desired.default_name)
        has_id = entry.label and (isinstance(driver, RestDriver) or is_unnamed)
        if driver.has_natural_key and not has_id:
            entry.cloud_id = next((each["id"] for each in await self.gateway.search(entry)), "")
        elif entry.label:
            entry.cloud_id = driver.id_from_heat(self._resource(entry).id)
        else:
            entry.cloud_id = await self._helper(entry, desired)
        if not entry.cloud_id or not await self.gateway.read(entry):
            raise _NotThere(f"the {driver.name} of {entry.path} is not there")
        condition = driver.condition(entry.seen)
        if condition.state is not State.READY and not self.is_lenient:
            raise NotAdopted(f"{entry.path} is not well: {condition.reason}")
        if (marker := Marker.on(entry.seen)) and not driver.expendable:  # A rule keeps its marker.
            raise NotAdopted(
                f"{entry.path} is marked as part of another stack, whose id "
                f"starts {marker.owner[:8]}"
            )
        if is_unnamed:
            adopted = self.planned.stack.spec.adopted_values.setdefault(entry.path, {})
            adopted["name"] = [entry.fields["name"], entry.seen["name"]]
            entry.fields["name"] = entry.seen["name"]
        return True

    async def _helper(self, entry: Entry, desired: DesiredResource) -> str:
        """A port or volume that Heat or Nova has made for a server."""
        main = self.planned.stack.desired_resources[_resource_path(entry)]
        found = await self.existing.helper(desired, main, self._resource(entry).id, self._taken)
        if found and found.seen["id"] in self._taken:  # Another helper has taken it meanwhile.
            return await self._helper(entry, desired)
        self._taken.add(object_id := str(found.seen["id"]) if found else "")
        return object_id
