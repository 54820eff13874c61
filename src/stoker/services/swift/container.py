"""Containers."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlsplit

from stoker.base.values import Json
from stoker.cloud.errors import Gone, Refused
from stoker.cloud.service import Call
from stoker.drivers.base import Driver, Item, Located, Reading
from stoker.drivers.collection import segment
from stoker.drivers.hot_type import Computed, Extra, ResourceType, with_name
from stoker.drivers.marker import MARKER_KEY, OWNER_KEY, Marker
from stoker.drivers.obstacle import Nature, Obstacle, Remedy, openstack
from stoker.drivers.purge_rules import Delete
from stoker.schema import coerce
from stoker.schema.properties import Prop, flag, text_mapping
from stoker.services.swift.dialect import SWIFT

_META, _ACLS = "x-container-meta-", ("read", "write")
_JSON = {"format": "json"}
_MOST_FORCED = 1000  # Of objects, in one round of a forced delete.


def _name(value: Any) -> str:
    if "/" in (name := coerce.text(value)) or name in (".", "..") or len(name.encode()) > 256:
        raise ValueError("must have no slash, and up to 256 bytes")
    return name


def _one_line(value: Any) -> str:
    if not (text := coerce.text(value)).isprintable():
        raise ValueError("must be one line")
    return text


def _headers(value: Any) -> Json:
    """Swift ignores case in their names, and stores an underscore as a hyphen."""
    given = text_mapping(value)
    if not all(
        name.replace("-", "").replace("_", "").isalnum() and name.isascii() for name in given
    ):
        raise ValueError("must have keys of letters, digits and hyphens")
    return {
        name.lower().replace("_", "-"): _one_line(text) if isinstance(text, str) else text
        for name, text in given.items()
    }


class Container(Driver):
    """Its name is its id, so a create must not take a stranger's for ours."""

    name, service = "container", SWIFT
    synchronous = holds_data = has_natural_key = marks_its_objects = True
    rebuilt_when_broken = False  # A new one would lack the objects.
    check_before_delete = True
    passing_refusals = ()
    hot_types = (
        ResourceType(
            "OS::Swift::Container",
            {
                "name": Prop(
                    _name,
                    fixed=True,
                    samples=["a", "b c"],
                    doc="Its name, which is unique in the project.",
                ),
                **{
                    f"X-Container-{each.title()}": Prop(
                        _one_line,
                        api=each,
                        unset="",
                        samples=["a:b", "c:d"],
                        doc=f"Who may {each} its objects.",
                    )
                    for each in _ACLS
                },
                "X-Container-Meta": Prop(
                    _headers,
                    api="metadata",
                    default={},
                    samples=[{"One": "1", "two": "2"}, {"two": "b"}],
                    doc="Its metadata.",
                ),
                "X-Account-Meta": Prop(
                    _headers,
                    api="account",
                    untested="it stays when it is dropped",
                    doc="Metadata for the whole project's account. It stays after a delete.",
                ),
                "PurgeOnDelete": flag(
                    False, api="with_objects", doc="Whether its delete takes its objects along."
                ),
            },
            {
                "DomainName": Computed(lambda url: urlsplit(url).hostname, ("url",)),
                "WebsiteURL": "url",
                "RootURL": Computed(lambda url: url.rpartition("/")[0], ("url",)),
                "ObjectCount": Computed(str, ("count",)),
                "BytesUsed": Computed(str, ("bytes",)),
                "HeadContainer": Extra(),
            },
            with_name,
            doc="A container for objects. While it has any, its delete is blocked.",
            example={},
            attribute_docs={
                "DomainName": "The host in its URL.",
                "RootURL": "The URL of its account.",
                "HeadContainer": "The headers that describe it.",
            },
        ),
    )
    purge = Delete(in_a_purge={"with_objects": True})

    def _call(self, method: str, name: str, headers: dict[str, str] | None = None) -> Call:
        return Call(SWIFT, method, f"/{segment(name)}", b"", headers=headers or {})

    def claims(self, fields: Json) -> set[str]:
        return {f"container:{fields['name']}"}

    async def _one(self, name: str) -> Json | None:
        try:
            headers = (await self.cloud.get(self._call("HEAD", name)))["headers"]
        except Gone:
            return None
        own = {key.replace("_", "-"): key for key in (MARKER_KEY, OWNER_KEY)}
        keys = (key.removeprefix(_META) for key in headers if key.startswith(_META))
        born = datetime.fromtimestamp(float(headers.get("x-timestamp", 0)), UTC)
        return {
            "id": name,
            "name": name,
            "url": f"{self.cloud.route(SWIFT)[0]}/{segment(name)}",
            "created_at": born.isoformat(),
            "count": int(headers.get("x-container-object-count", 0)),
            "bytes": int(headers.get("x-container-bytes-used", 0)),
            "metadata": {own.get(key, key): headers[_META + key] for key in keys},
            **{each: headers.get(f"x-container-{each}", "") for each in _ACLS},
        }

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        """One that had our marker and has lost it was made anew, by someone else."""
        found = await asyncio.gather(*(self._one(item.id) for item in items))
        return [
            None if each and _is_marked(item.seen, item) and not _is_marked(each, item) else each
            for item, each in zip(items, found, strict=True)
        ]

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        """Once a create has been sent, only its marker says that it has made one."""
        found = await asyncio.gather(*(self._one(item.fields["name"]) for item in items))
        return [
            [each] if each and (not item.marker.attempt or _is_marked(each, item)) else []
            for item, each in zip(items, found, strict=True)
        ]

    async def owned(self) -> list[Json]:
        names = [each["name"] for each in await self.cloud.collect(SWIFT, "", "listed", _JSON)]
        return list(filter(None, await asyncio.gather(*map(self._one, names))))

    async def survey(self) -> list[Marker]:
        return list(filter(None, map(Marker.on, await self.owned())))

    async def locate(self, ids: Collection[str]) -> dict[str, Located | None]:
        return {e: Located(found, {}) if (found := await self._one(e)) else None for e in ids}

    async def create(self, items: Sequence[Item]) -> list[str]:
        """A PUT also succeeds on a container that exists, so it carries only the marker."""
        name, marker = items[0].fields["name"], items[0].marker.in_metadata(None)
        if (await self.cloud.send(self._call("PUT", name, _as_headers(marker))))["status"] == 201:
            return [name]
        await self.cloud.send(self._call("POST", name, _as_headers(dict.fromkeys(marker))))
        raise Refused(SWIFT.name, 409, f"container {name} exists already, and is someone else's")

    async def prepare(self, item: Item) -> Json:
        """The marker of another stack's container must not be overwritten, even for a moment."""
        found = await self._one(name := item.fields["name"])
        if found and not _is_marked(found, item):
            raise Refused(
                SWIFT.name, 409, f"container {name} exists already, and is someone else's"
            )
        return {}

    def changes(self, item: Item, wanted: Json) -> Json:
        """No read shows the account's metadata, so it is sent until it has been accepted."""
        found = super().changes(item, wanted)
        is_new = not item.seen.get("metadata", {}).get("account-set")
        return found | ({"account": wanted["account"]} if wanted.get("account") and is_new else {})

    async def update(self, item: Item, changes: Json) -> None:
        headers = _as_headers(changes.get("metadata", {}))
        headers |= {f"x-container-{each}": changes[each] for each in _ACLS if each in changes}
        if account := changes.get("account"):
            own = {f"x-account-meta-{name}": value for name, value in account.items()}
            await self.cloud.send(Call(SWIFT, "POST", "", b"", headers=own))
            headers[f"{_META}account-set"] = "by Stoker"
        if headers:
            await self.cloud.send(self._call("POST", item.id, headers))

    async def mark(self, item: Item) -> None:
        await self.update(item, {"metadata": item.marker.in_metadata(None)})

    async def unmark(self, item: Item) -> None:
        await self.update(item, {"metadata": dict.fromkeys((MARKER_KEY, OWNER_KEY))})

    async def extra(self, item: Item, name: str) -> Any:
        headers = (await self.cloud.get(self._call("HEAD", item.id)))["headers"]
        return {
            k: v for k, v in headers.items() if k.startswith("x-container-") and "stoker" not in k
        }

    async def _deletes_of_objects(self, name: str, most: int) -> list[Call]:
        query = {**_JSON, "limit": str(most)}
        listed = (await self.cloud.get(Call(SWIFT, "GET", f"/{segment(name)}", query=query)))[
            "listed"
        ]
        # A name with a step of `..` would otherwise address another container.
        paths = (quote(each["name"], safe="") for each in listed)
        return [Call(SWIFT, "DELETE", f"/{segment(name)}/{path}", b"") for path in paths]

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        return [await self._objects_in(item) for item in items]

    async def _objects_in(self, item: Item) -> list[Obstacle]:
        if not (deletes := await self._deletes_of_objects(item.id, _MOST_FORCED)):
            return []
        count, goes = max(item.seen["count"], len(deletes)), item.fields.get("with_objects")
        return [
            Obstacle(
                Nature.PART if goes else Nature.FOREIGN,
                "content",
                f"of {item.id}",
                "is in the container",
                openstack("container delete --recursive", item.id),
                None if goes else Remedy.deleting(*deletes),
                name=f"{count} object{'s' * (count != 1)}",
            )
        ]

    async def delete(self, item: Item) -> None:
        done: set[str] = set()

        async def remove(call: Call) -> None:
            done.add(call.path)
            with suppress(Gone):
                await self.cloud.send(call)

        while item.fields.get("with_objects"):
            # A list can go on showing an object for a while after its delete.
            listed = await self._deletes_of_objects(item.id, 10_000)
            if not (left := [each for each in listed if each.path not in done]):
                break
            for call in left:
                await remove(call)
        await self.cloud.send(self._call("DELETE", item.id))


def _is_marked(found: Json, item: Item) -> bool:
    return item.marker.shares_owner(Marker.on(found))


def _as_headers(metadata: Json) -> dict[str, str]:
    """An empty value removes a key."""
    return {_META + name.replace("_", "-"): value or "" for name, value in metadata.items()}
