"""Orders, by which Barbican generates a key."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from stoker.base.values import Json, is_known
from stoker.cloud.errors import Gone, Unavailable
from stoker.drivers.base import READY, Condition, Item, Reading, State
from stoker.drivers.hot_type import Expansion, Extra, ResourceType, same, with_name
from stoker.drivers.obstacle import Obstacle
from stoker.drivers.purge_rules import Delete, needs
from stoker.schema.properties import Prop, PropertyError, Unsupported, one_of
from stoker.services.barbican.dialect import id_in
from stoker.services.barbican.secret import (
    KEY_TERMS,
    NAME,
    BarbicanDriver,
    Container,
    Secret,
    secrets_in,
)

_FOR_CERTIFICATES = ("request_type", "subject_dn", "source_container_ref", "ca_id", "profile")
_KEYS_LEFT = "keys_left"
_PARTS = ("public_key", "private_key", "certificate", "intermediates")


def _order(fields: Json, expansion: Expansion) -> Json:
    expansion.here.secrets.add(fields.get("passphrase"))
    for name in ("algorithm", "bit_length"):
        if is_known(fields) and name not in fields:
            raise PropertyError([name], "is required")
    return with_name(fields, expansion)


class Order(BarbicanDriver):
    """Barbican leaves what an order has made, so its delete removes that first."""

    name, path, key, cli = "secret order", "/orders", "order", "secret order"
    holds_data = check_before_delete = True
    rebuilt_when_broken = False  # No template gives a generated key back.
    secret = ("passphrase",)
    hot_types = (
        ResourceType(
            "OS::Barbican::Order",
            {
                "name": NAME,
                "type": one_of(
                    "key",
                    "asymmetric",
                    required=True,
                    fixed=True,
                    samples=["key"],
                    doc="What it makes.",
                ),
                "payload_content_type": Prop(
                    fixed=True,
                    samples=["application/octet-stream"],
                    doc="The type of the key's content.",
                ),
                "pass_phrase": Prop(
                    api="passphrase",
                    fixed=True,
                    sampled_with={"type": "asymmetric", "algorithm": "rsa", "bit_length": 2048},
                    doc="What protects a private key.",
                ),
                **KEY_TERMS,
                **dict.fromkeys(
                    (*_FOR_CERTIFICATES, "request_data"),
                    Unsupported("Barbican no longer orders certificates"),
                ),
            },
            same("status", "order_ref", "secret_ref", "container_ref")
            | dict.fromkeys(_PARTS, Extra()),
            _order,
            reference="order_ref",
            doc="Has Barbican generate a key or a pair of keys. They are deleted with it.",
            example={"type": "key", "algorithm": "aes", "bit_length": 256},
            attribute_docs=dict.fromkeys(_PARTS, "That part of a pair of keys."),
        ),
    )
    purge = Delete(
        ties=(
            needs("secret", "secret_ref", "secret_ref"),
            needs(Container.name, "container_ref", "container_ref"),
        ),
        in_a_purge={"leaves_keys": True},  # A purge judges each of those by itself.
    )

    def body(self, item: Item) -> Json:
        meta = super().body(item)
        return {"type": meta.pop("type"), "meta": meta}

    def as_fields(self, seen: Json) -> Json:
        return super().as_fields(seen["meta"] | {"type": seen["type"]})

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        """Barbican calls an order active although its keys have been deleted."""
        readings, secrets = await super().read(items), self.peer("secret", Secret)
        for item, order in zip(items, readings, strict=True):
            if item.deleting or not isinstance(order, dict) or order["status"] != "ACTIVE":
                continue
            if secrets.has_expired(order["meta"]):  # To make it again would be refused.
                continue
            left = [each for each in (await self._keys(order))[0] if await secrets.one(each)]
            if len(left) < (1 if order["type"] == "key" else 2):
                order[_KEYS_LEFT] = len(left)
        return readings

    def condition(self, seen: Json) -> Condition:
        if (left := seen.get(_KEYS_LEFT)) is not None:
            reason = "one of its keys has been deleted" if left else "its key has been deleted"
            return Condition(State.BROKEN, reason, is_empty=not left)
        if seen["status"] == "ERROR":
            return Condition(State.BROKEN, f"it has failed: {seen.get('error_reason')}")
        return READY if seen["status"] == "ACTIVE" else Condition(State.BUSY, "it is PENDING")

    async def _container(self, order: Json) -> Json:
        reference = order.get("container_ref")
        return (
            reference and await self.peer(Container.name, Container).one(id_in(reference))
        ) or {}

    async def _keys(self, order: Json) -> tuple[list[str], Json]:
        """The ids of its secrets, and their container if they have one."""
        container, single = await self._container(order), order.get("secret_ref")
        return [id_in(single)] if single else secrets_in(container), container

    async def _made(self, item: Item) -> list[tuple[BarbicanDriver, str]]:
        """The secrets come first, since only their container names them."""
        if item.fields.get("leaves_keys"):
            return []
        order = await self.one(item.id) or {}  # It may have been pending when it was last read.
        ids, container = await self._keys(order)
        made: list[tuple[BarbicanDriver, str]] = [(self.peer("secret", Secret), e) for e in ids]
        if container:
            made.append((self.peer(Container.name, Container), container["id"]))
        return made

    async def extra(self, item: Item, name: str) -> Any:
        secrets = self.peer("secret", Secret)
        for each in (await self._container(item.seen)).get("secret_refs") or ():
            if each["name"] == name and (secret := await secrets.one(id_in(each["secret_ref"]))):
                return await secrets.payload(secret)
        return None

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [await self._users_of_its_keys(item) for item in items]

    async def _users_of_its_keys(self, item: Item) -> list[Obstacle]:
        made, found = await self._made(item), list[Obstacle]()
        for driver, key in made:
            if seen := await driver.one(key):
                found += (await driver.obstacles([Item(key, item.marker, {}, seen)]))[0]
        own = {key for _, key in made}
        return [each for each in found if each.id not in own]

    async def delete(self, item: Item) -> None:
        for driver, key in await self._made(item):
            with suppress(Gone):
                await self.cloud.send(driver.call("DELETE", key))
            if await driver.one(key):  # Once the order has gone, nothing would lead to it.
                raise Unavailable(f"Barbican still has the order's {driver.name} {key}")
        await super().delete(item)
