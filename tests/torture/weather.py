"""What goes wrong by itself, and what people do by hand to objects that are Stoker's."""

import json

from stoker.sim.faults import Rule, bad_luck

from .holdings import STATUS, TASK

OTHERS = "designate|barbican|swift|manila|aodh|placement"
LAG = 10  # The most that a stale list is behind.


def _outage(trial, status):
    """Everything that one service is asked fails for a while. A single failure is just retried."""
    dice, rules = trial.dice, trial.cloud.faults.rules
    rule = Rule(
        "reject", service=dice.choice(["nova", "neutron", "cinder", "octavia", OTHERS, r"\w+"])
    )
    rule.status = status
    rules.append(rule)
    trial.cloud.later(dice.uniform(1, 8), lambda: setattr(rule, "times", 0))
    return f"{rule.service} answers {status} for a while"


def _rule(trial, action, **terms):
    dice = trial.dice
    rule = Rule(action, chance=dice.uniform(0.1, 0.6), times=dice.randint(1, 8), **terms)
    trial.cloud.faults.rules.append(rule)
    return f"{action} {terms}"


def _bad_luck(trial):
    rules = bad_luck(trial.dice, None)
    trial.cloud.faults.rules += rules
    return ", ".join(f"{rule.action} {rule.status or rule.seconds or ''}" for rule in rules)


def _expire_tokens(trial):
    trial.cloud.keystone.tokens.clear()
    return "all tokens expire"


def _use_up_a_quota(trial):
    """This is a final answer, so the command fails, and perhaps rolls back."""
    name = trial.dice.choice(["ports", "subnets", "floatingips", "servers", "servers", "volumes"])
    if name in ("servers", "volumes"):
        status, word = (403, "forbidden") if name == "servers" else (413, "overLimit")
        reply = json.dumps({word: {"code": status, "message": f"Quota exceeded for {name}"}})
        terms = {"status": status, "reply": reply, "headers": {"Content-Type": "application/json"}}
        skip = trial.dice.randint(0, 1)
        trial.sim.fault("reject", method="POST", path=f"/{name}$", skip=skip, **terms)
    else:
        neutron, project = trial.cloud.neutron, trial.sim.project_id
        used = len(neutron.where(name, project_id=project))
        neutron.quotas.limits.setdefault(project, {})[name[:-1]] = used + trial.dice.randint(0, 1)
    return f"the quota of {name} is nearly used up"


def fail_a_listing(trial):
    name = trial.dice.choice(["ports", "servers", "volumes", "floatingips", "loadbalancers"])
    status = trial.dice.choice([403, 500])
    trial.sim.fault("reject", method="GET", path=rf"/{name}(/detail)?(\?|$)", status=status)
    return f"lists of {name} fail with {status}"


FAULTS = [
    _use_up_a_quota,
    _use_up_a_quota,
    _bad_luck,
    _bad_luck,
    _expire_tokens,
    lambda trial: _outage(trial, 404),
    lambda trial: _outage(trial, 503),
    lambda trial: _rule(trial, "stale", method="GET", seconds=trial.dice.uniform(1, LAG)),
    lambda trial: _rule(trial, "lose_reply", method="POST|PUT|DELETE"),
    lambda trial: _rule(trial, "delay", method="POST|PUT", seconds=trial.dice.choice([20, 200])),
    lambda trial: _rule(trial, "swallow", method="DELETE|PUT"),
    lambda trial: _rule(trial, "reject", service="nova>cinder|nova>neutron"),
]


def _pick(trial, *collections):
    found = [(name, each) for name in collections for each in trial.ours().get(name, [])]
    return trial.dice.choice(found) if found else (None, None)


def is_off_limits(found):
    """It is Octavia's, or a stranger's volume might go with it."""
    volumes = found.get("volumes", {}).values()
    return found.get("device_owner") == "Octavia" or any(
        v["delete_on_termination"] for v in volumes
    )


def _delete(trial):
    name, found = _pick(
        trial,
        *("servers", "servers", "floatingips", "volumes", "ports", "trunks", "security_groups"),
        *("networks", "subnets", "routers", "loadbalancers", "listeners", "pools", "members"),
    )
    if name == "members":
        trial.sim.call("pools", "DELETE", f"/{found['pool_id']}/members/{found['id']}", ok=False)
    elif found and not is_off_limits(found):
        query = "?cascade=true" * (name == "loadbalancers")
        trial.sim.call(name.replace("_", "-"), "DELETE", f"/{found['id']}{query}", ok=False)
    return found and f"{name} {found['id']} is deleted by hand"


def detach(trial):
    name, found = _pick(trial, "attachments", "floatingips")
    if name == "attachments":
        tail = f"/{found['instance']}/os-volume_attachments/{found['volume_id']}"
        trial.sim.call("servers", "DELETE", tail, ok=False)
    elif found:
        trial.sim.change(name, found["id"], port_id=None)
    return found and f"{name} {found['id']} is detached by hand"


def _fail_hardware(trial):
    """It reports nothing, as it changes nothing that a command could have checked."""
    name, found = _pick(trial, "servers", "volumes")
    if found:
        steps = ["destroy", "attach", "detach", "reboot"] if name == "servers" else ["delete"]
        step = trial.dice.choice(steps)
        found["metadata"][f"lab_fail_{step}"] = str(trial.dice.choice([1, 2, 99]))
        trial.tell(f"{name} {found['id']} will fail to {step}")


def _break_server(trial):
    _, found = _pick(trial, "servers")
    if found and found["status"] == "ACTIVE" and not found[TASK]:
        found["status"] = "ERROR"
        return f"server {found['id']} goes to ERROR"
    return None


def _break_balancer(trial):
    _, found = _pick(trial, "loadbalancers")
    if found and found[STATUS] == "ACTIVE":
        found[STATUS] = "ERROR"
        return f"load balancer {found['id']} goes to ERROR"
    return None


MISHAPS = [*[_delete] * 4, detach, *[_fail_hardware] * 2, _break_server, _break_balancer]


def mend_hardware(cloud):
    for host in cloud.nova.hosts.values():
        host["state"] = "up"
    for found in (*cloud.nova.servers.values(), *cloud.cinder.volumes.values()):
        found["metadata"] = {k: v for k, v in found["metadata"].items() if "lab_" not in k}


def is_stuck(found):
    return found.get("status") in ("error_deleting", "detaching", "attaching", "reserved")


def unstick(sim, volume):
    """What an admin would do."""
    reset = {"status": "available", "attach_status": "detached"}
    if volume["status"] == "detaching" and any(
        volume["id"] in s["volumes"] for s in sim.cloud.nova.servers.values()
    ):
        reset = {"status": "in-use"}
    sim.act("volumes", volume["id"], "os-reset_status", reset, by="admin")
