"""Types that servers and alarms send signals to: wait conditions and scaling policies."""

import json
import shlex
from dataclasses import replace
from typing import Any

from stoker.base.values import UNKNOWN, Json, Unknown, is_known
from stoker.drivers.hot_type import Expansion, ResourceType, same
from stoker.schema import coerce
from stoker.schema.properties import REQUIRED, Prop, PropertyError, at_least, one_of

_HANDLES = ("OS::Heat::WaitConditionHandle", "AWS::CloudFormation::WaitConditionHandle")
# All of these come down to one signed URL, which agents use whatever the transport is called.
TRANSPORTS = ("CFN_SIGNAL", "TEMP_URL_SIGNAL", "HEAT_SIGNAL", "NO_SIGNAL", "ZAQAR_SIGNAL")
_ADJUSTMENTS = ("change_in_capacity", "exact_capacity", "percent_change_in_capacity")


def path_of(given: Any, expansion: Expansion, name: str, *types: str) -> Any:
    found = expansion.here.neighbour(given)
    if found and found.type in types:
        return found.path
    if isinstance(given, Unknown) and not found:
        return UNKNOWN
    raise PropertyError([name], f"must be the get_resource of an {types[0]} of this stack")


def _handle(fields: Json, expansion: Expansion) -> Json:
    url, transport = expansion.here.address, fields.get("signal_transport")
    found: Json = {"url": url, "signal": json.dumps({"alarm_url": url})}
    if transport == "TOKEN_SIGNAL" or isinstance(transport, Unknown):
        token = url.rpartition("/")[2]
        headers = (
            f"X-Auth-Token: {token}",
            "Content-Type: application/json",
            "Accept: application/json",
        )
        # As in Heat, the URL comes bare. It holds nothing that a shell would read.
        command = " ".join(
            ["curl -i -X POST", *(f"-H {shlex.quote(each)}" for each in headers), url]
        )
        found |= {"endpoint": url, "token": token, "curl_cli": command}
    return found


def _condition(fields: Json, expansion: Expansion) -> Json:
    return fields | {
        "handle": path_of(fields["handle"], expansion, "handle", *_HANDLES),
        "listens": expansion.here.listens,
    }


def _scaling_policy(fields: Json, expansion: Expansion) -> Json:
    if "min_adjustment_step" in fields and fields["adjustment_type"] in _ADJUSTMENTS[:2]:
        raise PropertyError(["min_adjustment_step"], f"goes only with {_ADJUSTMENTS[2]}")
    group = fields["group"]
    # Templates in the wild name one that is not there, and Heat minds only when it is signalled.
    found = expansion.here.neighbour(group)
    if found and found.type == "OS::Heat::AutoScalingGroup":
        group = found.path
    elif is_known(group):
        expansion.here.warn(
            PropertyError(["auto_scaling_group_id"], "names no scaling group of this stack")
        )
    return fields | {"group": group, "url": expansion.here.address}


_WAIT = {
    "handle": REQUIRED,
    "timeout": Prop(coerce.number, required=True, bounds=(1, 43200)),
    "count": at_least(1, default=1),
}

HOT_TYPES = [
    ResourceType(
        _HANDLES[0],
        {"signal_transport": one_of(*TRANSPORTS, "TOKEN_SIGNAL", default="TOKEN_SIGNAL")},
        same("token", "endpoint", "curl_cli", "signal"),
        _handle,
        needs_signals=True,
        kind="wait handle",
    ),
    ResourceType(
        _HANDLES[1], {}, finish=_handle, reference="url", needs_signals=True, kind="wait handle"
    ),
    ResourceType(
        "OS::Heat::WaitCondition",
        _WAIT,
        same("data"),
        _condition,
        needs_signals=True,
        kind="wait condition",
    ),
    ResourceType(
        "AWS::CloudFormation::WaitCondition",
        {name.title(): replace(prop, api=name) for name, prop in _WAIT.items()},
        {"Data": "data"},
        _condition,
        needs_signals=True,
        kind="wait condition",
    ),
    ResourceType(
        "OS::Heat::ScalingPolicy",
        {
            "auto_scaling_group_id": Prop(api="group", required=True),
            "scaling_adjustment": Prop(coerce.number, required=True),
            "adjustment_type": one_of(*_ADJUSTMENTS, required=True),
            "cooldown": Prop(coerce.number),
            "min_adjustment_step": at_least(0),
        },
        {"alarm_url": "url", "signal_url": "url"},
        _scaling_policy,
        needs_signals=True,
        kind="scaling policy",
    ),
]
