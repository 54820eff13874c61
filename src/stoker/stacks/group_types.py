"""The types of group: what each takes, how it names its members, and what it tells of them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from stoker.base.values import Json, map_leaves, shaping
from stoker.drivers.registry import TYPES
from stoker.hot.evaluate import dig
from stoker.hot.source import Map
from stoker.schema import coerce
from stoker.schema.limits import MOST_RESOURCES
from stoker.schema.properties import (
    TEXT,
    Prop,
    PropertyError,
    Schema,
    at_least,
    mapping,
    one_of,
)
from stoker.stacks.containers import NoSuchMember
from stoker.stacks.groups import GroupNode
from stoker.stacks.nodes import TemplateNode

_BATCH: Schema = {
    "max_batch_size": at_least(1, default=1, doc="The most members that change at once."),
    "pause_time": at_least(0, coerce.number, default=0, doc="Seconds to wait between batches."),
}
_IN_SERVICE = at_least(0, default=0, doc="So many members stay in service during an update.")
_ROLLING = Prop(keys={"min_in_service": _IN_SERVICE, **_BATCH}, doc="Updates members in batches.")
_BATCH_CREATE = Prop(keys=_BATCH, doc="Creates members in batches.")
_MEMBER: Schema = {
    "type": Prop(required=True, doc="A resource type, or a template's file."),
    "properties": Prop(mapping, doc="Each member's properties."),
    "metadata": Prop(mapping, doc="Each member's metadata."),
}
_ATTRIBUTES = {
    "refs": "A list of the members' ids.",
    "refs_map": "The members' ids, by name.",
    "attributes": "Followed by an attribute's name: that attribute of each member, by name.",
    "removed_rsrc_list": "The indexes that removal policies have removed.",
    "outputs": "Followed by an attribute's name: that attribute of each member, by name.",
    "outputs_list": "The same, as a list.",
    "current_size": "The number of members.",
    "deploy_stdouts": "Each server's standard output, by its key.",
    "deploy_stderrs": "Each server's standard error, by its key.",
    "deploy_status_codes": "Each server's exit code, by its key.",
}
_SIZE = Prop(coerce.integer, required=True, bounds=(0, MOST_RESOURCES))


def _index_var(value: Any) -> str:
    if len(text := coerce.text(value)) < 3:
        raise ValueError("must be at least 3 characters long")
    return text


class ResourceGroup(GroupNode):
    name, definition_key = "OS::Heat::ResourceGroup", "resource_def"
    doc = "A number of resources that are all alike."
    skips_nulls = True
    properties: ClassVar[Schema] = {
        "count": replace(_SIZE, required=False, default=1, doc="The number of members."),
        "index_var": Prop(
            _index_var, default="%index%", doc="Text in the properties that becomes the index."
        ),
        "resource_def": Prop(keys=_MEMBER, required=True, doc="The definition of a member."),
        "removal_policies": Prop(
            items=Prop(keys={"resource_list": Prop(items=TEXT, doc="Indexes or ids of members.")}),
            doc="Members to remove. Their indexes are not used again.",
        ),
        "removal_policies_mode": one_of(
            "append",
            "update",
            default="append",
            doc="With `update`, earlier removals are forgotten.",
        ),
    }
    update_policy: ClassVar[Schema] = {"rolling_update": _ROLLING, "batch_create": _BATCH_CREATE}
    attribute_docs = _ATTRIBUTES
    attributes = ("refs", "refs_map", "attributes", "removed_rsrc_list")

    def _roster(self, settings: Json) -> tuple[int, Iterator[str]]:
        # Each index that is not to be used again, with the word by which it was named.
        before = self.stack.spec.groups.get(self.path, {}).get("removed", {})
        removed = dict(before) if shaping(settings["removal_policies_mode"]) == "append" else {}
        existing = self._existing
        by_word = {word: name for name, word in (*before.items(), *existing.items())}
        for policy in map(shaping, shaping(settings.get("removal_policies", []))):
            for word in map(shaping, shaping(policy.get("resource_list", []))):
                is_name = word in existing or word in before or (word.isdecimal() and not existing)
                if name := word if is_name else by_word.get(word):
                    removed[name] = word
        self.stack.memory[self.path] = {"removed": removed}
        return shaping(settings["count"]), (
            n for n in map(str, itertools.count()) if n not in removed
        )

    def _definition(self, settings: Json, name: str) -> Json:
        placeholder, definition = (
            shaping(settings["index_var"]),
            super()._definition(settings, name),
        )
        numbered = map_leaves(
            definition.get("properties"),
            lambda x: x.replace(placeholder, name) if isinstance(x, str) else x,
        )
        return definition | {"properties": numbered}

    def _own_attribute(self, members: dict[str, TemplateNode], path: Sequence[Any]) -> Any:
        if path[:1] == ["removed_rsrc_list"]:
            return dig(sorted(self.stack.memory[self.path]["removed"]), path[1:])
        return super()._own_attribute(members, path)


class ResourceChain(GroupNode):
    name = "OS::Heat::ResourceChain"
    doc = "Resources of several types that get the same properties, created one after another."
    properties: ClassVar[Schema] = {
        "resources": Prop(items=TEXT, required=True, doc="The members' types or files, in order."),
        "concurrent": Prop(coerce.boolean, doc="Whether all are created at once."),
        "resource_properties": Prop(mapping, doc="Each member's properties."),
    }
    attribute_docs = _ATTRIBUTES
    attributes = ("refs", "attributes")

    def _roster(self, settings: Json) -> tuple[int, Iterator[str]]:
        size = len(shaping(settings["resources"]))
        return size, map(str, range(size))

    def _definition(self, settings: Json, name: str) -> Json:
        return {
            "type": settings["resources"][int(name)],
            "properties": settings.get("resource_properties"),
        }

    def _written(self) -> Map:
        written = Map(self.position.written.place)
        if isinstance(own := self.position.written.get("properties"), Map):
            written["properties"] = own.get("resource_properties")
            written.lines = {
                "type": own.at("resources").line,
                "properties": own.at("resource_properties").line,
            }
        return written

    def _is_chained(self, settings: Json) -> bool:
        return not shaping(settings.get("concurrent"))

    def check_spelling(self) -> None:
        self._check_names(self.properties)
        types = dig(self._properties(False), ["resources"])
        for index, type_name in enumerate(types if isinstance(types, list) else ()):
            self._check_member(
                str(index), type_name, self._written(), self.position.file, self.position.through
            )


class AutoScalingGroup(GroupNode):
    name, definition_key = "OS::Heat::AutoScalingGroup", "resource"
    doc = "A group that scaling policies resize. Its oldest members are removed first."
    properties: ClassVar[Schema] = {
        "resource": Prop(
            keys={
                **_MEMBER,
                "description": Prop(doc="A note for readers of the template."),
                "update_policy": Prop(mapping, doc="Each member's update policy."),
                "deletion_policy": one_of(
                    "Delete", "Retain", "Snapshot", doc="Each member's deletion policy."
                ),
            },
            required=True,
            doc="The definition of a member.",
        ),
        "min_size": replace(_SIZE, doc="The fewest members."),
        "max_size": at_least(0, required=True, doc="The most members."),
        "desired_capacity": replace(
            _SIZE, required=False, doc="The size to start with, and to take whenever this changes."
        ),
        "cooldown": Prop(coerce.integer, default=0, doc="The fewest seconds between two scalings."),
        "rolling_updates": replace(_ROLLING, default={}),
    }
    attribute_docs = _ATTRIBUTES
    attributes: ClassVar[tuple[str, ...]] = (
        "outputs",
        "outputs_list",
        "current_size",
        "refs",
        "refs_map",
    )

    def _roster(self, settings: Json) -> tuple[int, Iterator[str]]:
        keys = ("min_size", "max_size", "desired_capacity", "cooldown")
        terms = {key: shaping(settings.get(key)) for key in keys}
        least, most, desired, _ = terms.values()
        if most < least:
            raise PropertyError(["max_size"], "cannot be less than min_size")
        if desired is not None and not least <= desired <= most:
            raise PropertyError(["desired_capacity"], "must be from min_size to max_size")
        before = self.stack.spec.groups.get(self.path, {})
        before = before if "size" in before else {"first": 0, "size": 0}
        # What a policy has made of its size stands, until the template asks for another.
        asked = desired is not None and desired != before.get("desired_capacity")
        if before.get("is_adopted") and "desired_capacity" not in before:
            asked = False
        memory = resized(before | terms, desired if asked else before["size"])
        self.stack.memory[self.path] = memory
        return memory["size"], map(str, itertools.count(memory["first"]))

    def _pacing(self, settings: Json, final: bool) -> Json:
        return {"rolling_update": settings["rolling_updates"]}

    def _member(self, members: dict[str, TemplateNode], name: str) -> TemplateNode | None:
        return {str(index): node for index, node in enumerate(members.values())}.get(name)

    def _check_own_attribute(self, path: Sequence[Any]) -> None:
        if path[0] in ("outputs", "outputs_list"):
            self._check_of_members(path[1:])
        elif path[0] not in (*self.attributes, "show"):
            raise NoSuchMember(str(self._refuse_attribute(path[0], self.attributes)))

    def _own_attribute(self, members: dict[str, TemplateNode], path: Sequence[Any]) -> Any:
        match path:
            case ["current_size", *_]:
                return len(members)
            case ["outputs" | "outputs_list" | "show"]:
                return None
            case ["outputs", *rest]:
                return super()._own_attribute(members, ["attributes", *rest])
            case ["outputs_list", *rest]:
                return [node.attribute(rest) for node in members.values()]
        return super()._own_attribute(members, path)


def resized(memory: Json, size: int) -> Json:
    """What a scaling group remembers once it has been asked for this size."""
    size = max(memory["min_size"], min(size, memory["max_size"], MOST_RESOURCES))
    return memory | {"size": size, "first": memory["first"] + max(memory["size"] - size, 0)}


def _for_many(type_name: str) -> Schema:
    shared = {k: v for k, v in (TYPES[type_name].properties or {}).items() if k != "server"}
    return {
        "servers": Prop(mapping, required=True, doc="The servers' ids, each under any key."),
        **shared,
    }


class SoftwareDeploymentGroup(GroupNode):
    name, aliases = "OS::Heat::SoftwareDeploymentGroup", ("OS::Heat::SoftwareDeployments",)
    doc = "The same `SoftwareDeployment` on several servers."
    member_type: ClassVar[str] = "OS::Heat::SoftwareDeployment"
    properties = _for_many(member_type)
    update_policy: ClassVar[Schema] = {
        "rolling_update": replace(_ROLLING, keys=_BATCH),
        "batch_create": _BATCH_CREATE,
    }
    attribute_docs = _ATTRIBUTES
    attributes = ("deploy_stdouts", "deploy_stderrs", "deploy_status_codes")
    _keys: dict[str, str]  # Each member's key in `servers`, by its name.

    def _settings(self, final: bool) -> Json:
        super()._settings(final)
        return dict(self._properties(final))  # The members translate them again.

    def _roster(self, settings: Json) -> tuple[int, Iterator[str]]:
        servers = shaping(settings["servers"])
        if any("/" in name or not name for name in servers):
            raise PropertyError(["servers"], "cannot have a key that is empty or holds a '/'")
        self._keys = {self._member_name(key): key for key in servers}
        return len(servers), iter(self._keys)

    def _member_name(self, key: str) -> str:
        """Paths are shown everywhere, so a key that is a secret gets a name of its own."""
        name = f"hidden-{self.stack.spec.signature(f'{self.path}//{key}')[:8]}"
        is_secret = self.stack.findings.secrets.masked(key) != key
        existing = self._existing  # A member keeps the name that it was made with.
        return name if name in existing or (is_secret and key not in existing) else key

    def _member(self, members: dict[str, TemplateNode], name: str) -> TemplateNode | None:
        return next((node for own, node in members.items() if self._keys[own] == name), None)

    def _definition(self, settings: Json, name: str) -> Json:
        shared = {key: value for key, value in settings.items() if key != "servers"}
        return {
            "type": self.member_type,
            "properties": shared | {"server": dig(settings["servers"], [self._keys[name]])},
        }

    def check_spelling(self) -> None:
        self._check_names(self.properties)
        self.stack.signal_users.append(self.path)

    def _check_own_attribute(self, path: Sequence[Any]) -> None:
        """Any name will do, as configs declare their own outputs."""

    def _own_attribute(self, members: dict[str, TemplateNode], path: Sequence[Any]) -> Any:
        if not path:
            return super()._own_attribute(members, path)
        name = path[0].removesuffix("s") if path[0] in self.attributes else path[0]
        by_key = {self._keys[own]: node.attribute([name]) for own, node in members.items()}
        return dig(by_key, path[1:])


class StructuredDeploymentGroup(SoftwareDeploymentGroup):
    name, aliases = "OS::Heat::StructuredDeploymentGroup", ("OS::Heat::StructuredDeployments",)
    doc = "The same `StructuredDeployment` on several servers."
    member_type = "OS::Heat::StructuredDeployment"
    properties = _for_many(member_type)
