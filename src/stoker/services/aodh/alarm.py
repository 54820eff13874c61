"""Alarms."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from stoker.base.values import Json, present
from stoker.cloud.service import Call
from stoker.drivers.base import Item, Located
from stoker.drivers.collection import RestDriver
from stoker.drivers.description import Chosen, Description
from stoker.drivers.hot_type import Expansion, ResourceType
from stoker.drivers.marker import unmarked
from stoker.drivers.obstacle import Remedy
from stoker.drivers.purge_rules import Delete
from stoker.schema import coerce
from stoker.schema.properties import (
    MAPPING,
    TEXT,
    Prop,
    Schema,
    Unsupported,
    at_least,
    flag,
    formatted,
    one_of,
)
from stoker.services.aodh.dialect import ACTIONS, AODH

_TITLES: dict[str, str] = {}  # The resource type for each of Aodh's own.
_AODHS_OWN = re.compile(r"Alarm when .+ event occurred\.|\w+ alarm rule")
_OPERATORS = ("le", "ge", "eq", "lt", "gt", "ne")
_URLS = [["http://a.test/", "http://b.test/"], ["http://c.test/"]]
_WINDOW: Schema = {
    "name": Prop(required=True, doc="Its name."),
    "start": formatted(
        "cron_expression", required=True, samples=["0 1 * * *"], doc="When it begins."
    ),
    "duration": at_least(0, required=True, doc="How many seconds it lasts."),
    "timezone": formatted("timezone", samples=["Europe/Paris"], doc="The zone of `start`."),
    "description": Prop(doc="Free text about it."),
}
_COMMON: Schema = {
    "description": Prop(unset="", doc="Free text about it."),
    "enabled": flag(True, doc="Whether it is evaluated."),
    **{
        name: Prop(items=TEXT, unset=[], samples=_URLS, doc=f"The URLs to call at `{name[:-8]}`.")
        for name in ACTIONS
    },
    **{f"{name[:-8]}_queues": Unsupported("it needs Zaqar") for name in ACTIONS},
    "repeat_actions": flag(True, doc="Whether they are called again at each evaluation."),
    "severity": one_of("low", "moderate", "critical", default="low", doc="How serious it is."),
    "time_constraints": Prop(
        items=Prop(keys=_WINDOW),
        fixed=True,
        samples=[[{"name": each, "start": "0 1 * * *", "duration": 60}] for each in "ab"],
        doc="The times at which it is evaluated. By default, always.",
    ),
}
_COMPARISON: Schema = {
    "threshold": Prop(coerce.number, required=True, doc="The value to compare with."),
    "comparison_operator": one_of(*_OPERATORS, default="eq", doc="How to compare."),
}
_SERIES: Schema = {
    **_COMPARISON,
    "aggregation_method": Prop(
        default="mean", samples=["max", "min"], doc="How measures are combined."
    ),
    "granularity": at_least(1, default=60, doc="The seconds in one period."),
    "evaluation_periods": at_least(1, default=1, doc="How many periods are looked at."),
}
_METRIC: Schema = {
    "metric": Prop(required=True, doc="The metric's name."),
    "resource_type": Prop(required=True, doc="The type of resource that has it."),
}
_CONDITION: Schema = {
    "field": Prop(required=True, samples=["traits.a", "traits.b"], doc="The event's field."),
    "op": one_of(*_OPERATORS, default="eq", doc="How to compare."),
    "value": Prop(required=True, doc="The value to compare with."),
    "type": one_of(
        *("integer", "float", "string", "boolean", "datetime"),
        default="string",
        samples=["string"],
        doc="The value's type.",
    ),
}
_SOME_RULE = {"type": "gnocchi_aggregation_by_metrics_threshold", "aggregation_method": "mean"}


def _rules(*thresholds: int) -> list[Json]:
    return [_SOME_RULE | {"metrics": ["cpu"], "threshold": each} for each in thresholds]


def _alarm_type(title: str, sort: str, doc: str, rule: Schema, example: Json) -> ResourceType:
    def finish(fields: Json, expansion: Expansion) -> Json:
        own = {name: value for name, value in fields.items() if name not in _COMMON}
        common = {name: value for name, value in fields.items() if name in _COMMON}
        terms = {"type": sort, "rule": own.get("composite_rule", own)}
        if isinstance(whole := own.get("composite_rule"), dict):
            terms["rule"] = {str(whole["operator"]): whole["rules"]}
        return common | terms | {"name": expansion.here.default_name}

    return ResourceType(
        _TITLES.setdefault(sort, f"OS::Aodh::{title}Alarm"),
        {**rule, **_COMMON},
        finish=finish,
        doc=doc,
        example=example,
        aliases=(f"OS::Ceilometer::{title}Alarm",) * title.startswith("Gnocchi"),
    )


class Alarm(RestDriver):
    name, path, key, service = "alarm", "/alarms", "alarm", AODH
    synchronous = can_suspend = True
    fixed = ("type",)
    assigned = ("name",)
    hot_types = (
        _alarm_type(
            "Event",
            "event",
            "Calls URLs when an event occurs.",
            {
                "event_type": Prop(default="*", doc="A pattern for the event's type."),
                "query": Prop(
                    items=Prop(keys=_CONDITION), default=[], doc="What the event must have."
                ),
            },
            {},
        ),
        _alarm_type(
            "GnocchiResources",
            "gnocchi_resources_threshold",
            "Calls URLs when a metric of one resource passes a threshold.",
            {**_METRIC, "resource_id": Prop(required=True, doc="The resource's id."), **_SERIES},
            {"metric": "cpu", "resource_type": "instance", "resource_id": "some", "threshold": 1},
        ),
        _alarm_type(
            "GnocchiAggregationByMetrics",
            "gnocchi_aggregation_by_metrics_threshold",
            "Calls URLs when several metrics together pass a threshold.",
            {"metrics": Prop(items=TEXT, required=True, doc="The metrics' ids."), **_SERIES},
            {"metrics": ["some"], "threshold": 1},
        ),
        _alarm_type(
            "GnocchiAggregationByResources",
            "gnocchi_aggregation_by_resources_threshold",
            "Calls URLs when a metric of the resources that a query finds passes a threshold.",
            {
                **_METRIC,
                "query": Prop(
                    required=True,
                    samples=[f'{{"=": {{"server_group": "{each}"}}}}' for each in "ab"],
                    doc="A query in Gnocchi's JSON.",
                ),
                **_SERIES,
            },
            {
                "metric": "cpu",
                "resource_type": "instance",
                "query": '{"=": {"a": "b"}}',
                "threshold": 1,
            },
        ),
        _alarm_type(
            "Prometheus",
            "prometheus",
            "Calls URLs when the result of a query passes a threshold.",
            {"query": Prop(required=True, doc="A query in PromQL."), **_COMPARISON},
            {"query": "up", "threshold": 1},
        ),
        _alarm_type(
            "LBMemberHealth",
            "loadbalancer_member_health",
            "Calls URLs when a member of a load balancer's pool is unhealthy.",
            {
                "pool": Prop(api="pool_id", required=True, doc="The pool's id."),
                "stack": Prop(api="stack_id", required=True, doc="The id of the stack."),
                "autoscaling_group_id": Prop(required=True, doc="The group that has the members."),
            },
            {"pool": "a", "stack": "b", "autoscaling_group_id": "c"},
        ),
        _alarm_type(
            "Composite",
            "composite",
            "Calls URLs when all of several rules hold, or any of them.",
            {
                "composite_rule": Prop(
                    keys={
                        "operator": one_of("or", "and", required=True, doc="How they combine."),
                        "rules": Prop(items=MAPPING, required=True, doc="Two or more rules."),
                    },
                    required=True,
                    samples=[{"operator": "and", "rules": _rules(1, n)} for n in (3, 4)],
                    doc="The rules.",
                )
            },
            {"composite_rule": {"operator": "or", "rules": _rules(1, 2)}},
        ),
    )
    purge = Delete()

    async def describe(self, found: Located, chosen: Chosen) -> Description:
        fields, rule = (await super().describe(found, chosen)).fields, found.seen["rule"]
        if fields["type"] == "composite":
            ((operator, rules),) = rule.items()
            rule = {"composite_rule": {"operator": operator, "rules": rules}}
        if (title := _TITLES.get(fields["type"])) is None:
            return Description(fields, omissions=[f"no type makes an alarm of {fields['type']}"])
        variant = [each.name for each in self.hot_types].index(title)
        return Description(fields | rule, variant=variant)

    def body(self, item: Item) -> Json:
        return _as_sent(super().body(item))

    def defaults_for(self, item: Item, wanted: Json) -> Mapping[str, Any]:
        """Aodh describes an alarm that Heat has made without a description."""
        text = unmarked(item.seen).get("description") or ""
        return {**self.defaults, "description": text if _AODHS_OWN.fullmatch(text) else ""}

    def changes(self, item: Item, wanted: Json) -> Json:
        """Aodh wraps a tenant's query in a filter by project, which is no drift."""
        rule, sent = item.seen["rule"], item.fields.get("rule", {}).get("query")
        if isinstance(sent, str) and _is_wrapped(rule["query"], wanted["rule"]["query"]):
            item = replace(
                item, seen=item.seen | {"rule": rule | {"query": wanted["rule"]["query"]}}
            )
        return super().changes(item, wanted)

    async def update(self, item: Item, changes: Json) -> None:
        await self.cloud.send(self._put(item, changes))

    def suspension(self, item: Item, *, is_suspended: bool) -> Remedy | None:
        is_enabled = item.fields.get("enabled", True) and not is_suspended
        call = self._put(item, {"enabled": is_enabled})
        verb = "switch it on" if is_enabled else "switch it off"
        return None if item.seen["enabled"] == is_enabled else Remedy(verb, (call,))

    def _put(self, item: Item, changes: Json) -> Call:
        """A PUT replaces the whole alarm, and resets its state unless that is sent back."""
        whole = {name: item.seen.get(name) for name in (*_COMMON, "name", "type", "state", "rule")}
        own = {"rule": item.fields["rule"]} if "rule" in item.fields else {}
        body = present(whole) | own | self.keeping_marker(item, changes)
        return self.call("PUT", item.id, "", _as_sent(body))

    async def mark(self, item: Item) -> None:
        await self.update(item, {"description": unmarked(item.seen)["description"]})

    async def unmark(self, item: Item) -> None:
        await self.update(replace(item, seen=unmarked(item.seen)), {})


def _is_wrapped(live: str, wanted: str) -> bool:
    with suppress(ValueError, TypeError, LookupError):
        return json.loads(wanted) in (json.loads(live), json.loads(live).get("and", [None])[-1])
    return False


def _as_sent(fields: Json) -> Json:
    return {f"{fields['type']}_rule" if k == "rule" else k: v for k, v in fields.items()}
