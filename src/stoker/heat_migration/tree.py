"""A real Heat's stack, with all that is nested in it."""

import asyncio
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self
from urllib.parse import unquote

from stoker.base.errors import BadInput, suggestion
from stoker.base.values import Json
from stoker.cloud.client import Cloud
from stoker.cloud.errors import NoSuchService, Unavailable
from stoker.cloud.service import Call
from stoker.drivers.base import Driver
from stoker.drivers.collection import segment
from stoker.drivers.registry import DRIVERS, TYPES
from stoker.hot.environment import Registry
from stoker.services.heat.dialect import HEAT
from stoker.services.heat.stack import GONE, ask_heat, stack_path

MASKED = "******"
# Stoker cannot run these types, but it can delete what Heat has made for them.
_AWS_TYPES = {
    "AWS::EC2::Instance": "OS::Nova::Server",
    "AWS::EC2::Volume": "OS::Cinder::Volume",
    "AWS::EC2::VolumeAttachment": "OS::Cinder::VolumeAttachment",
}
# The kinds whose objects can be found from the id that Heat has recorded.
_TRACEABLE = {each.name for each in DRIVERS if each.heat_id or each.locate is not Driver.locate}


class NoSuchStack(BadInput):
    pass


async def list_stacks(cloud: Cloud) -> list[Json]:
    """The top stacks of our project. Only an admin is shown others, and their project."""
    listed = await cloud.collect(HEAT, "/stacks", "stacks", {"show_hidden": "True"})
    return [s for s in listed if s.get("project", cloud.identity.project_id) == cloud.project_id]


async def find_stack(cloud: Cloud, name: str) -> Json:
    try:
        stacks = await list_stacks(cloud)
    except NoSuchService as error:
        raise BadInput(str(error)) from error
    for stack in stacks:
        if name in (stack["stack_name"], stack["id"]):
            return stack
    hint = suggestion(name, (each["stack_name"] for each in stacks))
    raise NoSuchStack(f"Heat has no stack {name!r} in project {cloud.identity.project_name}{hint}")


def _link(found: Json, relation: str) -> tuple[str, str] | None:
    """The name and id of a stack. The rest of the address may be Heat's internal one."""
    for link in found["links"]:
        if link["rel"] == relation:
            name, stack_id = link["href"].rstrip("/").split("/")[-2:]
            return unquote(name), stack_id
    return None


@dataclass(eq=False)
class HeatResource:
    """One resource of a Heat stack, as Heat's API shows it."""

    stack: "HeatStack"
    shown: Json
    nested: "HeatStack | None" = None
    # From its events, if its definition is lost.
    failures: list[str] = field(default_factory=list)  # Why its deletes failed, the oldest first.
    recalled: Json = field(default_factory=dict)  # Its properties.

    @property
    def name(self) -> str:
        return str(self.shown["resource_name"])

    @property
    def path(self) -> str:
        return f"{self.stack.parent.path}/{self.name}" if self.stack.parent else self.name

    @property
    def address(self) -> str:
        return f"{self.stack.address}/resources/{segment(self.name)}"

    @property
    def id(self) -> str:
        """Of its object, if it still has one."""
        return "" if self.status == GONE else self.shown["physical_resource_id"] or ""

    @property
    def status(self) -> str:
        return str(self.shown["resource_status"])

    @cached_property
    def type(self) -> str:
        """What the registry has made of the type that was written."""
        return self._resolved[0]

    @property
    def declared_kind(self) -> str:
        """The name of Stoker's driver for its type, if there is one."""
        declared = None if self.nested else TYPES.get(_AWS_TYPES.get(self.type, self.type))
        return declared.kind if declared else ""

    @property
    def kind(self) -> str:
        """The same, but only if Stoker can find its object and so delete it in Heat's place."""
        return self.declared_kind if self.declared_kind in _TRACEABLE else ""

    @cached_property
    def _resolved(self) -> tuple[str, Registry]:
        registry = self.stack.parent._resolved[1] if self.stack.parent else self.stack.registry
        return registry.resolve(self.shown["resource_type"], self.name, "")

    @property
    def definition(self) -> Json | None:
        """None once a delete has begun, or if a failed update has left it behind."""
        template = self.stack.template
        found: Json | None = (template.get("resources") or template.get("Resources") or {}).get(
            self.name
        )
        return found

    def written(self, *names: str) -> Any:
        """A part of its definition, by its name in HOT or in CloudFormation."""
        definition = self.definition or {}
        return next((definition[name] for name in names if name in definition), None)

    @property
    def properties(self) -> Json:
        given = self.written("properties", "Properties")
        return given if isinstance(given, dict) else self.recalled

    @property
    def policy(self) -> str | None:
        """`delete`, `retain` or `snapshot`. None if only Heat can say."""
        above = self.stack.parent.policy if self.stack.parent else "delete"
        if above == "retain" or self.written("external_id") is not None:
            return "retain"
        if self.failures:  # Heat has tried to delete it, so it is not to be retained.
            return "delete"
        if above is None or self.definition is None:
            return None
        given = self.stack.value(self.written("deletion_policy", "DeletionPolicy") or "delete")
        return given and given.lower()


