"""Types that servers and alarms send signals to: wait conditions and scaling policies."""

import json
import shlex
from dataclasses import replace
from typing import Any

from stoker.hot import coerce
from stoker.hot.properties import (
    REQUIRED,
    Prop,
    PropertyError,
    at_least,
    one_of,
)
from stoker.stacks.schema import ResourceType, Site, same
from stoker.values import UNKNOWN, Json, Unknown, is_known

_HANDLES = ("OS::Heat::WaitConditionHandle", "AWS::CloudFormation::WaitConditionHandle")
# All of these come down to one signed URL, which agents use whatever the transport is called.
TRANSPORTS = ("CFN_SIGNAL", "TEMP_URL_SIGNAL", "HEAT_SIGNAL", "NO_SIGNAL", "ZAQAR_SIGNAL")
_ADJUSTMENTS = ("change_in_capacity", "exact_capacity", "percent_change_in_capacity")


def path_of(given: Any, site: Site, name: str, *types: str) -> Any:
    found = site.here.neighbour(given)
    if found and found.type in types:
        return found.path
    if isinstance(given, Unknown) and not found:
        return UNKNOWN
    raise PropertyError([name], f"must be the get_resource of an {types[0]} of this stack")


def _handle(fields: Json, site: Site) -> Json:
    url, transport = site.here.address, fields.get("signal_transport")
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


def _condition(fields: Json, site: Site) -> Json:
    return fields | {
        "handle": path_of(fields["handle"], site, "handle", *_HANDLES),
        "listens": site.here.listens,
    }


def _scaling_policy(fields: Json, site: Site) -> Json:
    if "min_adjustment_step" in fields and fields["adjustment_type"] in _ADJUSTMENTS[:2]:
        raise PropertyError(["min_adjustment_step"], f"goes only with {_ADJUSTMENTS[2]}")
    group = fields["group"]
    # Templates in the wild name one that is not there, and Heat minds only when it is signalled.
    found = site.here.neighbour(group)
    if found and found.type == "OS::Heat::AutoScalingGroup":
        group = found.path
    elif is_known(group):
        site.here.warn(
            PropertyError(["auto_scaling_group_id"], "names no scaling group of this stack")
        )
    return fields | {"group": group, "url": site.here.address}


_WAIT = {
    "handle": REQUIRED,
    "timeout": Prop(coerce.number, required=True, bounds=(1, 43200)),
    "count": at_least(1, default=1),
}

TYPES = [
    ResourceType(
        _HANDLES[0],
        "wait handle",
        {"signal_transport": one_of(*TRANSPORTS, "TOKEN_SIGNAL", default="TOKEN_SIGNAL")},
        same("token", "endpoint", "curl_cli", "signal"),
        _handle,
        needs_signals=True,
    ),
    ResourceType(
        _HANDLES[1], "wait handle", {}, finish=_handle, reference="url", needs_signals=True
    ),
    ResourceType(
        "OS::Heat::WaitCondition",
        "wait condition",
        _WAIT,
        same("data"),
        _condition,
        needs_signals=True,
    ),
    ResourceType(
        "AWS::CloudFormation::WaitCondition",
        "wait condition",
        {name.title(): replace(prop, api=name) for name, prop in _WAIT.items()},
        {"Data": "data"},
        _condition,
        needs_signals=True,
    ),
    ResourceType(
        "OS::Heat::ScalingPolicy",
        "scaling policy",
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
    ),
]
