"""Random clusters: they are changed, scaled and damaged, and then a worker has to heal them."""

from collections import Counter

from support.clusters import BALANCING, Fleet, health

from . import weather
from .strangers import Stranger

UNWATCHED = ("attachments", "volumes", "floatingips")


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
        tail = f"/{trial.dice.choice(servers)['id']}/action"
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
        # Healing looks at servers and the pool, and not at what is taken from a healthy server.
        excused = Counter({name: trial.tampered[name] for name in UNWATCHED})
        extra, missing = held - wanted, wanted - held - excused
        assert not (extra or missing), f"extra {extra}, missing {missing}"
        ours, nova = trial.ours(), trial.cloud.nova
        for server in ours["servers"]:
            state = server["status"], server[weather.TASK]
            assert state == ("ACTIVE", None), f"server {server['id']} is {state}"
            assert nova.flavors[server["flavor"]["id"]]["name"] == self.flavor
        ids = {server["id"] for server in ours["servers"]}
        served = {p["fixed_ips"][0]["ip_address"] for p in ours["ports"] if p["device_id"] in ids}
        assert len(served) == self.size, "a server has no port"
        if "members" in ours:
            assert {each["address"] for each in ours["members"]} == served, "the pool is wrong"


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

    design, mishaps = Design(dice, theme), [*weather.MISHAPS, _stop_server, _delete_server]
    others = [("scale", "+1"), ("scale", "0"), ("scale", "2"), ("recover",), ("delete",)]
    may_be_going = False
    for step in range(dice.randint(2, 3)):
        if dice.random() < 0.3:
            trial.start_worker(sim.project, dice.randint(10, 200))
        trial.storm(mishaps)
        if step and dice.random() < 0.5:
            trial.attempt(command(*(other := dice.choice(others))), may_refuse=True)
            may_be_going |= other == ("delete",)
        else:
            design = dice.choice([design, Design(dice, theme)])
            trial.attempt(apply(design), may_refuse=True)
        trial.lull()
        if dice.random() < 0.15:
            trial.let_in_a_stranger()
    trial.calm()
    if dice.random() < 0.7 or sim.cluster("show", "web").code:
        if may_be_going and not sim.cluster("show", "web").code:
            trial.insist(command("delete"), deletes=True)
        trial.insist(apply(design))
        design.check(trial)
        if not any(each.pins for each in trial.strangers) and dice.random() < 0.5:
            trial.tell(dice.choice([_stop_server, _delete_server])(trial))
            trial.start_worker(sim.project)
            trial.eventually(lambda: design.check(trial))
    trial.insist(command("delete"), deletes=True)
    assert not trial.census(), f"leaked: {trial.ours()}"
