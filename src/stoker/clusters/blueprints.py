"""From a cluster's profiles and policies to the wanted entries of each of its parts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from stoker.base.values import Json, Named, present
from stoker.clusters.model import BALANCER, Cluster, Node, Stage
from stoker.drivers.hot_type import Helpers
from stoker.engine.model.embedding import embed
from stoker.engine.model.plan import DesiredResource, Plan
from stoker.hot.bundle import Bundle
from stoker.services.nova.server_parts import DEVICES, Disk, Interface, add_parts
from stoker.services.senlin.profiles import PROFILES, STACK
from stoker.stacks.membership import recorded_by_resource
from stoker.stacks.planner import plan_stack
from stoker.stacks.spec import StackInputs
from stoker.store.records import Entry, Owner

TARGET = f"{BALANCER}/target"  # The record that says what members join.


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


def _server_plan(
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


def _with_cures(desired: DesiredResource, node: Node) -> DesiredResource:
    """Each server gets the counters that its recoveries have raised."""
    if unfold := desired.unfold:
        return replace(desired, unfold=lambda: [_with_cures(each, node) for each in unfold()])
    if desired.kind != "server":
        return desired
    fields: Callable[[], Json] = desired.fields
    admin = {
        "generation": node.generations.get(desired.path),
        "remedy": node.remedies.get(desired.path),
    }
    return replace(
        desired,
        fields=lambda: fields() | present(admin),
        exclusive=True,
        replaced_when_broken=node.stage == Stage.BUILD and not node.adopted,
    )


def node_plan(
    owner: Owner, cluster: Cluster, node: Node, group_id: str = "", tags: list[str] | None = None
) -> Plan:
    """`tags` are those that mark an adopted server."""
    profile, part, whole = cluster.profiles[node.profile], Plan(), Plan()
    if node.adopted:
        part.add("server", "server", {"tags": tags})
    elif profile["type"] == STACK:
        prefix = profile["properties"].get("name")
        name = f"{prefix}-{node.index}" if prefix else node.name
        spec = StackInputs(Bundle(**profile["bundle"]))
        part = plan_stack(spec, name, node.id(owner.id), owner.project_id).plan
    else:
        part = _server_plan(owner, cluster, node, group_id)
    embed(whole, part, node.scope)
    whole.desired_resources = [_with_cures(desired, node) for desired in whole.desired_resources]
    whole.outputs = part.outputs
    return whole


def _pool(plan: Plan, name: str, policy: Json) -> Any:
    vip, pool = policy["vip"], policy["pool"]
    balancer = policy.get("loadbalancer")
    if not balancer:
        fields = {
            "name": name,
            "vip_subnet_id": vip.get("subnet"),
            "vip_network_id": vip.get("network"),
            "vip_address": vip.get("address"),
        }
        fields |= _pick(vip, "admin_state_up") | _pick(policy, "availability_zone", "flavor_id")
        balancer = plan.add(f"{BALANCER}/balancer", "load balancer", present(fields))
    fields = _pick(vip, "protocol", "protocol_port", "connection_limit", "admin_state_up")
    fields |= {"name": name, "loadbalancer_id": balancer}
    listener = plan.add(f"{BALANCER}/listener", "listener", fields)
    fields = _pick(pool, "protocol", "admin_state_up")
    fields |= {"name": name, "listener_id": listener, "lb_algorithm": pool["lb_method"]}
    if sort := pool.get("session_persistence", {}).get("type"):
        # Octavia refuses a cookie's name for the other sorts.
        names = ("type", "cookie_name") if sort == "APP_COOKIE" else ("type",)
        fields["session_persistence"] = _pick(pool["session_persistence"], *names)
    return plan.add(f"{BALANCER}/pool", "pool", fields)


def add_balancer(plan: Plan, name: str, policy: Json) -> Plan:
    monitor = policy.get("health_monitor")
    pool = policy["pool"].get("id") or _pool(plan, name, policy)
    if monitor and "id" not in monitor:
        fields = _pick(monitor, "type", "delay", "timeout", "max_retries", "admin_state_up")
        if monitor["type"].startswith("HTTP"):
            fields |= _pick(monitor, "http_method", "url_path", "expected_codes")
        plan.add(f"{BALANCER}/monitor", "health monitor", fields | {"pool_id": pool})
    target = {"pool_id": pool, "subnet_id": policy["pool"]["subnet"]}
    plan.add(TARGET, "record", target | _pick(policy["pool"], "protocol_port"))
    return plan


def member_fields(node: Node, target: Json) -> Json | None:
    """None for a node that has no address."""
    on_subnet = [each for each in node.addresses if each["subnet_id"] == target["subnet_id"]]
    if not node.addresses:
        return None
    return target | {"name": node.name, "address": (on_subnet or node.addresses)[0]["ip_address"]}
