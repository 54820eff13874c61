"""Key pairs."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from stoker.base.ref import Ref
from stoker.base.values import FieldOf, Json, present
from stoker.cloud.errors import Refused
from stoker.cloud.service import KEYSTONE, Call, Query
from stoker.drivers.base import Item, Reading
from stoker.drivers.hot_type import Expansion, FromStack, ResourceType, StackView
from stoker.drivers.lookup import Finder, Lookup
from stoker.drivers.marker import Marker
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import NotPurged
from stoker.drivers.records import Generated
from stoker.hot.evaluate import dig
from stoker.schema import coerce
from stoker.schema.properties import Prop, PropertyError, one_of
from stoker.services.nova.base import ImmediateDriver
from stoker.services.nova.dialect import NOVA

_EXAMPLE_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"


def _key_pair(fields: Json, expansion: Expansion) -> Json:
    saves = fields.pop("save_private_key", False)
    if "public_key" not in fields:
        if fields.get("type") == "x509":
            raise PropertyError(["public_key"], "is required for the type x509")
        key = expansion.add("key", "generated key", {"save_private_key": saves})
        fields["public_key"] = FieldOf(key.path, "public_key")
    return fields


def _private_key(here: StackView) -> Any:
    return dig(here.helper("key") or {"private_key": ""}, ["private_key"])


async def _as_given(directory: Finder, name: str) -> str | None:
    """An admin who acts on a project does not know which of its users has the key pair."""
    return name if directory.cloud.is_acting else None


class KeyPair(ImmediateDriver):
    """Its id is its name. It has no room for a marker, so it is known by its name and key.

    It belongs to a user, not to the project, and other members can neither see nor delete it.
    """

    name, path, key, cli = "key pair", "/os-keypairs", "keypair", "keypair"
    passing_refusals = ()
    has_natural_key = check_before_delete = True
    hot_types = (
        ResourceType(
            "OS::Nova::KeyPair",
            {
                "name": Prop(
                    required=True,
                    fixed=True,
                    doc="Its name, which is unique among its user's keys.",
                ),
                "public_key": Prop(
                    fixed=True,
                    samples=[_EXAMPLE_KEY, _EXAMPLE_KEY + " second"],
                    doc="The key to import. By default a new RSA key is generated.",
                ),
                "save_private_key": Prop(
                    coerce.boolean,
                    sampled_with={"public_key": None},
                    on_change="replaces, if the key is generated",
                    doc="Whether the `private_key` attribute holds a generated key.",
                ),
                "type": one_of(
                    "ssh", "x509", fixed=True, samples=["ssh"], doc="The type of the key."
                ),
                "user": Prop(
                    api="user_id",
                    names="user",
                    fixed=True,
                    untested="a test knows no other user by name",
                    doc="Its owner. Only an admin can name another user.",
                ),
            },
            {"public_key": "public_key", "private_key": FromStack(_private_key)},
            _key_pair,
            reference="name",
            attribute_docs={"private_key": "The generated key, if `save_private_key` is true."},
            doc="A public key that servers let their users log in with.",
            example={"name": "example", "public_key": _EXAMPLE_KEY},
            can_be_external=True,
        ),
    )
    lookup = Lookup(
        ("nova.keypair",),
        filters_by_name=False,
        id_is_name=True,
        resolve=_as_given,
        unwrap=lambda row: row["keypair"] | {"id": row["keypair"]["name"]},
    )
    purge = NotPurged("it belongs to a user")

    def identity(self, object_id: str, fields: Json, seen: Json) -> Ref:
        user = seen.get("user_id") or fields.get("user_id") or self.cloud.identity.user_id
        return self.ref(self.name, object_id)._replace(scope=user)

    def claims(self, fields: Json) -> set[str]:
        return {f"key pair:{fields.get('user_id', '')}:{fields['name']}"}

    def _call(self, method: str, name: str, user: str | None) -> Call:
        return replace(self.call(method, name), query=present({"user_id": user}))

    async def one(self, object_id: str, path: str = "", user: str | None = None) -> Json | None:
        try:
            reply = await self.cloud.get(self._call("GET", object_id, user))
        except Refused as error:
            if error.says_gone(object_id):
                return None
            raise
        found: Json = reply["keypair"] | {"id": object_id}
        return found

    async def fetch(
        self, ids: Collection[str], query: Query | None = None
    ) -> dict[str, Json | None]:
        return {name: await self.one(name) for name in ids}

    async def _ours(self, item: Item) -> Json | None:
        user = item.seen.get("user_id") or item.fields.get("user_id")
        if user or not self.cloud.is_acting:
            return await self._ours_of(item, user)
        query = {"scope.project.id": self.cloud.project_id, "effective": "true"}
        reply = await self.cloud.get(Call(KEYSTONE, "GET", "/role_assignments", query=query))
        for user in sorted({each["user"]["id"] for each in reply["role_assignments"]}):
            if found := await self._ours_of(item, user):
                return found
        return None

    async def _ours_of(self, item: Item, user: str | None) -> Json | None:
        try:
            found = await self.one(item.fields["name"], user=user)
        except Refused as error:
            if error.status == 403 and item.seen:
                return item.seen | {"out_of_reach": True}
            raise
        return found if found and found["public_key"] == item.fields["public_key"] else None

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return [await self._ours(item) for item in items]

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        return [[found] if (found := await self._ours(item)) else [] for item in items]

    async def survey(self) -> list[Marker]:
        return []

    async def create(self, items: Sequence[Item]) -> list[str]:
        (item,) = items
        reply = await self.cloud.send(Call(NOVA, "POST", self.path, {"keypair": item.fields}))
        return [item.fields["name"] if "keypair" in reply else ""]

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self._call("DELETE", item.id, item.seen["user_id"]))

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        relation = "owns the key pair: have them or an admin run this delete, or pass --keep"
        return [
            [Obstacle(Nature.FOREIGN, "user", user, relation, openstack("user show", user))]
            if item.seen.get("out_of_reach")
            else []
            for item in items
            for user in [item.seen["user_id"]]
        ]


class GeneratedKey(Generated):
    """A key that Stoker generates, as Nova no longer does. It is RSA, which every image accepts."""

    name = "generated key"
    secret = ("private_key",)

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        from cryptography.hazmat.primitives import serialization as forms
        from cryptography.hazmat.primitives.asymmetric import rsa

        key = rsa.generate_private_key(public_exponent=65537, key_size=3072)
        public = key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)
        private = key.private_bytes(
            forms.Encoding.PEM, forms.PrivateFormat.TraditionalOpenSSL, forms.NoEncryption()
        )
        kept = private.decode() if wanted["save_private_key"] else ""
        return {"public_key": public.decode(), "private_key": kept}
