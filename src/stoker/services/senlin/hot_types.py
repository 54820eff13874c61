"""OS::Senlin:: types. A profile and a policy are records; the clusters are Stoker's own."""

from typing import Any

from stoker.base.values import (
    UNKNOWN,
    FieldOf,
    IdOf,
    Json,
    Named,
    is_known,
    leaves,
    present,
    shaping,
)
from stoker.drivers.hot_type import Expansion, ResourceType, held_in, same, with_name
from stoker.schema.properties import (
    MAPPING,
    REQUIRED,
    TEXT,
    Prop,
    PropertyError,
    PropertyErrors,
    Unsupported,
    at_least,
    flag,
    mapping,
    one_of,
    text_mapping,
)
from stoker.services.neutron.orders import AFTER_NETWORKING
from stoker.services.senlin.document import Family
from stoker.services.senlin.policies import POLICIES, SCALE_IN, SCALE_OUT, role
from stoker.services.senlin.profiles import PROFILES

PROFILE, POLICY = "OS::Senlin::Profile", "OS::Senlin::Policy"


def _spec(family: Family, fields: Json) -> Json:
    """The spec, and in `uses` what it names, so that those are checked and outlive it."""
    spec = family.identify(shaping(fields["type"]))
    spec["properties"] = fields["properties"]
    try:
        checked = family.fields(spec)
    except PropertyErrors as wrong:
        inner = [PropertyError(["properties", *each.path], str(each)) for each in wrong.errors]
        raise PropertyErrors(inner) from None
    return {"spec": spec, "uses": [leaf for leaf in leaves(checked) if isinstance(leaf, Named)]}


def _profile(fields: Json, expansion: Expansion) -> Json:
    return with_name(fields | _spec(PROFILES, fields), expansion)


def _policy(fields: Json, expansion: Expansion) -> Json:
    bindings, own = shaping(fields.pop("bindings", [])), _spec(POLICIES, fields)
    for index, binding in enumerate(map(shaping, bindings)):
        if shaping(binding["enabled"]):
            name = role(own["spec"]) if is_known(fields["properties"]) else UNKNOWN
            about = {"cluster_id": binding["cluster"], "role": name}
            bound = about | {"policy": own["spec"], "uses": own["uses"]}
            expansion.add(f"binding-{index}", "policy binding", bound)
    return with_name(fields | own, expansion)


def _record(reference: Any, type_name: str, expansion: Expansion, *path: Any) -> tuple[Any, Any]:
    """The spec of a profile or policy in this stack, and the ids of what it names."""
    if not (found := expansion.here.neighbour(reference)):
        if not is_known(reference):
            return UNKNOWN, UNKNOWN
    elif found.type == type_name:
        return FieldOf(found.path, "spec"), FieldOf(found.path, "uses")
    raise PropertyError(path, f"must be get_resource of an {type_name} in this stack")


def _cluster(fields: Json, expansion: Expansion) -> Json:
    fields["profile"], uses = _record(fields["profile"], PROFILE, expansion, "profile")
    listed = enumerate(map(shaping, shaping(fields.pop("policies", []))))
    policies = [
        _record(each["policy"], POLICY, expansion, "policies", index, "policy")
        for index, each in listed
        if shaping(each["enabled"])
    ]
    if is_known(sizes := [fields["min"], fields["size"], fields["max"]]):
        least, size, most = sizes
        if 0 <= most < least:
            raise PropertyError(["min_size"], "is above max_size")
        if size < least or 0 <= most < size:
            raise PropertyError(["desired_capacity"], "must be from min_size to max_size")
    fields["policies"] = [spec for spec, _ in policies]
    fields["uses"] = [uses, *(named for _, named in policies)]
    return with_name(fields, expansion)


def _node(fields: Json, expansion: Expansion) -> Json:
    """One that is in no cluster is a cluster of one."""
    fields["profile"], fields["uses"] = _record(fields["profile"], PROFILE, expansion, "profile")
    fields = with_name(fields, expansion)
    alone: Json = {} if "cluster_id" in fields else {"size": 1, "min": 0, "max": 1}
    made: IdOf = expansion.add("node", "cluster" if alone else "cluster node", fields | alone)
    return present(
        {"details": FieldOf(made.path, "details"), "cluster_id": fields.get("cluster_id")}
    )


def _receiver(fields: Json, expansion: Expansion) -> Json:
    return with_name(fields | {"channel": {"alarm_url": expansion.here.address}}, expansion)


_METADATA = Prop(text_mapping)
_SPEC = {"name": TEXT, "type": REQUIRED, "properties": Prop(mapping, default={})}
_CLUSTER_ATTRIBUTES = (
    *("name", "status", "status_reason", "nodes", "policies"),
    *("desired_capacity", "min_size", "max_size"),
)

HOT_TYPES = [
    ResourceType(PROFILE, {**_SPEC, "metadata": MAPPING}, {}, _profile, kind="record"),
    ResourceType(
        POLICY,
        {**_SPEC, "bindings": Prop(items=Prop(keys={"cluster": REQUIRED, "enabled": flag(True)}))},
        {},
        _policy,
        kind="record",
    ),
    ResourceType(
        "OS::Senlin::Cluster",
        {
            "name": TEXT,
            "profile": REQUIRED,
            "desired_capacity": at_least(0, api="size", default=0),
            "min_size": at_least(0, api="min", default=0),
            "max_size": at_least(-1, api="max", default=-1),
            "metadata": _METADATA,
            "policies": Prop(items=Prop(keys={"policy": REQUIRED, "enabled": flag(True)})),
            "timeout": Unsupported("a cluster never stops trying; a command has --timeout"),
        },
        held_in("attributes", *_CLUSTER_ATTRIBUTES),
        _cluster,
        kind="cluster",
    ),
    ResourceType(
        "OS::Senlin::Node",
        {
            "name": TEXT,
            "profile": REQUIRED,
            "cluster": Prop(api="cluster_id"),
            "metadata": _METADATA,
        },
        same("details", "cluster_id"),
        _node,
        kind="record",
    ),
    ResourceType(
        "OS::Senlin::Receiver",
        {
            "name": TEXT,
            "cluster": Prop(api="cluster_id", required=True),
            "action": one_of(SCALE_IN, SCALE_OUT, "CLUSTER_RECOVER", required=True),
            "type": one_of("webhook", default="webhook"),
            "params": Prop(keys={"count": at_least(1)}, default={}),
        },
        same("channel"),
        _receiver,
        needs_signals=True,
        kind="receiver",
    ),
]
CREATED_AFTER = dict.fromkeys(("cluster", "cluster node", "policy binding"), AFTER_NETWORKING)
