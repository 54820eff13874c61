"""Types that servers and alarms send signals to: wait conditions and scaling policies."""

import json
import shlex
from dataclasses import replace
from typing import Any

from stoker.base.values import UNKNOWN, Json, Unknown, is_known
from stoker.drivers.hot_type import Expansion, ResourceType, same
from stoker.schema import coerce
from stoker.schema.properties import Prop, PropertyError, at_least, one_of
from stoker.schema.samples import example_of

_HANDLES = ("OS::Heat::WaitConditionHandle", "AWS::CloudFormation::WaitConditionHandle")
_SWIFT_HANDLE, _UPDATE_HANDLE = "OS::Heat::SwiftSignalHandle", "OS::Heat::UpdateWaitConditionHandle"
_SCALING_GROUPS = ("OS::Heat::AutoScalingGroup", "AWS::AutoScaling::AutoScalingGroup")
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


def _swift_handle(fields: Json, expansion: Expansion) -> Json:
    url = expansion.here.address
    return {"url": url, "endpoint": url, "token": "", "curl_cli": f"curl -i -X PUT '{url}'"}


def _condition(fields: Json, expansion: Expansion) -> Json:
    handle = expansion.here.neighbour(fields["handle"])
    renewed = {"for": expansion.here.digest} if handle and handle.type == _UPDATE_HANDLE else {}
    return (
        fields
        | renewed
        | {
            "handle": path_of(
                fields["handle"], expansion, "handle", *_HANDLES, _SWIFT_HANDLE, _UPDATE_HANDLE
            ),
            "listens": expansion.here.listens,
        }
    )


def _scaling_policy(fields: Json, expansion: Expansion) -> Json:
    if "min_adjustment_step" in fields and fields["adjustment_type"] in _ADJUSTMENTS[:2]:
        raise PropertyError(["min_adjustment_step"], f"goes only with {_ADJUSTMENTS[2]}")
    group = fields["group"]
    # Templates in the wild name one that is not there, and Heat minds only when it is signalled.
    found = expansion.here.neighbour(group)
    if found and found.type in _SCALING_GROUPS:
        group = found.path
    elif is_known(group):
        expansion.here.warn(
            PropertyError(["auto_scaling_group_id"], "names no scaling group of this stack")
        )
    return fields | {"group": group, "url": expansion.here.address}


_WAIT = {
    "handle": Prop(
        required=True,
        samples=[example_of(name) for name in _HANDLES],
        doc="The handle whose signals it counts.",
    ),
    "timeout": Prop(
        coerce.number, required=True, bounds=(1, 43200), doc="Seconds after which it fails."
    ),
    "count": at_least(1, default=1, doc="How many signals of success it waits for."),
}
_DATA = "What the signals carried, as JSON text, by each signal's id."
_SOME_GROUP = example_of(
    "OS::Heat::AutoScalingGroup", min_size=0, max_size=2, resource={"type": "OS::Heat::None"}
)

HOT_TYPES = [
    ResourceType(
        _HANDLES[0],
        {
            "signal_transport": one_of(
                *TRANSPORTS,
                "TOKEN_SIGNAL",
                default="TOKEN_SIGNAL",
                doc="Each gives a signed URL. Only `TOKEN_SIGNAL` also gives `curl_cli`.",
            )
        },
        same("token", "endpoint", "curl_cli", "signal"),
        _handle,
        needs_signals=True,
        kind="wait handle",
        doc="The URL to which a server reports that it is ready.",
        example={},
        attribute_docs={
            "token": "The secret part of its URL.",
            "endpoint": "Its URL.",
            "curl_cli": "A command that sends a signal.",
            "signal": "JSON text with its URL under `alarm_url`.",
        },
    ),
    ResourceType(
        _HANDLES[1],
        {},
        finish=_handle,
        reference="url",
        needs_signals=True,
        kind="wait handle",
        doc="A handle whose `get_resource` is its URL.",
        example={},
    ),
    ResourceType(
        _UPDATE_HANDLE,
        {},
        finish=lambda fields, expansion: (
            _handle(fields, expansion) | {"for": expansion.here.digest}
        ),
        reference="url",
        needs_signals=True,
        kind="wait handle",
        doc="A handle that forgets its signals whenever the template or its parameters change.",
        example={},
    ),
    ResourceType(
        _SWIFT_HANDLE,
        {},
        same("token", "endpoint", "curl_cli"),
        _swift_handle,
        reference="url",
        needs_signals=True,
        kind="wait handle",
        doc="A handle that takes a PUT. Its URL is a signed one of Stoker's, and not in Swift.",
        example={},
        attribute_docs={
            "token": "Empty.",
            "endpoint": "Its URL.",
            "curl_cli": "A command that signals.",
        },
    ),
    ResourceType(
        "OS::Heat::SwiftSignal",
        _WAIT,
        same("data"),
        _condition,
        needs_signals=True,
        kind="wait condition",
        doc="`OS::Heat::WaitCondition`, for a `SwiftSignalHandle`.",
        example={"handle": example_of(_SWIFT_HANDLE), "timeout": 60},
        attribute_docs={"data": _DATA},
    ),
    ResourceType(
        "OS::Heat::WaitCondition",
        _WAIT,
        same("data"),
        _condition,
        needs_signals=True,
        kind="wait condition",
        doc="Holds up what depends on it until its handle has had enough signals.",
        example={"handle": example_of(_HANDLES[0]), "timeout": 60},
        attribute_docs={"data": _DATA},
    ),
    ResourceType(
        "AWS::CloudFormation::WaitCondition",
        {name.title(): replace(prop, api=name) for name, prop in _WAIT.items()},
        {"Data": "data"},
        _condition,
        needs_signals=True,
        kind="wait condition",
        doc="`OS::Heat::WaitCondition`, with CloudFormation's names.",
        example={"Handle": example_of(_HANDLES[1]), "Timeout": 60},
        attribute_docs={"Data": _DATA},
    ),
    ResourceType(
        "OS::Heat::ScalingPolicy",
        {
            "auto_scaling_group_id": Prop(
                api="group", required=True, doc="The `AutoScalingGroup` of this stack to resize."
            ),
            "scaling_adjustment": Prop(
                coerce.number, required=True, doc="A number of members, or a percentage."
            ),
            "adjustment_type": one_of(
                *_ADJUSTMENTS, required=True, doc="What `scaling_adjustment` means."
            ),
            "cooldown": Prop(coerce.number, doc="Seconds after a resize in which it does nothing."),
            "min_adjustment_step": at_least(
                0,
                sampled_with={"adjustment_type": _ADJUSTMENTS[2]},
                doc="The fewest members that a percentage adds or removes.",
            ),
        },
        {"alarm_url": "url", "signal_url": "url"},
        _scaling_policy,
        needs_signals=True,
        kind="scaling policy",
        doc="A URL that resizes a scaling group when it is called.",
        example={
            "auto_scaling_group_id": _SOME_GROUP,
            "scaling_adjustment": 1,
            "adjustment_type": _ADJUSTMENTS[0],
        },
        attribute_docs=dict.fromkeys(("alarm_url", "signal_url"), "Its signed URL."),
    ),
]
