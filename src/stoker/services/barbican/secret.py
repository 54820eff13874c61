"""Secrets, and the containers that group them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from stoker.base.ref import Ref
from stoker.base.times import parse_iso
from stoker.base.values import Json
from stoker.cloud.errors import Refused
from stoker.drivers.base import Item, Located, Reading
from stoker.drivers.collection import RestDriver
from stoker.drivers.description import Chosen, Description
from stoker.drivers.hot_type import Computed, Expansion, Extra, ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import Delete, precedes
from stoker.schema.properties import Prop, PropertyError, Schema, at_least, formatted, one_of
from stoker.schema.samples import example_of
from stoker.services.barbican.dialect import BARBICAN, id_in

NAME = Prop(fixed=True, doc="Its name. Stoker's marker follows it, as nothing else can hold that.")
KEY_TERMS: Schema = {
    "algorithm": Prop(fixed=True, samples=["aes"], doc="The algorithm that it is for."),
    "bit_length": at_least(0, fixed=True, samples=[128, 256], doc="Its length, in bits."),
    "mode": Prop(fixed=True, samples=["cbc", "ctr"], doc="The algorithm's mode."),
    "expiration": formatted(
        "iso_8601",
        fixed=True,
        samples=["2098-01-01T00:00:00", "2099-01-01T00:00:00"],
        doc="When it ceases to exist. It is not made again after that.",
    ),
}
_TEXT, _BYTES = "text/plain", "application/octet-stream"


def _before_its_order(field: str) -> Delete:
    """If a list lags or a purge is cut short, only the order still leads to what it has made."""
    tie = precedes("secret order", "id", lambda order: [id_in(order.get(field) or "")])
    return Delete(ties=(tie,), has_unlisted=True)


class BarbicanDriver(RestDriver):
    """Nothing in Barbican can be changed, so every change replaces."""

    service = BARBICAN
    synchronous = True

    def changes(self, item: Item, wanted: Json) -> Json:
        return {}

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        return [name for name in sent | wanted if sent.get(name) != wanted.get(name)]

    def id_from_heat(self, recorded: str) -> str:
        return id_in(recorded)

    async def locate(self, ids: Collection[str]) -> dict[str, Located | None]:
        """Heat, and people, give the whole URL."""
        found = await super().locate([id_in(each) for each in ids])
        return {each: found[id_in(each)] for each in ids if id_in(each) in found}

    def consumers(self, found: Json) -> list[Obstacle]:
        """Barbican does not refuse a delete for them."""
        return [
            Obstacle(
                Nature.FOREIGN,
                str(each.get("resource_type") or each.get("name")),
                str(each.get("resource_id") or id_in(each.get("URL", ""))),
                f"is a consumer of the {self.name}",
                openstack(f"{self.cli or self.name} get", found[f"{self.key}_ref"]),
            )
            for each in found.get("consumers") or ()
        ]

    def delete_command(self, item: Item) -> str:
        return openstack(f"{self.cli or self.name} delete", item.seen[f"{self.key}_ref"])


def _secret(fields: Json, expansion: Expansion) -> Json:
    expansion.here.secrets.add(fields.get("payload"))
    sort, encoding = fields.get("payload_content_type"), fields.get("payload_content_encoding")
    if sort and "payload" not in fields:
        raise PropertyError(["payload_content_type"], "goes only with a payload")
    if (sort == _BYTES) != bool(encoding):
        raise PropertyError(
            ["payload_content_encoding"], f"must be base64 for {_BYTES}, and only for that"
        )
    usual = {"payload_content_type": _TEXT} if "payload" in fields else {}
    return with_name(usual | fields, expansion)


class Secret(BarbicanDriver):
    name, path, key = "secret", "/secrets", "secret"
    holds_data = check_before_delete = True  # Its delete silently takes it out of every container.
    secret = ("payload",)
    hot_types = (
        ResourceType(
            "OS::Barbican::Secret",
            {
                "name": NAME,
                "payload": Prop(fixed=True, doc="Its content, which Stoker never shows."),
                "secret_type": one_of(
                    *("passphrase", "symmetric", "public", "private", "certificate", "opaque"),
                    default="opaque",
                    fixed=True,
                    samples=["passphrase", "opaque"],
                    doc="What sort of secret it is.",
                ),
                "payload_content_type": one_of(
                    _TEXT, _BYTES, fixed=True, samples=[_TEXT], doc="The type of its content."
                ),
                "payload_content_encoding": one_of(
                    "base64",
                    fixed=True,
                    sampled_with={"payload_content_type": _BYTES, "payload": "Ynl0ZXM="},
                    doc="How `payload` is written, if it is bytes.",
                ),
                **KEY_TERMS,
            },
            {"status": "status", "decrypted_payload": Extra()},
            _secret,
            reference="secret_ref",
            doc="A password, key or certificate. Its `get_resource` is its URL.",
            example={"payload": "open sesame"},
            attribute_docs={"decrypted_payload": "Its content."},
        ),
    )
    lookup = Lookup(("barbican.secret",), filters_by_name=False, id_field="secret_ref")
    purge = _before_its_order("secret_ref")

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        """One that has expired reads as gone, but to make it again would be refused."""
        return [
            item.seen | {"status": "EXPIRED"}
            if found is None and not item.deleting and self.has_expired(item.seen)
            else found
            for item, found in zip(items, await super().read(items), strict=True)
        ]

    def has_expired(self, terms: Json) -> bool:
        end = terms.get("expiration")
        return bool(end) and parse_iso(str(end)) <= self.cloud.clock.now()

    async def extra(self, item: Item, name: str) -> Any:
        return await self.payload(item.seen)

    async def payload(self, secret: Json) -> str | None:
        if not (sort := (secret.get("content_types") or {}).get("default")):
            return None
        call = replace(self.call("GET", secret["id"], "/payload"), headers={"Accept": sort})
        try:
            return str((await self.cloud.get(call))["payload"])
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        containers = await self.peer(Container.name, Container).listing({})
        return [
            [
                *self.consumers(item.seen),
                *(
                    Obstacle.about(
                        each,
                        Nature.FOREIGN,
                        Container.name,
                        relation="holds the secret",
                        command=openstack("secret container delete", each["container_ref"]),
                    )
                    for each in containers
                    if item.id in secrets_in(each)
                ),
            ]
            for item in items
        ]


def secrets_in(container: Json) -> list[str]:
    references = (each["secret_ref"] for each in container.get("secret_refs") or ())
    return [id_in(each) for each in references if isinstance(each, str)]


def _by_name(held: list[Json] | None) -> Json:
    return {each["name"]: each["secret_ref"] for each in held or ()}


def _container_type(sort: str, title: str, doc: str, slots: Schema, example: Json) -> ResourceType:
    def finish(fields: Json, expansion: Expansion) -> Json:
        named = (
            {"name": k, "secret_ref": v} for k, v in fields.items() if k not in ("name", "secrets")
        )
        own = {"type": sort, "secret_refs": fields.get("secrets") or list(named)}
        return own | {"name": fields.get("name") or expansion.here.default_name}

    return ResourceType(
        f"OS::Barbican::{title}Container",
        {"name": NAME, **slots},
        same("status", "container_ref", "consumers")
        | {"secret_refs": Computed(_by_name, ("secret_refs",))},
        finish,
        reference="container_ref",
        attribute_docs={"secret_refs": "Its secrets' URLs, by their names in it."},
        doc=f"{doc} Its `get_resource` is its URL.",
        example=example,
    )


def _slots(*names: str) -> Schema:
    return {
        f"{name}_ref": Prop(
            api=name,
            fixed=True,
            samples=[example_of("secret", name=f"{name}-{each}") for each in "ab"],
            untested="Barbican needs it" * (name == names[0] or name == "public_key"),
            doc=f"The URL of the secret with its {name.replace('_', ' ')}.",
        )
        for name in names
    }


_ITEM = {
    "name": Prop(required=True, doc="What the secret is called in the container."),
    "ref": Prop(api="secret_ref", required=True, samples=[example_of("secret")], doc="Its URL."),
}


class Container(BarbicanDriver):
    name, path, key, cli = "secret container", "/containers", "container", "secret container"
    check_before_delete = True
    hot_types = (
        _container_type(
            "generic",
            "Generic",
            "A set of secrets.",
            {
                "secrets": Prop(
                    items=Prop(keys=_ITEM),
                    fixed=True,
                    samples=[[{"name": each, "ref": example_of("secret")}] for each in "ab"],
                    doc="Its secrets.",
                )
            },
            {"secrets": [{"name": "one", "ref": example_of("secret")}]},
        ),
        _container_type(
            "certificate",
            "Certificate",
            "A certificate with its key, as a listener takes it.",
            _slots("certificate", "private_key", "private_key_passphrase", "intermediates"),
            {"certificate_ref": example_of("secret")},
        ),
        _container_type(
            "rsa",
            "RSA",
            "A pair of keys.",
            _slots("private_key", "public_key", "private_key_passphrase"),
            {f"{each}_key_ref": example_of("secret", name=each) for each in ("private", "public")},
        ),
    )
    lookup = Lookup(("barbican.container",), filters_by_name=False, id_field="container_ref")
    purge = _before_its_order("container_ref")
    links = {"secret_refs": "secret"}

    async def describe(self, found: Located, chosen: Chosen) -> Description:
        fields, held = self.as_fields(found.seen), found.seen.get("secret_refs") or []
        slots = {each["name"]: each["secret_ref"] for each in held}
        variant = ("generic", "certificate", "rsa").index(fields["type"])
        return Description(slots | fields | {"secrets": held}, variant=variant)

    def needs(self, fields: Json, seen: Json) -> set[Ref]:
        return {self.ref("secret", each) for each in (*secrets_in(fields), *secrets_in(seen))}

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [self.consumers(item.seen) for item in items]
