"""Random leases on three hosts. The cloud has to bear out every booking that was granted."""

from datetime import datetime

from support.leases import HOST, HOSTS

from .orders import Order

OPERATOR = "admin"


class Estate:
    def __init__(self, trial):
        self._trial, self._sim, self._nova = trial, trial.sim, trial.cloud.nova
        self._jobs = {}  # The lessees' servers, each with its reservation.
        self._squatters = []
        self._smuggled = set()  # Each host that was added to a pool by hand, with that pool.
        self._stowaways = []  # Jobs on those. They go only if their lease comes to hold the host.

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
        placed = sorted(host for pool in pools.values() for host in pool["hosts"])
        assert placed == HOSTS, f"each host is not in exactly one pool: {pools}"
        for name, (lease, reservation) in running.items():
            pool = pools.get(name, {"hosts": [], "metadata": {}})
            assert len(pool["hosts"]) >= reservation["min"], f"{lease['name']} lacks hosts: {pools}"
            assert pool["metadata"]["blazar:owner"] == lease["project_id"]
        held = {name for name, pool in pools.items() if pool["hosts"]} - {"freepool"}
        assert held <= running.keys(), f"hosts are held for no lease: {pools}"
        for job, name in self._jobs.items():
            assert (job in self._nova.servers) == (name in running), f"server {job} of {name}"

    def check_all_free(self):
        self.check([])
        assert [pool["name"] for pool in self._pools()] == ["freepool"], self._pools()


def _time(text):
    return datetime.fromisoformat(text).timestamp()


def _draw_command(estate, dice, names):
    if names and dice.random() < 0.4:
        command, *more = dice.choice(
            [("extend", "20s"), ("set", "--hosts", dice.randint(1, 3)), ("delete", "--yes")]
        )
        return estate.words("lease", command, dice.choice(names), *more)
    names.append(f"lease{len(names)}")
    return estate.words(
        *("lease", "create", names[-1], "--hosts", dice.choice(["1", "1:2", "2", "1:3"])),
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
    for _ in range(dice.randint(2, 4)):
        if dice.random() < 0.4:
            trial.start_worker(OPERATOR, dice.randint(5, 100))
        trial.storm([*[estate.boot_job] * 3, *[estate.meddle] * 2, estate.squat, estate.fail_host])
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
