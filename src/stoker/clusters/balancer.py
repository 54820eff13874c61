"""From a loadbalance policy to the desired resources of a cluster's load balancer."""

from typing import Any

from stoker.base.values import Json, present
from stoker.clusters.model import BALANCER, Node
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.plan import Plan

_BALANCER = f"{BALANCER}/balancer"
TARGET = f"{BALANCER}/target"  # A record of the pool, subnet and port that members get.


def _pick(fields: Json, *names: str) -> Json:
    return {name: fields[name] for name in names if name in fields}


def _pool(plan: Plan, name: str, policy: Json, has_served: bool) -> Any:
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
        # Clients know its address, and a failover can repair it without changing that.
        balancer = plan.add(
            _BALANCER, "load balancer", present(fields), replaced_when_broken=not has_served
        )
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


def balancer_plan(ledger: Ledger, policy: Json, within: Plan | None = None) -> Plan:
    plan = within or Plan()
    name, entry = ledger.owner.name, ledger.current(_BALANCER, "load balancer")
    monitor = policy.get("health_monitor")
    pool = policy["pool"].get("id") or _pool(plan, name, policy, bool(entry and entry.proven))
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
