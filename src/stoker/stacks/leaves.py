"""Plain resources: each is one entry, with any helpers that its type asks for."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import Any

from stoker.base.masking import Secrets
from stoker.base.values import (
    UNKNOWN,
    FieldOf,
    IdOf,
    Json,
    Named,
    Unknown,
    is_known,
    leaves,
    map_leaves,
    shaping,
)
from stoker.drivers.hot_type import (
    Computed,
    Expansion,
    Extra,
    FromStack,
    Helpers,
    Neighbour,
    ResourceType,
)
from stoker.drivers.recorded import Slot
from stoker.drivers.registry import IN_THE_CLOUD, TYPES
from stoker.engine.model.plan import DesiredResource
from stoker.hot.bundle import ANY_ATTRIBUTE
from stoker.hot.evaluate import dig
from stoker.schema.properties import PropertyError, translate
from stoker.services.heat.values import TestResource
from stoker.stacks import restoration
from stoker.stacks.hints import Hints, ignore, without_hints
from stoker.stacks.nodes import TemplateNode
from stoker.stacks.spec import default_name_stem


class Leaf(TemplateNode):
    """A resource of a built-in type. It is also the `StackView` that its type is given."""

    @property
    def type(self) -> ResourceType:
        return TYPES[self.target]

    # The StackView

    @cached_property
    def default_name(self) -> str:
        origin = self.origin
        digest = hashlib.sha256(f"{origin.stack_id}/{origin.key}".encode()).hexdigest()
        return f"{default_name_stem(origin.stack_name, origin.path)}-{digest[:8]}"

    @property
    def address(self) -> str:
        self.stack.findings.secrets.add(self.stack.spec.signature(self.origin.key))
        return self.stack.spec.address(self.stack.id, self.origin.key)

    @property
    def digest(self) -> str:
        return self.stack.spec.signature(json.dumps(self.stack.bundle.to_json(), default=str))[:12]

    @property
    def listens(self) -> bool:
        return self.stack.spec.signal_url is not None

    @property
    def knows_configs(self) -> bool:
        return self.stack.spec.configs is not None

    @property
    def secrets(self) -> Secrets:
        return self.stack.findings.secrets

    def neighbour(self, reference: Any) -> Neighbour | None:
        stack, node = self.stack, None
        if isinstance(reference, IdOf):
            node = stack.nodes.get(reference.path)
        elif isinstance(reference, str):
            node = stack.by_reference.get(reference)
            if not node and (other := (stack.spec.configs or {}).get(reference)):
                self.secrets.add(other["secrets"])
                return Neighbour("", other["type"], {}, other["config"])
        if not node:
            return None
        fact, properties = stack.plan.facts.get(node.path), node.position.given("properties", False)
        name = node.type.name if isinstance(node, Leaf) else node.target
        return Neighbour(
            node.path,
            name,
            properties if isinstance(properties, dict) else {},
            fact.seen if fact else UNKNOWN,
        )

    def helper(self, name: str) -> Json | Unknown | None:
        fact = self.stack.plan.facts.get(f"{self.path}/{name}")
        return fact.seen if fact else None

    def warn(self, warning: PropertyError) -> None:
        self.stack.findings.warn(self._located(warning))

    # Its entries

    def _takes(self, term: str) -> bool:
        if term == "snapshot" and self.type.can_snapshot:
            return True
        if term == "import" and self.type.kind in IN_THE_CLOUD:
            return True
        return self.type.properties is None or term == "ignore_changes"

    def _entries(self, final: bool, slots: dict[str, dict[int, Slot]]) -> tuple[Json, Helpers]:
        recorded = self.stack.membership.recorded.get(self.path, ())
        helpers = Helpers(
            f"{self.path}/", recorded, self.position.policy == "retain", not final, slots
        )
        expansion, schema = Expansion(self, helpers), self.type.properties
        if schema is None:
            return {}, helpers
        properties = shaping(self._properties(final))
        self._count(self.stack.budget.stored, "properties", properties)
        with self._blaming():
            fields = self.type.finish(translate(schema, properties), expansion)
        if without_hints(self.position.given("metadata", False)):
            metadata = without_hints(self.position.given("metadata", final))
            self._count(self.stack.budget.stored, "metadata", metadata)
            expansion.add("metadata", "record", {"metadata": metadata})
        if self.position.policy == "snapshot" and "block_device_mapping_v2" in fields:
            message = "a server with block devices takes no Snapshot policy: give it to its volumes"
            raise self.position.error("deletion_policy", message)
        return fields, helpers

    def _shape(self, *, final: bool) -> list[DesiredResource]:
        main, *helpers = resources = self._resources(final)
        name = self.path.rpartition("/")[2]
        main.restricted = self.position.registry.restricted_actions(name)
        hints = self.stack.hints.get(self.path) or Hints()
        main.imports = hints.imports.strip()
        for each in resources:
            each.default_name = self.default_name
        if hints.ignore_changes:
            with self._blaming("metadata"):
                ignore(hints.ignore_changes, self.type, main, helpers)
        for each in resources if self.stack.spec.restored else ():
            restoration.apply_to(each, self.stack)
        return resources

    def _resources(self, final: bool) -> list[DesiredResource]:
        draft, helpers = self._entries(final, {})
        finished = partial(self._entries, True, helpers.slots)
        finish = cache(finished) if helpers.added else finished
        paths = [self.path, *(helpers.prefix + helper.name for helper in helpers.added)]
        origin = f"{self.position.written.place}: {self.path}"
        self.stack.plan.borrowed.update(helpers.borrowed)

        def fields(index: int) -> Json:
            main, final_helpers = finish()
            own = final_helpers.added[index - 1].fields if index else main
            return self.stack.spec.inherited(paths[index], map_leaves(own, self._fill))

        def desired(index: int, kind: str, draft: Json) -> DesiredResource:
            holes = (x.path for x in leaves(draft) if isinstance(x, IdOf | FieldOf))
            after = [*self.position.after, *dict.fromkeys(path for path in holes if path in paths)]
            final_fields = partial(fields, index)
            return DesiredResource(
                paths[index], kind, "", after, final_fields, draft, helpers.retain, origin=origin
            )

        if not final:
            self.exits = paths
        main = desired(0, self.type.kind, draft)
        main.after += [path for path in paths if path == f"{self.path}/metadata"]
        main.label, main.words = self.label, self.type.property_names
        main.snapshot = self.position.policy == "snapshot" and self.type.can_snapshot
        main.extras = [
            name
            for name, source in self.type.attributes.items()
            if isinstance(source, Extra) and self.stack.bundle.mentions & {name, ANY_ATTRIBUTE}
        ]
        resources = [main]
        for index, helper in enumerate(helpers.added, 1):
            resources.append(part := desired(index, helper.kind, helper.fields))
            part.retain |= helper.retain
            part.prop, part.renewed_with = helper.prop, self.path if helper.is_renewed else ""
        return resources

    def check_spelling(self) -> None:
        if self.type.properties is not None:
            self._check_names(self.type.properties)

    def _fill(self, value: Any) -> Any:
        if not isinstance(value, IdOf | FieldOf):
            return value
        if not (fact := self.stack.plan.facts.get(value.path)):
            return UNKNOWN
        return fact.id or self.own_id if isinstance(value, IdOf) else dig(fact.seen, [value.name])

    # What others may ask of it

    def reference(self, *, final: bool) -> Any:
        if self.type.reference == "name":  # It is known before the object is.
            name = dig(self._properties(final), ["name"])
            return name if isinstance(name, Unknown) else str(name)
        if not final:
            return UNKNOWN if self.type.reference else IdOf(self.path)
        if self.type.is_named_by_content:
            text = json.dumps(self._properties(False), sort_keys=True, default=repr)
            stem = "-".join([self.origin.stack_name, *self.origin.path.split("/")])
            name = f"{stem}-{self.stack.spec.signature(f'{self.origin.key}//{text}')[:12]}"
            self.stack.by_reference[name] = self
            return name
        if not self.type.reference:
            if (reference := self._fill(IdOf(self.path))) == self.origin.own_id:
                self.stack.by_reference[reference] = self  # A nested template may be given it.
            return reference
        if isinstance(reference := self._fill(FieldOf(self.path, self.type.reference)), str):
            self.stack.by_reference[reference] = self
        return reference

    def check_attribute(self, path: Sequence[Any]) -> None:
        known = [*self.type.attributes, "show"]
        if path and path[0] not in known and not self.type.other_attributes:
            raise self._refuse_attribute(path[0], known)

    def attribute(self, path: Sequence[Any]) -> Any:
        self.check_attribute(path)
        attributes, fact = self.type.attributes, self.stack.plan.facts.get(self.path)
        if not fact or isinstance(fact.seen, Unknown):
            return UNKNOWN
        self.stack.plan.consulted.add(self.path)
        if not path:
            return {name: self.attribute([name]) for name in attributes}
        if kept := self.stack.spec.kept_attributes.get(self.origin.key, {}).get(path[0]):
            self.secrets.add(kept)
            return kept
        value: Any
        match attributes.get(name := path[0]):
            case Computed(compute, sources, follows):
                values = [fact.seen.get(source) for source in sources]
                is_settled = is_known(values) and not (follows and self._is_changing(follows))
                value = compute(*values) if is_settled else UNKNOWN
            case FromStack(compute):
                value = compute(self)
            case None if name == "show":
                value = fact.seen if fact.id or self.type.can_be_external else None
            case None:
                value = dig(fact.seen, [self.type.other_attributes, name])
            case source:
                value = fact.seen.get(source if isinstance(source, str) else name)
        return dig(value, path[1:])

    def _is_changing(self, field: str) -> bool:
        """Whether a plan changes this field of any entry that the resource comes after."""
        facts = map(self.stack.plan.facts.get, self.stack.desired_resources[self.path].after)
        return any(
            f and isinstance(f.seen, dict) and not is_known(f.seen.get(field)) for f in facts
        )


class ExternalLeaf(Leaf):
    """It has an `external_id`: it is only read. As in Heat, its properties are ignored."""

    def _takes(self, term: str) -> bool:
        return term != "update_policy"

    def _shape(self, *, final: bool) -> list[DesiredResource]:
        kind = self.type.kind
        if kind == TestResource.name:  # It stands for an object of the kind that it names.
            kind = str(dig(self._properties(False), ["entity_name"])).removesuffix("s")
        if not (self.type.can_be_external or (kind != self.type.kind and kind in IN_THE_CLOUD)):
            raise self.position.error("external_id", f"{self.label} takes no external_id")
        if not isinstance(given := self.position.given("external_id", False), str):
            message = "external_id must be a string, and cannot depend on a resource"
            raise self.position.error("external_id", message)
        self.stack.plan.borrowed.add(Named(kind, given))
        fields = {"kind": kind, "id": Named(kind, given)}
        origin = f"{self.position.written.at('external_id')}: {self.path}"
        return [
            DesiredResource(
                self.path, "external", self.label, self.position.after, fields.copy, origin=origin
            )
        ]

    def reference(self, *, final: bool) -> Any:
        return self._fill(FieldOf(self.path, "id")) if final else UNKNOWN
