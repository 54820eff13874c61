"""Entries with no cloud object of their own."""

import string
from collections.abc import Sequence
from typing import Any, ClassVar

from stoker.kinds.base import READY, Condition, Item, Kind, State
from stoker.kinds.collection import Listed
from stoker.kinds.directory import NotFound
from stoker.values import UNKNOWN, Json, Unknown


class Record(Kind):
    """It is whatever was asked for. Others of its family make something of that, or take time."""

    name = "record"
    expendable = True

    def is_stale(self, item: Item, wanted: Json) -> bool:
        """Whether one that exists has to be started again."""
        return repr(item.fields) != repr(wanted)  # To `==`, 1 is true.

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        """What it now is. The item is as it was before, with nothing seen if it is new."""
        return wanted

    async def foresee(self, item: Item, wanted: Json) -> Json | Unknown:
        """What it will be once it is ready."""
        return wanted

    def follow(self, item: Item, signals: Sequence[Json]) -> Json:
        """What it has become, asked for as long as its condition is busy."""
        return item.seen

    def listens_to(self, path: str, fields: Json) -> str:
        """The path of the entry whose signals it gets, if any."""
        return ""

    async def leave(self, item: Item, signals: Sequence[Json]) -> Json | None:
        """Start on what it does before it goes, if there is anything."""
        return None


class Group(Record):
    """The point at which all the entries under a path are in place."""

    name = "group"


class External(Record):
    """Someone else's object, which is only ever read. Its id is in no entry, so it is not ours."""

    name = "external"

    def is_stale(self, item: Item, wanted: Json) -> bool:
        return True

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        if found := await self.peer(wanted["kind"], Listed).one(wanted["id"]):
            return found
        raise NotFound(f"the cloud has no {wanted['kind']} {wanted['id']!r}")

    async def foresee(self, item: Item, wanted: Json) -> Json | Unknown:
        return UNKNOWN if isinstance(wanted["id"], Unknown) else await self.start(item, wanted, ())


class Generated(Record):
    """A secret that is made once. Any change replaces it, so a rollback gets the old one back."""

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        return [name for name in sent | wanted if sent.get(name) != wanted.get(name)]

    def is_stale(self, item: Item, wanted: Json) -> bool:
        return False

    async def foresee(self, item: Item, wanted: Json) -> Json | Unknown:
        return UNKNOWN


class RandomString(Generated):
    name = "random string"
    secret = ("value",)
    CLASSES: ClassVar[dict[str, str]] = {
        "lettersdigits": string.ascii_letters + string.digits,
        "letters": string.ascii_letters,
        "lowercase": string.ascii_lowercase,
        "uppercase": string.ascii_uppercase,
        "digits": string.digits,
        "hexdigits": string.digits + "ABCDEF",
        "octdigits": string.octdigits,
    }

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        dice = self.cloud.clock.dice
        pools = [(self.CLASSES[each["class"]], each["min"]) for each in wanted["character_classes"]]
        pools += [(each["sequence"], each["min"]) for each in wanted.get("character_sequences", [])]
        picked = [dice.choice(pool) for pool, least in pools for _ in range(least)]
        any_of_them = sorted({character for pool, _ in pools for character in pool})
        picked += [dice.choice(any_of_them) for _ in range(wanted["length"] - len(picked))]
        dice.shuffle(picked)
        return {"value": "".join(picked)}


class GeneratedKey(Generated):
    """Nova no longer makes keys. It is RSA, as Nova's were, since every image takes that."""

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


class Lasting(Record):
    """It takes time. How far it has got is in `state`, beside the `reason` and `since` when."""

    def begun(self, reason: str, **more: Any) -> Json:
        return {"state": "waiting", "reason": reason, "since": self.cloud.clock.now(), **more}

    def ended(self, item: Item, failure: str = "", **more: Any) -> Json:
        return item.seen | {"state": "failed" if failure else "done", "reason": failure, **more}

    def waited(self, item: Item) -> float:
        return float(self.cloud.clock.now() - item.seen["since"])

    def condition(self, seen: Json) -> Condition:
        state = {"waiting": State.BUSY, "failed": State.BROKEN}.get(seen["state"])
        return Condition(state, seen["reason"]) if state else READY

    def is_stale(self, item: Item, wanted: Json) -> bool:
        spoilt = item.seen["state"] == "failed" or item.seen.get("leaving", False)
        return spoilt or super().is_stale(item, wanted)


class Pause(Lasting):
    """The rest between two batches of a group."""

    name = "pause"

    def is_stale(self, item: Item, wanted: Json) -> bool:
        return True

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        return self.begun(f"pausing for {wanted['seconds']:g} s before the next batch")

    def follow(self, item: Item, signals: Sequence[Json]) -> Json:
        return self.ended(item) if self.waited(item) >= item.fields["seconds"] else item.seen


class Trial(Lasting):
    """It is as slow as it is told to be, or fails, so that people can try out their templates."""

    name = "trial"

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        fixed = ["update_replace_value", *["value"] * (wanted["update_replace"] is not False)]
        return [name for name in fixed if sent.get(name) != wanted.get(name)]

    def _begun(self, fields: Json, action: str, **more: Any) -> Json:
        seconds = fields.get("action_wait_secs", {}).get(action, fields["wait_secs"])
        return self.begun("taking its time", seconds=seconds, value=fields["value"], **more)

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        return self._begun(wanted, "update" if item.seen else "create")

    async def leave(self, item: Item, signals: Sequence[Json]) -> Json | None:
        seen = self._begun(item.fields, "delete", leaving=True)
        return seen if seen["seconds"] > 0 else None

    def follow(self, item: Item, signals: Sequence[Json]) -> Json:
        if not 0 <= item.seen["seconds"] <= self.waited(item):  # Less than none is for ever.
            return item.seen
        fails = item.fields["fail"] and not item.seen.get("leaving")
        return self.ended(item, "it was told to fail" if fails else "")
