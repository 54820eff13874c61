"""Random clusters: they are changed, scaled and damaged, and then a worker has to heal them."""

from collections import Counter
from functools import partial

from support.clusters import BALANCING, Fleet, health

from . import weather
from .holdings import STATUS, TASK
from .orders import Order
from .strangers import Stranger


def _lay_network(trial):
    """By hand, so it is not the cluster's to touch."""
    sim = trial.sim
    network = sim.make("networks", name="net")
    subnet = sim.make("subnets", name="sub", network_id=network, cidr="10.9.0.0/24", ip_version=4)
    public = sim.call("networks", "GET", "?name=public")["networks"][0]["id"]
    router = sim.make("routers", external_gateway_info={"network_id": public})
    joint = sim.call("routers", "PUT", f"/{router}/add_router_interface", {"subnet_id": subnet})
    made = {"networks": network, "subnets": subnet, "routers": router, "ports": joint["port_id"]}
    trial.strangers.append(Stranger("owns the network", list(made.items())))


def _stop_server(trial):
    if servers := trial.ours().get("servers"):
        trial.stopped.add(key := trial.dice.choice(servers)["id"])
        tail = f"/{key}/action"
        trial.sim.call("servers", "POST", tail, {"os-stop": None}, ok=False)
    return servers and f"{tail} stops a server"


def _delete_server(trial):
    if servers := [s for s in trial.ours().get("servers", []) if not weather.is_off_limits(s)]:
        tail = f"/{trial.dice.choice(servers)['id']}"
        trial.sim.call("servers", "DELETE", tail, ok=False)
    return servers and f"server {tail} is deleted by hand"


class Design:
    def __init__(self, dice, theme):
        has = {part for part, chance in theme.items() if dice.random() < chance}
        self.size, self.flavor = dice.randint(1, 2), dice.choice(["m1.tiny", "m1.small"])
        self.profile = {"flavor": self.flavor}
        self.policies = {"health": health(dice.choice(["REBOOT", "REBUILD", "RECREATE"]))}
        self._shared, self._each = [], ["servers", "ports"]
        if "address" in has:
            self.profile["networks"] = [{"network": "net", "floating_network": "public"}]
            self._each.append("floatingips")
        if "volume" in has:
            disk = {"source_type": "blank", "destination_type": "volume", "volume_size": 1}
            self.profile["block_device_mapping_v2"] = [disk]
            self._each += ["volumes", "attachments"]
        if "balancer" in has:
            self.policies["loadbalance"] = BALANCING
            self._shared += ["loadbalancers", "ports", "listeners", "pools", "healthmonitors"]
            self._each.append("members")

    def check(self, trial):
        held, wanted = trial.census(), Counter(self._shared + self._each * self.size)
        extra, missing = held - wanted, wanted - held
        assert not missing, f"untrue: it lacks {dict(missing)}"
        if extra and trial.judge.has_late_arrival(trial.ours()):
            return
        assert not extra, f"leaked: it has extra {dict(extra)}"
        ours, nova = trial.ours(), trial.cloud.nova
        for server in ours["servers"]:
            state = server["status"], server[TASK]
            assert state == ("ACTIVE", None), f"server {server['id']} is {state}"
            assert nova.flavors[server["flavor"]["id"]]["name"] == self.flavor
        ids = {server["id"] for server in ours["servers"]}
        served = {p["fixed_ips"][0]["ip_address"] for p in ours["ports"] if p["device_id"] in ids}
        assert len(served) == self.size, "a server has no port"
        for address in ours.get("floatingips", []):
            assert address["port_id"], f"untrue: floating IP {address['id']} leads nowhere"
        if "members" in ours:
            assert {each["address"] for each in ours["members"]} == served, "the pool is wrong"


def _servers(trial):
    return {server["id"] for server in trial.ours().get("servers", [])}


