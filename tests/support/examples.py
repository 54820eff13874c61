"""Templates that follow from the declarations: each type's example, and variants of it."""

import hashlib
import json
from dataclasses import dataclass

from stoker.base.errors import BadInput
from stoker.base.values import OWN_PROJECT
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.records import Record
from stoker.drivers.registry import DRIVERS, TYPES
from stoker.hot.bundle import Bundle
from stoker.hot.files import Files
from stoker.schema import coerce
from stoker.schema.properties import Prop, anything, mapping, text_mapping
from stoker.schema.samples import example_of
from stoker.stacks.container_types import GROUPS
from stoker.stacks.planner import validate

SUBJECT = "it"  # The name of the resource under test.
DECLARED = [each for name, each in TYPES.items() if name == each.name]
DRIVER_OF = {driver.name: driver for driver in DRIVERS}
DROPPED = object()


class NoSample(Exception):
    """A declaration does not say enough to make a template from it."""


def _type_for(kind):
    found = TYPES.get(kind) or next((each for each in DECLARED if each.kind == kind), None)
    own = vars(DRIVER_OF[kind]).get("hot_types") if kind in DRIVER_OF else None
    found = TYPES[own[0].name] if own else found
    if not found or found.example is None:
        raise NoSample(f"{kind!r} has no example")
    return found


def overlaid(properties, changes):
    return {k: v for k, v in (properties | changes).items() if k not in changes or v is not None}


def stack_of(resource_type, properties):
    """One resource with these properties, and all the examples that it refers to."""
    resources = {}

    def define(name, type_name, written):
        written = resolve(written)
        after = [each["get_resource"] for each in written.pop("depends_on", [])]
        resources[name] = {"type": type_name, "properties": written, "depends_on": after}

    def resolve(value):
        if isinstance(value, list | tuple):
            return [resolve(each) for each in value]
        if not isinstance(value, dict):
            return value
        if "get_resource" not in value:
            return {key: resolve(part) for key, part in value.items()}
        kind, changes = value["get_resource"], value.get("properties", {})
        other = GROUPS.get(kind) or _type_for(kind)
        example = getattr(other, "example", {})  # A group has none.
        written = overlaid(example, changes)
        name = other.name.rpartition("::")[2].lower()
        if written != example:
            name += hashlib.sha256(json.dumps(written, sort_keys=True).encode()).hexdigest()[:4]
        if name not in resources:
            define(name, other.name, written)
        return {"get_resource": name}

    define(SUBJECT, resource_type.name, properties)
    return resources


def without_subject(resources):
    return {name: body for name, body in resources.items() if name != SUBJECT}


def planned(resources):
    text = json.dumps({"heat_template_version": "2018-08-31", "resources": resources})
    return validate(Bundle.read("t.yaml", [], {}, Files({"t.yaml": text})), "web")


def is_valid(resources):
    try:
        planned(resources)
    except BadInput:
        return False
    return True


def cloud_drivers(resource_type):
    """The drivers of the objects that the type's example makes in the cloud, its own first."""
    desired = planned(stack_of(resource_type, resource_type.example)).plan.desired_resources
    kinds = (each.kind for each in desired if each.path.split("/")[0] == SUBJECT)
    # Clusters and leases have no driver among the services. Their own tests cover their faults.
    return [
        DRIVER_OF[kind] for kind in kinds if not issubclass(DRIVER_OF.get(kind, Record), Record)
    ]


