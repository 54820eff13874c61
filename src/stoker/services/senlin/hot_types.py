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
    Prop,
    PropertyError,
    PropertyErrors,
    Schema,
    Unsupported,
    at_least,
    flag,
    mapping,
    one_of,
    text_mapping,
)
from stoker.schema.samples import example_of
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


_NAME = Prop(doc="Its name.")
_METADATA = Prop(text_mapping, doc="Keys and values.")
_ENABLED = flag(True, doc="Whether the policy is in force.")
_PROFILE = Prop(
    required=True,
    samples=[example_of(PROFILE, name=name) for name in "ab"],
    doc=f"The `{PROFILE}` of this stack that its servers are made from.",
)
_CLUSTERS = [example_of("cluster", name=name) for name in "ab"]
_SMALL_SERVER = {"flavor": "m1.tiny", "image": "cirros", "networks": []}
_CLUSTER_ATTRIBUTES = (
    *("name", "status", "status_reason", "nodes", "policies"),
    *("desired_capacity", "min_size", "max_size"),
)


def _spec_properties(type_name: str, *samples: Json) -> Schema:
    return {
        "name": _NAME,
        "type": Prop(
            required=True, samples=[type_name], doc=f"Its type and version, such as `{type_name}`."
        ),
        "properties": Prop(mapping, default={}, samples=samples, doc="That type's properties."),
    }


HOT_TYPES = [
    ResourceType(
        PROFILE,
        {
            **_spec_properties("os.nova.server-1.0", _SMALL_SERVER | {"flavor": "m1.small"}),
            "metadata": Prop(mapping, doc="Keys and values."),
        },
        {},
        _profile,
        kind="record",
        doc="What a cluster's nodes are made from.",
        example={"type": "os.nova.server-1.0", "properties": _SMALL_SERVER},
    ),
    ResourceType(
        POLICY,
        {
            **_spec_properties("senlin.policy.deletion-1.0", {"criteria": "OLDEST_FIRST"}),
            "bindings": Prop(
                items=Prop(
                    keys={
                        "cluster": Prop(required=True, doc="The cluster."),
                        "enabled": _ENABLED,
                    }
                ),
                doc="The clusters that it applies to.",
                samples=[[{"cluster": each} for each in _CLUSTERS], [{"cluster": _CLUSTERS[0]}]],
            ),
        },
        {},
        _policy,
        kind="record",
        doc="A rule for how clusters scale, heal, spread or balance.",
        example={"type": "senlin.policy.deletion-1.0"},
    ),
    ResourceType(
        "OS::Senlin::Cluster",
        {
            "name": _NAME,
            "profile": _PROFILE,
            "desired_capacity": at_least(0, api="size", default=0, doc="How many nodes it has."),
            "min_size": at_least(
                0,
                api="min",
                default=0,
                sampled_with={"desired_capacity": 2},
                doc="The fewest nodes that scaling leaves.",
            ),
            "max_size": at_least(
                -1, api="max", default=-1, doc="The most nodes, or -1 for no limit."
            ),
            "metadata": _METADATA,
            "policies": Prop(
                items=Prop(
                    keys={
                        "policy": Prop(
                            required=True,
                            samples=[example_of(POLICY)],
                            doc=f"An `{POLICY}` of this stack.",
                        ),
                        "enabled": _ENABLED,
                    }
                ),
                samples=[[{"policy": example_of(POLICY)}]],
                doc="The policies that apply to it.",
            ),
            "timeout": Unsupported("a cluster never stops trying; a command has --timeout"),
        },
        held_in("attributes", *_CLUSTER_ATTRIBUTES),
        _cluster,
        kind="cluster",
        doc="A set of like servers that heals and scales.",
        example={"profile": example_of(PROFILE)},
    ),
    ResourceType(
        "OS::Senlin::Node",
        {
            "name": _NAME,
            "profile": _PROFILE,
            "cluster": Prop(
                api="cluster_id", samples=_CLUSTERS, doc="Its cluster. By default it stands alone."
            ),
            "metadata": _METADATA,
        },
        same("details", "cluster_id"),
        _node,
        kind="record",
        doc="One node, alone or in a cluster.",
        example={"profile": example_of(PROFILE)},
    ),
    ResourceType(
        "OS::Senlin::Receiver",
        {
            "name": _NAME,
            "cluster": Prop(api="cluster_id", required=True, samples=_CLUSTERS, doc="The cluster."),
            "action": one_of(
                SCALE_IN, SCALE_OUT, "CLUSTER_RECOVER", required=True, doc="What a call does."
            ),
            "type": one_of("webhook", default="webhook", doc="How it is called."),
            "params": Prop(
                keys={"count": at_least(1, doc="How many nodes to add or remove.")},
                default={},
                doc="The action's parameters.",
            ),
        },
        same("channel"),
        _receiver,
        needs_signals=True,
        kind="receiver",
        doc="A URL that scales or recovers a cluster when it is called.",
        example={"cluster": example_of("cluster"), "action": SCALE_OUT},
        attribute_docs={"channel": "A mapping with its URL under `alarm_url`."},
    ),
]
CREATED_AFTER = dict.fromkeys(("cluster", "cluster node", "policy binding"), AFTER_NETWORKING)