@dataclass(eq=False)
class HeatStack:
    """A top or nested stack, as Heat's API shows it."""

    name: str
    id: str
    parent: HeatResource | None = None
    shown: Json = field(default_factory=dict)
    template: Json = field(default_factory=dict)
    environment: Json = field(default_factory=dict)  # Only the root has one.
    resources: dict[str, HeatResource] = field(default_factory=dict)

    @classmethod
    async def read(cls, cloud: Cloud, name: str, stack_id: str) -> Self:
        root = cls(name, stack_id)
        listed = await cloud.collect(
            HEAT, f"{root.address}/resources", "resources", {"nested_depth": "100"}
        )
        stacks: dict[str, HeatStack] = {stack_id: root}
        for shown in listed:  # A nested stack's resources follow the one that holds it.
            if not (home := stacks.get((_link(shown, "stack") or ("", ""))[1])):
                raise Unavailable("Heat has listed a resource without the stack that it is in")
            resource = home.resources[shown["resource_name"]] = HeatResource(home, shown)
            if nested := _link(shown, "nested"):
                resource.nested = stacks[nested[1]] = HeatStack(*nested, resource)
        await asyncio.gather(*(each._fill(cloud) for each in stacks.values()))
        root.environment = await cloud.get(Call(HEAT, "GET", f"{root.address}/environment"))
        return root

    async def _fill(self, cloud: Cloud) -> None:
        """A nested stack may have been deleted since it was listed."""
        shown, template = await asyncio.gather(
            ask_heat(cloud, self.address, resolve_outputs="False"),
            ask_heat(cloud, f"{self.address}/template"),
        )
        self.shown, self.template = (shown or {}).get("stack", {}), template or {}

    @property
    def address(self) -> str:
        return stack_path(self.name, self.id)

    @property
    def status(self) -> str:
        return str(self.shown.get("stack_status", GONE))

    @property
    def is_forgotten(self) -> bool:
        """Heat no longer tells its definitions, nor their order."""
        return self.status.startswith("DELETE") and not any(
            each.definition for each in self.resources.values()
        )

    @property
    def registry(self) -> Registry:
        entries = dict(self.environment.get("resource_registry") or {})
        resources = entries.pop("resources", {})
        return Registry({k: v for k, v in entries.items() if isinstance(v, str)}, resources)

    def walk(self) -> Iterator[HeatResource]:
        for resource in self.resources.values():
            yield resource
            if resource.nested:
                yield from resource.nested.walk()

    def value(self, expression: Any) -> str | None:
        """The value of a string, a parameter or a reference, and None for anything else."""
        match expression:
            case str():
                return expression
            case {"get_resource": str(name)} | {"Ref": str(name)} if name in self.resources:
                resource = self.resources[name]
                return None if resource.nested else resource.shown["physical_resource_id"] or None
            case {"get_param": str(name)} | {"Ref": str(name)}:
                given = self.shown.get("parameters", {}).get(name)
                return given if isinstance(given, str) and given != MASKED else None
        return None


async def owners_in_heat(cloud: Cloud, except_for: Collection[str]) -> dict[str, str]:
    """By an object's id, the name of the Heat stack that has it. `except_for` has stacks' ids."""
    try:
        listed = [each for each in await list_stacks(cloud) if each["id"] not in except_for]
    except NoSuchService:
        return {}
    stacks = await asyncio.gather(
        *(HeatStack.read(cloud, s["stack_name"], s["id"]) for s in listed)
    )
    return {
        each.id: stack.name
        for stack in stacks
        for each in stack.walk()
        if each.id and each.written("external_id") is None
    }