def samples_of(prop):
    """Up to two valid values: those that are declared, or else what the declaration implies."""
    if prop.samples:
        return list(prop.samples)
    if prop.items:
        items = samples_of(prop.items)
        return [items, items[-1:]]
    if prop.keys is not None:
        needed = {k: samples_of(p) for k, p in prop.keys.items() if getattr(p, "required", False)}
        return [{key: values[index] for key, values in needed.items()} for index in (0, -1)]
    if prop.choices:
        return sorted(prop.choices, key=lambda choice: choice == prop.default)[:2]
    if prop.names == OWN_PROJECT:
        return [{"get_param": "OS::project_id"}]
    if prop.names:
        return [example_of(prop.names)]
    if prop.read is coerce.boolean:
        usual = prop.default is True or prop.unset is True
        return [not usual, usual]
    if prop.read in (coerce.integer, coerce.number):
        least, most = prop.bounds or (1, None)
        return [min(least + step, most or least + step) for step in (2, 1)]
    if prop.read in (mapping, text_mapping, anything):
        return [{"one": "1", "two": "2"}, {"two": "second", "three": "3"}]
    if prop.read is coerce.text:
        return ["first", "second"]
    raise NoSample("no value follows from its declaration")


@dataclass(frozen=True)
class Property:
    """A property of a type. One inside a list or a mapping has those around it in `parents`."""

    type: ResourceType
    name: str
    prop: Prop
    parents: tuple["Property", ...] = ()

    def __str__(self):
        return ".".join([self.type.name, *(each.name for each in (*self.parents, self))])

    @property
    def outermost(self):
        return self.parents[0] if self.parents else self

    def states(self):
        """The values to go through, by what each step tests."""
        values = samples_of(self.prop)
        first, second = values[0], values[-1]
        is_long = isinstance(first, list | tuple) and len(first) > 1
        return {
            "set": first,
            "reordered": first[::-1] if is_long else first,
            "shortened": first[::-1][1:] if is_long else first,
            "changed": second,
            "null": None,
            "dropped": DROPPED,
        }

    def written(self, properties, value):
        """These properties, with this one set to the value."""
        chain = (*self.parents, self)
        outer = {}
        for each in chain:
            siblings = each.parents[-1].inner if each.parents else {}
            outer |= {k: v for k, v in (each.prop.sampled_with or {}).items() if k not in siblings}
        return _with(overlaid(properties, outer), chain, value)

    @property
    def inner(self):
        return (self.prop.items or self.prop).keys or {}


def _with(properties, chain, value):
    first, *rest = chain
    if first.parents:
        beside = first.prop.sampled_with or {}
        siblings = first.parents[-1].inner
        properties = overlaid(properties, {k: v for k, v in beside.items() if k in siblings})
    if rest:
        around = properties.get(first.name) or samples_of(first.prop)[0]
        if first.prop.items:
            value = [_with(around[0], rest, value), *around[1:]]
        else:
            value = _with(around, rest, value)
    others = {k: v for k, v in properties.items() if k not in (first.name, first.prop.old_name)}
    return others if value is DROPPED else others | {first.name: value}


def properties_of(resource_type):
    """Every property, but for keys that the declared samples of what holds them already set."""

    def walk(schema, parents):
        for name, prop in schema.items():
            given = [json.dumps(each.prop.samples) for each in parents]
            if not isinstance(prop, Prop) or prop.untested:
                continue
            found = Property(resource_type, name, prop, parents)
            is_implied = parents and prop.required
            if prop.samples or not (is_implied or any(f'"{name}":' in text for text in given)):
                yield found
            yield from walk(found.inner, (*parents, found))

    return list(walk(resource_type.properties or {}, ()))


def updated_example(resource_type):
    """Its example with a simple change that needs no replacement, or None if there is none."""
    base = stack_of(resource_type, resource_type.example)
    candidates = (each for each in properties_of(resource_type) if not each.parents)
    for each in sorted(candidates, key=lambda each: each.name not in ("description", "metadata")):
        is_named = each.prop.read is not mapping  # A free mapping may hold any of the API's fields.
        if is_named and not (each.prop.fixed or each.prop.on_change or each.prop.names):
            written = each.written(resource_type.example, samples_of(each.prop)[0])
            changed = stack_of(resource_type, written)
            if changed != base and changed.keys() == base.keys():
                return changed
    return None
