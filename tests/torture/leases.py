"""Random leases on three hosts. The cloud has to bear out every booking that was granted."""

from collections import Counter
from datetime import datetime

from support.leases import HOST, HOSTS, external_network

from stoker.services.blazar.slots import class_name

from .orders import Order

OPERATOR = "admin"


class Estate:
    def __init__(self, trial):
        self._trial, self._sim, self._nova = trial, trial.sim, trial.cloud.nova
        self._jobs = {}  # The lessees' servers, each with its reservation.
        self._squatters = []
        self._smuggled = set()  # Each host that was added to a pool by hand, with that pool.
        self._stowaways = []  # Jobs on those. They go only if their lease comes to hold the host.
        self.network = None  # That of the enrolled addresses, if the schedule has slots and those.

    def words(self, sort, command, *arguments):
        return self._sim.words(command, arguments, cloud=OPERATOR, sort=sort)

    def granted(self):
        return self._trial.read(self.words("lease", "list"))

    def _pools(self):
        return list(self._nova.aggregates.values())

    def _as_admin(self, method, tail, body=None):
        return self._sim.call("os-aggregates", method, tail, body, by="admin", ok=False)

    def _boot(self, by, **more):
        image = next(iter(self._trial.cloud.glance.images))
        server = {"name": "job", "flavorRef": next(iter(self._nova.flavors)), "imageRef": image}
        hints = {"os:scheduler_hints": more.pop("hints", {})}
        body = {"server": server | {"networks": "none"} | more, **hints}
        return self._sim.call("servers", "POST", body=body, by=by)["server"]["id"]

    # What people do

    def boot_job(self, trial):
        lessee = self._sim.project_id
        if pools := [
            p for p in self._pools() if p["hosts"] and p["metadata"].get("blazar:owner") == lessee
        ]:
            name = trial.dice.choice(pools)["name"]
            job = self._boot("user", hints={"reservation": name})
            if HOST not in self._nova.servers[job]:
                del self._nova.servers[job]
                return None
            if (self._nova.servers[job][HOST], name) in self._smuggled:
                self._stowaways.append(job)
            else:
                self._jobs[job] = name
        return pools and f"the lessee boots {job} in {name}"

    def _slot_flavors(self):
        return {k: e for k, e in self._nova.flavors.items() if e["name"].startswith("reservation:")}

    def _addresses(self):
        return self._trial.cloud.neutron.where("floatingips", floating_network_id=self.network)

    def boot_in_slot(self, trial):
        if not (flavors := list(self._slot_flavors())):
            return None
        key = trial.dice.choice(flavors)
        if self._sim.api("nova", "GET", f"/flavors/{key}", ok=False) != 200:
            return None
        job = self._boot("user", flavorRef=key)
        if HOST not in self._nova.servers[job]:
            del self._nova.servers[job]
            return None
        self._jobs[job] = key
        return f"the lessee boots {job} in a slot of {key}"

    def delete_a_part(self, trial):
        parts = [("nova", f"/flavors/{key}") for key in self._slot_flavors()]
        parts += [("neutron", f"/floatingips/{each['id']}") for each in self._addresses()]
        if parts:
            service, path = trial.dice.choice(parts)
            self._sim.api(service, "DELETE", path, by="admin")
        return parts and f"{path} is deleted by hand"

    def squat(self, trial):
        host = trial.dice.choice(HOSTS)
        self._squatters.append(self._boot("admin", availability_zone=f"nova:{host}"))
        return f"another project gets a server onto {host}"

    def fail_host(self, trial):
        self._nova.hosts[host := trial.dice.choice(HOSTS)]["state"] = "down"
        return f"{host} goes down"

    def meddle(self, trial):
        if not (pools := self._pools()):
            return None
        pool, host = trial.dice.choice(pools), trial.dice.choice(HOSTS)
        action = trial.dice.choice(["remove_host", "remove_host", "add_host", "delete"])
        was_in = host in pool["hosts"]
        for each in list(pool["hosts"]) if action == "delete" else [host]:
            body = {action.replace("delete", "remove_host"): {"host": each}}
            self._as_admin("POST", f"/{pool['id']}/action", body)
        if action == "add_host" and not was_in:
            self._smuggled.add((host, pool["name"]))
        if action == "delete":
            self._as_admin("DELETE", f"/{pool['id']}")
        return f"by hand: {action} {host}, aggregate {pool['name']}"

    def evict_squatters(self):
        for server in self._squatters:
            assert server in self._nova.servers, "harmed: another project's server was deleted"
            self._sim.destroy("servers", server, by="admin")
        for server in (each for each in self._stowaways if each in self._nova.servers):
            self._sim.destroy("servers", server, by="admin")
        self._squatters.clear()

    # The judge

    def check(self, leases):
        now, pools = self._sim.now(), {pool["name"]: pool for pool in self._pools()}
        running = {
            reservation["id"]: (lease, reservation)
            for lease in leases
            if _time(lease["start"]) <= now < _time(lease["end"])
            for reservation in lease["reservations"]
        }
        everything, running = running, {k: v for k, v in running.items() if _is_whole(v[1])}
        self._check_parts({k: v for k, v in everything.items() if k not in running}, pools)
        pools = {
            name: pool for name, pool in pools.items() if name in running or name not in everything
        }
        placed = sorted(host for pool in pools.values() for host in pool["hosts"])
        assert placed == HOSTS, f"each host is not in exactly one pool: {pools}"
        for name, (lease, reservation) in running.items():
            pool = pools.get(name, {"hosts": [], "metadata": {}})
            assert len(pool["hosts"]) >= reservation["min"], f"{lease['name']} lacks hosts: {pools}"
            assert pool["metadata"]["blazar:owner"] == lease["project_id"]
        held = {name for name, pool in pools.items() if pool["hosts"]} - {"freepool"}
        assert held <= running.keys(), f"hosts are held for no lease: {pools}"
        for job, name in self._jobs.items():
            assert (job in self._nova.servers) == (name in everything), f"server {job} of {name}"

    def has_providers(self):
        return bool(self._nova.providers)

    def _check_parts(self, running, pools):
        slots = {k: v for k, v in running.items() if "instance" in v[1]["resource_type"]}
        assert self._slot_flavors().keys() == slots.keys(), f"flavors: {self._slot_flavors()}"
        totals = Counter()
        hosts = [each["host"] for each in self._nova.providers.values()]
        assert len(hosts) == len({*hosts}), f"leaked: {self._nova.providers}"
        for provider in self._nova.providers.values():
            totals.update({name: each["total"] for name, each in provider["inventories"].items()})
        booked = {class_name(key): each["min"] for key, (_, each) in slots.items()}
        assert totals == booked, f"Placement has {totals}, and not {booked}"
        assert self._trial.cloud.services["placement"].classes.keys() == booked.keys()
        for key, (_, each) in slots.items():
            assert sorted(pools.get(key, {}).get("hosts", [])) == each["hosts"], (
                f"pool of {key}: {pools.get(key)}"
            )
            assert {*each["hosts"]} <= {*pools["freepool"]["hosts"]}, f"{key} is overbooked"
        found = sorted((e["floating_ip_address"], e["project_id"]) for e in self._addresses())
        wanted = [(a, lease["project_id"]) for lease, e in running.values() for a in e["addresses"]]
        assert found == sorted(wanted), f"the floating IPs are {found}, and not {wanted}"

    def check_all_ended(self):
        """One that has ended before any worker ran keeps its bookings until a worker sees it."""
        waiting = [each["name"] for each in self.granted() if each["status"] == "PENDING"]
        assert not waiting, f"untrue: {waiting} should have ended"

    def check_all_free(self):
        self.check([])
        assert [pool["name"] for pool in self._pools()] == ["freepool"], self._pools()


