"""Entries that servers and alarms send signals to. In `fields`, `listens` is false if none can."""

import json
from collections.abc import Sequence

from stoker.base.values import UNKNOWN, Json, Unknown
from stoker.drivers.base import Item
from stoker.drivers.collection import RestDriver
from stoker.drivers.records import Record, TimedRecord

LONGEST_DELETE_WAIT = 600.0  # A delete waits no longer for a server's answer.
LONGEST_REASON = 300


class WaitHandle(Record):
    name = "wait handle"
    fixed = ("for",)


class ScalingPolicy(Record):
    name = "scaling policy"


class Receiver(Record):
    name = "receiver"


class _Listener(TimedRecord):
    """In `seen`, `heard` counts the signals that had come before it was last started."""

    pace = 0.5

    async def predict(self, item: Item, wanted: Json) -> Json | Unknown:
        return UNKNOWN


class WaitCondition(_Listener):
    name = "wait condition"
    fixed = ("handle", "for")

    def listens_to(self, path: str, fields: Json) -> str:
        return str(fields["handle"])

    def is_stale(self, item: Item, wanted: Json) -> bool:
        if item.seen["state"] == "done":  # What was skipped or heard once is not waited for again.
            return bool(item.fields["count"] != wanted["count"])
        return super().is_stale(item, wanted)

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        # Another try is not failed by what failed the last one.
        return self.begun("waiting for signals", heard=len(signals) if item.seen else 0, data="{}")

    def follow(self, item: Item, signals: Sequence[Json]) -> Json:
        latest: Json = {}
        for index, signal in enumerate(signals):
            if signal["status"] == "SUCCESS" or index >= item.seen["heard"]:
                latest[str(signal.get("id", len(latest) + 1))] = signal
        fields, data = item.fields, json.dumps({key: each["data"] for key, each in latest.items()})
        if failures := [each for each in latest.values() if each["status"] != "SUCCESS"]:
            reasons = "; ".join(str(each["reason"] or "no reason was given") for each in failures)
            return self.ended(item, f"a server signalled failure: {reasons[:LONGEST_REASON]}")
        if len(latest) >= fields["count"] or not fields["listens"]:
            return self.ended(item, data=data)
        tally = f"{len(latest)} of {fields['count']} signals have come"
        if self.waited(item) >= fields["timeout"]:
            return self.ended(item, f"timed out after {fields['timeout']:g} s: {tally}")
        return item.seen | {"reason": tally}


class Deployment(_Listener):
    """A config for a server's agent to run. While `action` is set, the server is offered it."""

    name = "deployment"
    links = {"server": "server"}

    def listens_to(self, path: str, fields: Json) -> str:
        return path

    def forcing(self, sent: Json, wanted: Json) -> list[str]:
        return [name for name in ("server", "fixed_inputs") if sent[name] != wanted[name]]

    def _begun(self, item: Item, fields: Json, action: str, signals: Sequence[Json]) -> Json:
        return self.begun(
            f"waiting for server {fields['server']} to run it",
            action=action,
            # An agent runs a config once for each id.
            run=self.cloud.clock.new_id(),
            heard=len(signals),
            outputs=item.seen.get("outputs", {}),
            made=item.seen.get("made", False),
        )

    async def start(self, item: Item, wanted: Json, signals: Sequence[Json]) -> Json:
        is_new = not item.seen.get("made") or item.seen.get("leaving")
        action = "CREATE" if is_new else "UPDATE"
        if action in wanted["actions"]:
            return self._begun(item, wanted, action, signals)
        outputs = item.seen.get("outputs", {})
        return {"state": "done", "reason": "", "outputs": outputs, "made": True}

    async def _can_run(self, fields: Json, action: str) -> bool:
        if action not in fields["actions"] or not fields["listens"]:
            return False
        if fields.get("is_elsewhere"):
            return True
        server = await self.peer("server", RestDriver).one(fields["server"])
        return bool(server and server["status"] == "ACTIVE")

    async def leave(self, item: Item, signals: Sequence[Json]) -> Json | None:
        if not await self._can_run(item.fields, "DELETE"):
            return None
        return self._begun(item, item.fields, "DELETE", signals) | {"leaving": True}

    async def switch(self, item: Item, action: str, signals: Sequence[Json]) -> Json | None:
        last, state = item.seen.get("switched"), item.seen["state"]
        if not (last or state == "done"):
            return None  # Its create or update has not worked, and the next apply must see that.
        if last == action and state != "failed":
            return item.seen
        if await self._can_run(item.fields, action):
            return self._begun(item, item.fields, action, signals) | {"switched": action}
        return self.ended(item, switched=action) if last else None

    def follow(self, item: Item, signals: Sequence[Json]) -> Json:
        fields = item.fields
        if not fields["listens"] or fields["signal_transport"] == "NO_SIGNAL":
            return self.ended(item, made=True)
        for signal in signals[item.seen["heard"] :]:
            declared = [each["name"] for each in fields["outputs"]]
            names = [*declared, "deploy_stdout", "deploy_stderr", "deploy_status_code"]
            outputs = item.seen["outputs"] | {
                name: signal[name] for name in names if name in signal
            }
            errors = [each["name"] for each in fields["outputs"] if each["error_output"]]
            failure = "; ".join(f"it reported {name}" for name in errors if name in signal)
            if str(code := signal.get("deploy_status_code", 0)) != "0":
                failure = f"it exited with {code}"
            return self.ended(item, failure, outputs=outputs, made=item.seen["made"] or not failure)
        if item.seen.get("leaving") and self.waited(item) >= LONGEST_DELETE_WAIT:
            return self.ended(item, f"the server did not answer in {LONGEST_DELETE_WAIT:g} s")
        return item.seen