def _heals(trial, design):
    """A worker replaces no server but the one that is ill."""
    before, damage = (
        _servers(trial),
        trial.dice.choice([_stop_server, _delete_server, weather.detach]),
    )
    trial.kill_worker()
    trial.tell(damage(trial))
    trial.sim.sleep(3)
    healthy = {each["id"] for each in trial.ours().get("servers", []) if each["status"] == "ACTIVE"}
    trial.start_worker(trial.sim.project)
    trial.eventually(lambda: design.check(trial))
    assert before & healthy <= _servers(trial), "lost: a healthy server was replaced"


def _spares_a_server_that_has_recovered(trial, design):
    """Its owner had stopped and locked it, so that no recovery could get through."""
    sim, before = trial.sim, _servers(trial)
    trial.kill_worker()
    for action in ("os-stop", "lock"):
        sim.act("servers", min(before), action)
    trial.tell(f"server {min(before)} is stopped and locked")
    trial.start_worker(sim.project)
    sim.sleep(trial.dice.choice([10, 40]))
    trial.kill_worker()
    for action in ("unlock", "os-start"):
        sim.act("servers", min(before), action)
    trial.tell("it is unlocked and started")
    trial.start_worker(sim.project)
    sim.sleep(10)
    assert _servers(trial) == before, "lost: a healthy server was replaced"
    trial.eventually(lambda: design.check(trial))


def play(trial):
    sim, dice, fleet = trial.sim, trial.dice, Fleet(trial.sim, on_own_network=False)
    _lay_network(trial)
    theme = dict.fromkeys(dice.sample(["address", "volume", "balancer"], dice.randint(0, 2)), 0.85)

    def command(name, *more):
        return sim.words(name, ["web", "--yes", *more], sort="cluster")

    def apply(design):
        trial.tell(vars(design))
        arguments = fleet.arguments(design.size, design.profile, **design.policies)
        return sim.words("apply", arguments, sort="cluster")

    def order(**terms):
        return Order("web", is_unreviewed=True, **terms)

    def exists():
        return trial.read(sim.words("show", ["web"], sort="cluster"))

    design, mishaps = Design(dice, theme), [*weather.MISHAPS, _stop_server, _delete_server]
    others = [("scale", "+1"), ("scale", "0"), ("scale", "2"), ("recover",), ("delete",)]
    may_be_going = False
    for step in range(dice.randint(2, 3)):
        if dice.random() < 0.3:
            trial.start_worker(sim.project, dice.randint(10, 200))
        trial.storm(mishaps)
        for overlap in range(dice.choice([1, 1, 1, 2])):
            sim.sleep(overlap * dice.uniform(0, 5))
            if step and dice.random() < 0.5:
                is_delete = (other := dice.choice(others)) == ("delete",)
                trial.attempt(command(*other), order(is_delete=is_delete, may_refuse=True))
                may_be_going |= is_delete
            else:
                design = dice.choice([design, Design(dice, theme)])
                check = partial(design.check, trial)
                trial.attempt(apply(design), order(may_refuse=True, on_success=check))
        trial.await_commands()
        trial.lull()
        if dice.random() < 0.15:
            trial.let_in_a_stranger()
    trial.calm()
    for balancer in trial.ours().get("loadbalancers", []):
        if balancer[STATUS] == "ERROR":
            trial.tell("an admin fails the balancer over")  # A new one would have a new address.
            balancer[STATUS] = "ACTIVE"
    if dice.random() < 0.7 or not exists():
        if may_be_going and exists():
            trial.insist(command("delete"), partial(order, is_delete=True))
        trial.insist(apply(design), order)
        design.check(trial)
        if not any(each.pins for each in trial.strangers) and dice.random() < 0.6:
            dice.choice([_heals, _heals, _spares_a_server_that_has_recovered])(trial, design)
    trial.insist(command("delete"), partial(order, is_delete=True))
    assert not trial.census(), f"leaked: {trial.ours()}"