def _time(text):
    return datetime.fromisoformat(text).timestamp()


def _is_whole(reservation):
    return reservation["resource_type"] == "physical:host"


def _draw_terms(estate, dice):
    sorts = [["--hosts", dice.choice(["1", "1:2", "2", "1:3"])]]
    if estate.network:
        size = ["--vcpus", "1", "--memory", "128", "--disk", "1"]
        apart = dice.choice([[], ["--affinity"], ["--anti-affinity"]])
        sorts += [["--instances", dice.randint(1, 3), *size, *apart]] * 2
        sorts += [["--floating-ips", dice.randint(1, 2), "--network", estate.network]]
    return dice.choice(sorts)


def _draw_command(estate, dice, names):
    if names and dice.random() < 0.4:
        command, *more = dice.choice(
            [("extend", "20s"), ("set", "--hosts", dice.randint(1, 3)), ("delete", "--yes")]
        )
        return estate.words("lease", command, dice.choice(names), *more)
    names.append(f"lease{len(names)}")
    return estate.words(
        *("lease", "create", names[-1], *_draw_terms(estate, dice)),
        *("--start", dice.choice(["now", "now", "+5s", "+15s"])),
        *("--for", dice.choice(["10s", "20s", "1h"]), "--project", dice.choice(["demo", "other"])),
    )


def play(trial):
    sim, dice, estate, names = trial.sim, trial.dice, Estate(trial), []
    enrol = estate.words("host", "add", *HOSTS)
    if dice.random() < 0.3:
        trial.storm([estate.meddle])
        trial.attempt(enrol, Order())
        trial.calm()
    trial.run(enrol).expect(0)
    mishaps = [*[estate.boot_job] * 3, *[estate.meddle] * 2, estate.squat, estate.fail_host]
    if dice.random() < 0.5:
        estate.network = external_network(sim, by=OPERATOR)
        for last in (250, 251, 252):
            words = estate.words("lease", "address add", estate.network, f"203.0.113.{last}")
            trial.run(words).expect(0)
        mishaps += [estate.boot_in_slot] * 4 + [estate.delete_a_part] * 2
    for _ in range(dice.randint(2, 4)):
        if dice.random() < 0.4:
            trial.start_worker(OPERATOR, dice.randint(5, 100))
        trial.storm(mishaps)
        for _ in range(dice.choice([1, 1, 2])):
            trial.attempt(_draw_command(estate, dice, names), Order(may_refuse=True))
        trial.await_commands()
        sim.sleep(dice.choice([0, 3, 12]))
        trial.lull()
    trial.calm()
    estate.evict_squatters()
    if not trial.worker:
        trial.start_worker(OPERATOR)
    leases = estate.granted()
    trial.eventually(lambda: estate.check(leases))
    for lease in (each for each in leases if _time(each["end"]) > sim.now()):
        trial.run(estate.words("lease", "delete", lease["id"], "--yes")).expect(0)
    trial.eventually(estate.check_all_free)
    if estate.has_providers():
        trial.eventually(estate.check_all_ended)
        trial.run(estate.words("host", "remove", *HOSTS)).expect(0)
        assert not estate.has_providers(), "leaked: a provider has outlived its host"
