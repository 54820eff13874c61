"""OS::Nova:: types, but for the server."""

from typing import Any

from stoker.hot import coerce
from stoker.hot.evaluate import dig
from stoker.hot.properties import (
    FLAG,
    REQUIRED,
    TEXT,
    TEXTS,
    Prop,
    PropertyError,
    at_least,
    flag,
    one_of,
    text_mapping,
)
from stoker.stacks.schema import ResourceType, Site, Sited, Surroundings, with_name
from stoker.values import EXTERNAL_NETWORK, OWN_PROJECT, FieldOf, Json, Named, shaping


def _key_pair(fields: Json, site: Site) -> Json:
    saves = fields.pop("save_private_key", False)
    if "public_key" not in fields:
        if fields.get("type") == "x509":
            raise PropertyError(["public_key"], "is required for the type x509")
        key = site.add("key", "generated key", {"save_private_key": saves})
        fields["public_key"] = FieldOf(key.path, "public_key")
    return fields


def _private_key(here: Surroundings) -> Any:
    return dig(here.helper("key") or {"private_key": ""}, ["private_key"])


def _server_group(fields: Json, site: Site) -> Json:
    policies = shaping(fields.pop("policies"))
    if len(policies) != 1:
        raise PropertyError(["policies"], "must hold just one policy")
    if not fields.get("rules"):
        fields.pop("rules", None)
    return with_name(fields, site) | {"policy": policies[0]}


def _flavor(fields: Json, site: Site) -> Json:
    if not shaping(fields["os-flavor-access:is_public"]):
        fields["projects"] = fields.get("projects") or [Named(OWN_PROJECT, "")]
    elif fields.pop("projects", None):
        raise PropertyError(["tenants"], "goes only with is_public: false")
    return with_name(fields, site)


_POLICY = one_of("anti-affinity", "affinity", "soft-anti-affinity", "soft-affinity")

TYPES = [
    ResourceType(
        "OS::Nova::KeyPair",
        "key pair",
        {
            "name": REQUIRED,
            "public_key": TEXT,
            "save_private_key": FLAG,
            "type": one_of("ssh", "x509"),
            "user": Prop(api="user_id", names="user"),
        },
        {"public_key": "public_key", "private_key": Sited(_private_key)},
        _key_pair,
        reference="name",
        can_be_external=True,
    ),
    ResourceType(
        "OS::Nova::ServerGroup",
        "server group",
        {
            "name": TEXT,
            "policies": Prop(items=_POLICY, default=["anti-affinity"]),
            "rules": Prop(keys={"max_server_per_host": at_least(1)}),
        },
        finish=_server_group,
        can_be_external=True,
        words={"policy": "policies"},
    ),
    ResourceType(
        "OS::Nova::Flavor",
        "flavor",
        {
            "name": TEXT,
            "flavorid": Prop(api="id"),
            "ram": at_least(1, required=True),
            "vcpus": at_least(1, required=True),
            "disk": at_least(0, default=0),
            "swap": at_least(0, default=0),
            "ephemeral": at_least(0, api="OS-FLV-EXT-DATA:ephemeral", default=0),
            "rxtx_factor": Prop(coerce.number, default=1.0),
            "extra_specs": Prop(text_mapping),
            "is_public": flag(True, api="os-flavor-access:is_public"),
            "tenants": Prop(api="projects", items=Prop(names="project")),
        },
        {"is_public": "os-flavor-access:is_public", "extra_specs": "extra_specs"},
        _flavor,
        can_be_external=True,
    ),
    ResourceType(
        "OS::Nova::HostAggregate",
        "aggregate",
        {
            "name": REQUIRED,
            "availability_zone": TEXT,
            "hosts": TEXTS,
            "metadata": Prop(text_mapping),
        },
    ),
    ResourceType(
        "OS::Nova::FloatingIP",
        "floating ip",
        {"pool": Prop(api="floating_network_id", names="network")},
        {"pool": "floating_network_id", "ip": "floating_ip_address"},
        lambda fields, site: {"floating_network_id": Named(EXTERNAL_NETWORK, "")} | fields,
        can_be_external=True,
    ),
    ResourceType(
        "OS::Nova::FloatingIPAssociation",
        "floating ip association",
        {
            "server_id": Prop(names="server", required=True),
            "floating_ip": Prop(api="floatingip_id", names="floating ip", required=True),
        },
    ),
]
