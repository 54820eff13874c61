"""What a request to one of a stack's signed URLs does. Whoever serves the URLs calls this."""

import hmac
import json
import math
import re
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import msgspec

from stoker.base.errors import BadInput, Conflict, Missing
from stoker.base.values import Json
from stoker.engine.model.plan import is_under
from stoker.engine.model.preview import Action
from stoker.engine.run.context import Context
from stoker.engine.submission import retry_if_stale
from stoker.services.heat.signalled import Deployment, ScalingPolicy, WaitHandle
from stoker.stacks import proposal
from stoker.stacks.group_types import resized
from stoker.stacks.proposal import STACKS
from stoker.stacks.spec import StackSpec
from stoker.store.records import Entry, Owner, Phase
from stoker.store.specs import RunOptions
from stoker.store.store import Store

MOST_SIGNALS = 10_000  # For one resource, as any server may be the one that sends them.
MOST_BYTES = 16 * 2**20


class NoSuchAddress(Missing):
    """It says no more, lest it help with guessing."""

    def __init__(self) -> None:
        super().__init__("there is no such address")


class NotNow(Conflict):
    pass


class CoolingDown(NotNow):
    pass


@dataclass(frozen=True)
class Target:
    store: Store
    owner: Owner
    entry: Entry

    @classmethod
    def at(cls, store: Store, url: str) -> Self:
        match = re.search(r"/signals/([0-9a-f-]{36})/(.+)/([0-9a-f]{64})$", urlsplit(url).path)
        if not match:
            raise NoSuchAddress
        key = unquote(match[2])
        for owner in store.owners(STACKS.sort, match[1]):
            inputs = StackSpec.of(owner).stored_inputs
            if inputs and hmac.compare_digest(inputs.signature(key), match[3]):
                for entry in store.entries(owner.id, inputs.path_at(key) or ""):
                    if entry.phase is Phase.LIVE and not entry.retired:
                        return cls(store, owner, entry)
        raise NoSuchAddress

    def receive(self, body: Any) -> None:
        """Store a server's signal. Whoever holds the stack sees it within a second."""
        if not isinstance(body, dict | None):
            raise BadInput("a signal must be a JSON object")
        if self.entry.kind == WaitHandle.name:
            body = _handle_signal(body or {})
        elif self.entry.kind != Deployment.name:
            raise NoSuchAddress
        signals = [*self.store.signals(self.entry.id), body]
        if len(signals) > MOST_SIGNALS or len(json.dumps(signals)) > MOST_BYTES:
            raise NotNow(f"it takes {MOST_SIGNALS} signals, and {MOST_BYTES // 2**20} MB in all")
        self.store.add_signal(self.entry.id, body or {})

    def metadata(self) -> Json:
        """For a server: its resource's `metadata`, which `os-collect-config` polls."""
        if self.entry.kind not in ("server", "deployed server"):
            raise NoSuchAddress
        entries = self.store.entries(self.owner.id, f"{self.entry.path}/metadata")
        return next((each.fields["metadata"] for each in entries if each.phase is Phase.LIVE), {})

    def as_config(self) -> Json:
        """A deployment, as its server's agent wants it."""
        deployment, fields = self.entry, self.entry.fields
        told = {
            "deploy_server_id": fields["server"],
            "deploy_action": deployment.seen["action"],
            "deploy_stack_id": f"{self.owner.name}/{self.owner.id}",
            "deploy_resource_name": deployment.path.rpartition("/")[2],
            "deploy_signal_transport": fields["signal_transport"],
        }
        if fields["signal_transport"] != "NO_SIGNAL":
            told |= {
                "deploy_signal_transport": "CFN_SIGNAL",
                "deploy_signal_id": fields["url"],
                "deploy_signal_verb": "POST",
            }
        inputs = [{"name": name, "type": "String", "value": value} for name, value in told.items()]
        shown = {name: fields[name] for name in ("name", "group", "config", "options", "outputs")}
        return shown | {"id": deployment.seen["run"], "inputs": [*fields["inputs"], *inputs]}

    async def scale(self, context: Context, body: Any = None) -> Owner | None:
        """Submit the size that a scaling policy gives. None if that is the present size."""
        if self.entry.kind != ScalingPolicy.name:
            raise NoSuchAddress
        said = body if isinstance(body, dict) else {}
        if str(said.get("current", said.get("state", "alarm"))).lower() != "alarm":
            return None
        return await retry_if_stale(lambda: self._scale(context))

    async def _scale(self, context: Context) -> Owner | None:
        owner, policy = replace(self.owner), self.entry.fields
        self.store.refresh(owner)
        inputs = StackSpec.of(owner).inputs
        before, now = inputs.groups.get(policy["group"], {}), context.cloud.clock.now()
        if "size" not in before:
            raise BadInput("the policy names no scaling group of its stack")
        # Otherwise an alarm could finish an update that its author has broken off.
        if not proposal.is_settled(owner):
            raise NotNow(f"the stack is {owner.status}")
        # As in Heat, the group's own cooldown also follows its creation.
        made_at = max(each.sent_at for each in self.store.entries(owner.id, policy["group"]))
        if (left := before.get("cool_at", made_at + (before["cooldown"] or 0)) - now) > 0:
            raise CoolingDown(f"the group is cooling down for {left:.0f} s more")
        after = resized(before, adjusted(before["size"], policy))
        if after["size"] == before["size"]:
            return None
        after["cool_at"] = now + float((before | policy)["cooldown"])
        inputs = msgspec.structs.replace(inputs, groups=inputs.groups | {policy["group"]: after})
        proposed = await proposal.propose(context, owner, inputs, wait_for_cloud=False)
        # Nobody is there to ask, so nothing is destroyed but the members that are to go.
        consent = frozenset(
            change.entry.id
            for change in proposed.preview.changes
            if change.entry
            and change.action is Action.DELETE
            and is_under(change.path, policy["group"])
        )
        owner.spec.fallback = None
        proposal.submit(context, proposed, "UPDATE", RunOptions(consent=consent))
        return owner


def deployed_to(store: Store, project_id: str, server_id: str) -> list[Json]:
    """The configs that the project's stacks offer to a server, which may be another stack's."""
    return [
        Target(store, owner, entry).as_config()
        for entry in store.entries_in(project_id, Deployment.name)
        if entry.phase is Phase.LIVE and entry.fields["server"] == server_id
        if "action" in entry.seen and (owner := store.owner(entry.owner_id))
    ]


def _handle_signal(body: Json) -> Json:
    """Heat's words or CloudFormation's."""
    said = {{"uniqueid": "id"}.get(key.lower(), key.lower()): value for key, value in body.items()}
    signal = {"status": "SUCCESS", "reason": "", "data": None} | said
    if signal.keys() - {"status", "reason", "data", "id"} or signal["status"] not in (
        "SUCCESS",
        "FAILURE",
    ):
        raise BadInput("a signal may have a status (SUCCESS or FAILURE), a reason, data and an id")
    return signal


def adjusted(size: int, policy: Json) -> int:
    amount = policy["scaling_adjustment"]
    if policy["adjustment_type"] == "exact_capacity":
        return int(amount)
    if policy["adjustment_type"] == "percent_change_in_capacity":
        change = size * amount / 100
        # Towards zero, but a change that is asked for is at least one step.
        step = max(int(abs(change)), policy.get("min_adjustment_step", 0), bool(change))
        amount = math.copysign(step, amount) if amount else 0
    return size + int(amount)
