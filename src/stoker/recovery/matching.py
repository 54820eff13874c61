"""One attempt to tell which marked object belongs to which resource of a template."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from stoker.base.errors import BadInput
from stoker.base.paths import lineage, parent_of, relocated
from stoker.base.values import IdOf, Json, is_known, leaves
from stoker.drivers.base import Item, Located
from stoker.drivers.description import FoundObject
from stoker.drivers.keyed import KeyedDriver
from stoker.drivers.records import Generated, Record
from stoker.engine.children import ChildDriver
from stoker.engine.model.plan import DesiredResource, in_order
from stoker.engine.run.context import Context
from stoker.recovery.marked import Marked, name_of
from stoker.services.nova.key_pair import GeneratedKey
from stoker.stacks.matching import StackMatching
from stoker.stacks.moves import former_paths
from stoker.stacks.planner import StackPlan
from stoker.stacks.spec import default_name_stem
from stoker.store.records import Entry, Owner


@dataclass(frozen=True)
class Certainties:
    """What the user has said, or what an earlier attempt has proved."""

    objects: Mapping[str, str]  # By path, the object's id, or nothing if it has no object.
    secrets: Mapping[str, str]  # By path, the value that was generated.


class MarkerMatching(StackMatching):
    """Where several objects fit, it goes on with the first and notes the doubt."""

    def __init__(
        self, context: Context, owner: Owner, planned: StackPlan, marked: Marked, known: Certainties
    ) -> None:
        super().__init__(context, owner, planned)
        self.fitting: dict[str, list[str]] = {}  # By path, the ids of the objects that fit it.
        self.missing: dict[str, str] = {}  # The kind of each path that has no object.
        self.lost_secrets: dict[str, Entry] = {}
        self._marked = marked
        self._whole: dict[str, Json] = {}  # By id.
        self._reading = asyncio.Lock()
        self._known = known
        self._joins: list[
            tuple[DesiredResource, Json]
        ] = []  # Each that joins others, and its fields.

    async def recall(self, driver: Record, entry: Entry) -> Json:
        seen, given = await super().recall(driver, entry), self._known.secrets.get(entry.path)
        if isinstance(driver, GeneratedKey):
            return await self._recall_key(entry) or seen
        if isinstance(driver, Generated) and given is None:
            self.lost_secrets[entry.path] = entry
        return seen if given is None else {"value": given}

    async def _recall_key(self, entry: Entry) -> Json | None:
        """Nova has the public half."""
        path = parent_of(entry.path)
        pair, private = self.planned.stack.desired_resources[path], self._known.secrets.get(path)
        name = pair.fields()["name"]
        if not (found := (await self.ledger.drivers[pair.kind].locate([name])).get(name)):
            return None
        if entry.fields["save_private_key"] and private is None:
            self.lost_secrets[path] = entry
        return {"public_key": found.seen["public_key"], "private_key": private or ""}

    async def locate(self, desired: DesiredResource, entry: Entry) -> bool:
        driver, given = self.ledger.drivers[desired.kind], self._known.objects.get(desired.path)
        if isinstance(driver, ChildDriver):
            raise BadInput(f"{desired.path} is a {driver.name}, which cannot be recovered")
        if given is None and desired.imports and self.existing.has_own_id(desired):
            given = desired.imports
        if given is not None:
            found = await self.existing.by_id(desired, given) if given else None
            if given and not found:
                raise BadInput(f"{desired.path}: this project has no {desired.kind} {given}")
        elif driver.has_natural_key or isinstance(driver, KeyedDriver):
            found = await self._by_natural_key(desired)
            if not found and self._marked.candidates(desired.kind):  # Its default name is lost.
                found = await self._by_marker(desired)
        else:
            found = await self._by_marker(desired)
        if not found:
            self.missing[desired.path] = desired.kind
            return False
        await self.existing.fill(entry, desired, found)
        if self.ledger.recorded_by_others(self.ledger.ref(entry)):
            raise BadInput(f"{desired.path}: another stack has the {desired.kind} {entry.cloud_id}")
        return True

    async def _by_natural_key(self, desired: DesiredResource) -> Located | None:
        driver = self.ledger.drivers[desired.kind]
        fields, _ = await self.gateway.resolve(desired.fields(), driver, {})
        self._joins += [(desired, fields)] if is_known(fields) else []
        if not (found := await self.existing.by_natural_key(desired)):
            return None
        is_same = not driver.forcing(driver.fields_as_found(found.seen, fields), fields)
        return Located(found.seen, {}) if is_same else None

    async def _by_marker(self, desired: DesiredResource) -> Located | None:
        taken = set(self._known.objects.values())
        free = [
            part for part in self._marked.candidates(desired.kind) if part.seen["id"] not in taken
        ]
        name = desired.fields().get("name")
        # A name with a lost secret in it says nothing.
        is_named = isinstance(name, str) and not any(x in name for x in self.substitutes())
        if is_named:
            patterns = list(self._name_patterns(desired, str(name)))
            free = [
                part
                for part in free
                for shown in [self.ledger.drivers[desired.kind].as_fields(part.seen).get("name")]
                if any(
                    re.fullmatch(x, n) for x in patterns for n in (name_of(part.seen), shown or "")
                )
            ]
        if len(free) > 1:
            free = await self._read_whole(desired, free)
        distances = [await self._distance(desired, part) for part in free]
        best = min(distances, default=(False, False))
        # Without a name to go by, an object that would have to be replaced may be any other's.
        fitting = [p for p, d in zip(free, distances, strict=True) if d == best]
        fitting = fitting if is_named or not best[0] else []
        self.fitting[desired.path] = [part.seen["id"] for part in fitting]
        return Located(fitting[0].seen, fitting[0].fields) if fitting else None

    async def _read_whole(
        self, desired: DesiredResource, parts: list[FoundObject]
    ) -> list[FoundObject]:
        """A list leaves out some of what tells objects apart, such as a server's ports."""
        driver, unread = self.ledger.drivers[desired.kind], list[Item]()
        fields, _ = await self.gateway.resolve(desired.fields(), driver, {})
        async with self._reading:
            for part in parts:
                if part.seen["id"] not in self._whole:
                    own = fields | part.fields
                    unread.append(Item(part.seen["id"], self.ledger.marker(), own, part.seen))
            for item, seen in zip(unread, await driver.read(unread) if unread else [], strict=True):
                self._whole[item.id] = seen if isinstance(seen, dict) else item.seen
        return [part._replace(seen=self._whole[part.seen["id"]]) for part in parts]

    def _name_patterns(self, desired: DesiredResource, name: str) -> Iterator[str]:
        """A default name ends in a digest of the stack's whole id, which no marker has."""
        if not (desired.default_name and name.startswith(desired.default_name)):
            yield re.escape(name)
            return
        stack, path = self.planned.stack, desired.path if desired.label else parent_of(desired.path)
        moved = (
            relocated(path, scope, old)
            for scope in lineage(path)
            if scope in stack.hints
            for old, _ in former_paths(scope, stack.hints[scope].moved_from)
        )
        # A helper keeps its name when its item moves within the list.
        tail = re.sub(r"\d+$", r"\\d+", name.removeprefix(desired.default_name))
        for each in (path, *moved):
            yield re.escape(default_name_stem(stack.name, each)) + "-[0-9a-f]{8}" + tail

    async def _distance(self, desired: DesiredResource, part: FoundObject) -> tuple[bool, ...]:
        """Whether the object would have to be replaced, updated, and renamed."""
        driver = self.ledger.drivers[desired.kind]
        wanted, _ = await self.existing.wanted(desired, part.seen)
        name = str(wanted.pop("name", ""))
        wanted = {k: v for k, v in wanted.items() if is_known(v)}
        found = driver.fields_as_found(part.seen, wanted) | part.fields
        has_position = name_of(part.seen).endswith(name.removeprefix(desired.default_name))
        differs = any(found[k] != v for k, v in wanted.items())
        return bool(driver.forcing(found, found | wanted)), differs, not has_position

    def substitutes(self) -> dict[str, str]:
        """The path of each new secret that stands in for a lost one, by its value."""
        return {e.seen["value"]: p for p, e in self.lost_secrets.items() if "value" in e.seen}

    def doubts(self) -> dict[str, list[str]]:
        """The paths that several objects fit, or whose object fits another path too."""
        firsts = Counter(ids[0] for ids in self.fitting.values() if ids)
        return {
            p: ids for p, ids in self.fitting.items() if ids[1:] or (ids and firsts[ids[0]] > 1)
        }

    async def proofs(self) -> Certainties:
        """What this attempt has made certain, so that another has fewer doubts."""
        doubts, objects = self.doubts(), {}
        unsure = set(doubts)
        for desired in in_order(self.planned.stack.desired_resources.values()):
            if not unsure.isdisjoint(desired.after):
                unsure.add(desired.path)
            elif desired.path not in doubts and self.fitting.get(desired.path):
                objects[desired.path] = self.fitting[desired.path][0]
        for path, ids in doubts.items():
            if len(joined := await self._joined(path, ids, doubts)) == 1:
                objects[path] = joined[0]
        counts = Counter(objects.values())
        return Certainties({p: i for p, i in objects.items() if counts[i] == 1}, self._shown())

    async def _joined(
        self, path: str, ids: list[str], doubts: Mapping[str, list[str]]
    ) -> list[str]:
        """Those that are attached or associated as the template says of this path."""
        found = []
        for kind, fields in self._joins_of(path, doubts):
            keys = [{k: own if v == ids[0] else v for k, v in fields.items()} for own in ids]
            located = await self.ledger.drivers[kind].locate_by(keys)
            found += [own for own, each in zip(ids, located, strict=True) if each]
        return list(dict.fromkeys(found))

    def _joins_of(self, path: str, doubts: Mapping[str, list[str]]) -> Iterator[tuple[str, Json]]:
        for desired, fields in self._joins:
            ends = {x.path for x in leaves(desired.draft) if isinstance(x, IdOf)}
            if ends & doubts.keys() == {path}:
                yield desired.kind, fields

    def _shown(self) -> dict[str, str]:
        """The lost secrets that an object shows, such as in its name or metadata."""
        substitutes, found = self.substitutes(), {}
        for entry in self.ledger.entries.values() if substitutes and not self.doubts() else ():
            desired = self.planned.stack.desired_resources.get(entry.path)
            for wanted, live in _pairs(desired.fields(), entry.fields) if desired else ():
                own = [each for each in substitutes if each in wanted]
                if len(own) == 1 and wanted != live:
                    pattern = re.escape(wanted).replace(re.escape(own[0]), f"(.{{{len(own[0])}}})")
                    if match := re.fullmatch(pattern, live, re.DOTALL):
                        found[substitutes[own[0]]] = match[1]
        return found


def _pairs(one: object, other: object) -> Iterator[tuple[str, str]]:
    """The strings that two values have under the same keys."""
    if isinstance(one, str) and isinstance(other, str):
        yield one, other
    elif isinstance(one, dict) and isinstance(other, dict):
        for key in one.keys() & other.keys():
            yield from _pairs(one[key], other[key])
