"""From a server profile to the desired resources of one node."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stoker.base.values import Json, Named, present
from stoker.clusters.model import Cluster, Node
from stoker.drivers.hot_type import Helpers
from stoker.engine.model.plan import Plan
from stoker.services.nova.server_parts import DEVICES, Disk, Interface, add_parts
from stoker.services.senlin.profiles import PROFILES
from stoker.stacks.membership import recorded_by_resource
from stoker.store.records import Entry, Owner


def _pick(fields: Json, *names: str) -> Json:
    return {name: fields[name] for name in names if name in fields}


def _interface(network: Json, groups: Any) -> Interface:
    ends = _pick(
        network, "port", "network", "subnet", "fixed_ip", "floating_ip", "floating_network"
    )
    fields = {
        "security_groups": network.get("security_groups") or groups or None,
        "binding:vnic_type": network.get("vnic_type"),
    }
    return Interface(**ends, port_fields=fields)


def _disk(device: Json) -> Disk:
    source = device["source_type"]
    origin = Named(source, device["uuid"]) if "uuid" in device else None
    mapping = {"boot_index": -1} | _pick(
        device, "boot_index", "device_name", "device_type", "disk_bus"
    )
    if device["destination_type"] == "local":
        mapping |= _pick(device, "source_type", "destination_type", "volume_size", "guest_format")
        return Disk(mapping | present({"uuid": origin}))
    if source == "volume":
        return Disk(mapping, origin)
    fields = {
        "size": device.get("volume_size"),
        "volume_type": device.get("volume_type"),
        "imageRef" if source == "image" else "snapshot_id": origin,
    }
    return Disk(mapping, volume_fields=fields, retain=device.get("delete_on_termination") is False)


def server_plan(
    owner: Owner, cluster: Cluster, node: Node, group_id: str, entries: Sequence[Entry] = ()
) -> Plan:
    """`entries` are the node's own. With them, its ports and volumes are matched by content."""
    profile = cluster.profiles[node.profile]
    plan = Plan()
    fields: Json = {"name": node.name} | PROFILES.fields(profile)
    fields["metadata"] = cluster.metadata | fields.get("metadata", {}) | node.metadata
    plan.secrets.add(fields.get("adminPass"))
    networks = fields.pop("networks", [])
    groups = fields.pop("security_groups", None) if networks else None
    fields |= {} if networks else {"networks": "auto"}
    interfaces = [_interface(network, groups) for network in networks]
    disks = [_disk(device) for device in fields.pop(DEVICES, [])]
    if "auto_disk_config" in fields:
        fields["OS-DCF:diskConfig"] = "AUTO" if fields.pop("auto_disk_config") else "MANUAL"
    if node.zone:
        fields["availability_zone"] = node.zone
    if group_id:
        fields["os:scheduler_hints"] = fields.get("os:scheduler_hints", {}) | {"group": group_id}
    fields["metadata"] |= {
        "cluster_id": owner.id,
        "cluster_node_id": node.id(owner.id),
        "cluster_node_index": str(node.index),
    }
    recorded = recorded_by_resource(entries, f"{node.scope}/").get("", [])
    helpers = Helpers("", [replace(e, name="") if e.name == "server" else e for e in recorded])
    fields = add_parts(fields, node.name, interfaces, disks, helpers)
    for helper in helpers.added:
        plan.add(helper.name, helper.kind, helper.fields, retain=helper.retain)
    plan.borrowed.update(helpers.borrowed)
    plan.add("server", "server", fields)
    return plan
