"""Turns described objects into a template's resources, with references and names for ids."""

import re
from collections.abc import Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from typing import Any

from stoker.base.values import Json, Named, leaves, map_leaves
from stoker.cloud.errors import CloudError
from stoker.drivers.base import Item
from stoker.drivers.directory import Directory
from stoker.drivers.lookup import NotFound
from stoker.drivers.marker import Marker, unmarked
from stoker.drivers.registry import LOOKUPS
from stoker.generator.objects import Described
from stoker.schema.properties import Prop, Schema
from stoker.stacks import hints

LONGEST_NAME = 40
_EMPTY: tuple[Any, ...] = (None, "", [], {})


def _word(text: str) -> str:
    text = re.sub(r"-[0-9a-f]{8}$", "", text)  # A default name ends in a digest.
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")[:LONGEST_NAME].rstrip("_")


class Writer:
    """Writes the resources of one template."""

    def __init__(self, objects: Sequence[Described], directory: Directory, *, is_copy: bool):
        self.warnings: list[str] = []
        self._objects = objects
        self._directory = directory
        self._is_copy = is_copy
        self._included = {each for found in objects for each in found.description.includes}
        self._names: dict[str, str] = {}
        self._references: dict[str, Json] = {}
        self._name_all()

    def _name_all(self) -> None:
        """An object with no name is called after the first one that it is tied to."""
        for found in sorted(self._objects, key=lambda each: not each.seen.get("name")):
            kind, own = _word(found.driver.name), _word(unmarked(found.seen).get("name") or "")
            tied = (self._names.get(x) for x in leaves(found.description.fields) if x)
            if not own[:1].isalpha() or own in self._names.values():
                own = "_".join(filter(None, (own or next(filter(None, tied), ""), kind)))
            own = own if own[0].isalpha() else f"{kind}_{own.removesuffix(f'_{kind}')}"
            taken, name, number = set(self._names.values()), own, 1
            while name in taken:
                name = f"{own}_{(number := number + 1)}"
            self._names[found.id] = name
            self._references[found.id] = {"get_resource": name}
            if url := found.seen.get(f"{getattr(found.driver, 'key', '')}_ref"):  # As in Barbican.
                self._references[url] = {"get_resource": name}
            for object_id, attribute in found.description.attributes.items():
                self._references[object_id] = {"get_attr": [name, attribute]}

    async def resources(self) -> Json:
        """Each comes after those that it refers to."""
        written = {self._names[each.id]: await self._resource(each) for each in self._objects}
        needs = {
            self._names[each.id]: [
                self._names[x]
                for x in leaves(each.description.fields)
                if x in self._names and x != each.id
            ]
            for each in self._objects
        }
        return {name: written[name] for name in TopologicalSorter(needs).static_order()}

    def id_of(self, name: str) -> str:
        return next(object_id for object_id, own in self._names.items() if own == name)

    async def _resource(self, found: Described) -> Json:
        name, description = self._names[found.id], found.description
        resource_type = found.driver.hot_types[description.variant]
        item = Item(found.id, Marker("", "", "", "", 0), {}, found.seen)
        usual = found.driver.defaults_for(item, description.fields)
        fields = {k: v for k, v in description.fields.items() if k not in usual or v != usual[k]}
        self.warnings += [f"{name}: {each}" for each in description.omissions]
        own: Json = {} if self._is_copy else {"import": found.id}
        own |= {"ignore_changes": description.ignored} if description.ignored else {}
        body: Json = {
            "type": resource_type.name,
            "metadata": own and {hints.KEY: own},
            "properties": await self._properties(resource_type.properties or {}, fields, name),
        }
        return {key: value for key, value in body.items() if value}

    async def _properties(self, schema: Schema, fields: Json, name: str) -> Json:
        """Values that the template would get anyway are left out."""
        found: Json = {}
        for key, prop in schema.items():
            if not isinstance(prop, Prop) or (prop.api or key) not in fields:
                continue
            value = fields[prop.api or key]
            is_usual = value in (prop.default, prop.unset) or prop.api == "project_id"
            if value is None and prop.null_is_blank:
                found[key] = None
            elif (prop.required or not is_usual) and value not in _EMPTY:
                if (written := await self._value(prop, value, name)) not in _EMPTY:
                    found[key] = written
        return found

    async def _value(self, prop: Prop, value: Any, name: str) -> Any:
        if prop.items:
            return [await self._value(prop.items, each, name) for each in value]
        if prop.keys is not None:
            return await self._properties(prop.keys, value, name)
        if isinstance(value, dict):
            return map_leaves(value, lambda leaf: self._references.get(leaf, leaf))
        if not isinstance(value, str):
            return value
        if value in self._included:  # The resource that includes it states this link.
            return None
        # A container's id is its own name.
        if self._names.get(value) != name and (reference := self._references.get(value)):
            return reference
        return await self._outsider(prop.names, value, name) if prop.names else value

    async def _outsider(self, kind: str, object_id: str, name: str) -> str:
        """An object that is not in the template goes by its name, if that means only this one."""
        lookup = LOOKUPS[kind]
        with suppress(NotFound, CloudError):
            found = unmarked(await self._directory.object(Named(kind, object_id)))
            own = found.get(lookup.name_field)
            if own and await self._directory.id_of(Named(kind, own)) == found[lookup.id_field]:
                return str(own)
        if self._is_copy:
            self.warnings.append(f"{name}: the {kind} {object_id} is not part of the copy")
        return object_id
