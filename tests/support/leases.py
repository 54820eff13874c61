"""An operator with three hosts, a tenant, and what the tests of leases do again and again."""

import json
from datetime import UTC, datetime

from support.chaos import after_writes
from support.worlds import Survived

HOSTS = ["host4", "host5", "host6"]
ADDRESS = "203.0.113.250"
HOST = "OS-EXT-SRV-ATTR:host"
NOT_FOUND = {
    "status": 404,
    "headers": {"Content-Type": "application/json"},
    "reply": json.dumps({"itemNotFound": {"code": 404, "message": "Cannot remove host"}}),
}


def iso(at):
    return datetime.fromtimestamp(at, UTC).isoformat()


def external_network(world, by="user"):
    """`ADDRESS` and the ones after it are in its subnet, but in no allocation pool."""
    external = {"network": {"name": f"edge-{world.project}", "router:external": True}}
    network = world.call("networks", "POST", body=external, by=by)["network"]["id"]
    subnet = {"network_id": network, "cidr": "203.0.113.0/24", "ip_version": 4}
    subnet["allocation_pools"] = [{"start": "203.0.113.2", "end": "203.0.113.9"}]
    world.call("subnets", "POST", body={"subnet": subnet}, by=by)
    return network


class Site:
    def __init__(self, world):
        self.world = world
        world.become_admin()
        self.tenant = world.neighbour()
        self.close()

    def close(self):
        """The lab has one set of hosts, and earlier tests leave servers on them."""
        self.world.heal()
        for server in self.servers():
            self.world.call("servers", "DELETE", f"/{server['id']}", ok=False)
        self.world.until(lambda: not self.servers())
        for pool in self.aggregates().values():
            for host in set(pool["hosts"]) & set(HOSTS):
                self.by_hand(pool["name"], "remove_host", host=host)
            if (pool["availability_zone"] or "").startswith("blazar_") or "reservation" in pool[
                "metadata"
            ]:
                self.world.call("os-aggregates", "DELETE", f"/{pool['id']}")
        # With a second external network, a floating IP would have no default one.
        for network in self.world.call("networks", "GET", "?router:external=true")["networks"]:
            if network["name"].startswith("edge-test-"):
                query = f"?floating_network_id={network['id']}"
                for each in self.world.call("floatingips", "GET", query)["floatingips"]:
                    self.world.destroy("floatingips", each["id"])
                self.world.destroy("networks", network["id"])

    # Stoker

    def words(self, sort, command, *arguments):
        return self.world.words(command, arguments, sort=sort)

    def host(self, command, *arguments, code=0):
        return self.world.run(self.words("host", command, *arguments)).expect(code)

    def lease(self, command, *arguments, code=0, by=None):
        world = by or self.world
        return world.run(world.words(command, arguments, sort="lease")).expect(code)

    def enrol(self, *more):
        self.host("add", *HOSTS, *more)
        return self

    def terms(self, name, hosts, *more):
        length = [] if {"--end", "--for"} & set(more) else ["--for", "1h"]
        return [name, "--hosts", hosts, "--project", self.tenant.project, *length, *more]

    def create(self, name="first", hosts=3, *more, code=0):
        """It gives the id of the first reservation."""
        ran = self.lease("create", *self.terms(name, hosts, "--json", *more), code=code)
        return json.loads(ran.out)["reservations"][0]["id"] if ran.out else ran.err

    def kill_after(self, writes, *command):
        """Whether it was still running. That write is held up, so that the kill is not late."""
        world = self.world
        world.fault("delay", method="POST|PUT|DELETE", skip=writes - 1, times=1, seconds=1)
        try:
            world.kill(after_writes(world, writes), self.words("lease", *command))
        except Survived:
            return False
        finally:
            world.heal()
        self.assert_none_is_open_to_all()
        return True

    def show(self, name="first"):
        return self.lease("show", name, "--json").json()

    def until(self, name, status):
        self.world.until(lambda: self.show(name)["status"] == status)

    def statuses(self):
        return {each["name"]: each["status"] for each in self.host("list", "--json").json()}

    def story(self, name="first", sort="lease"):
        return self.world.run(self.words(sort, "events", name)).expect(0).out

    # The cloud

    def aggregates(self):
        return {
            each["name"]: each for each in self.world.call("os-aggregates", "GET")["aggregates"]
        }

    def pools(self):
        """Our hosts by aggregate, without the free pool while it is empty."""
        return {
            name: sorted(set(each["hosts"]) & set(HOSTS))
            for name, each in self.aggregates().items()
            if set(each["hosts"]) & set(HOSTS)
            or (each["availability_zone"] or "").startswith("blazar_")
        }

    def assert_all_free(self):
        assert (self.pools(), self.servers()) == ({"freepool": HOSTS}, [])

    def assert_none_is_open_to_all(self):
        assert {host for hosts in self.pools().values() for host in hosts} == set(HOSTS)

    def by_hand(self, pool, action, **details):
        self.world.act("os-aggregates", self.aggregates()[pool]["id"], action, details)

    def servers(self):
        listed = self.world.call("servers", "GET", "/detail?all_tenants=1")["servers"]
        return [each for each in listed if each.get(HOST) in HOSTS]

    def boot(self, reservation=None, by=None, wait=True, **more):
        world = by or self.tenant
        flavors = world.api("nova", "GET", "/flavors")["flavors"]
        server = {
            "name": "job",
            "flavorRef": next(each["id"] for each in flavors if each["name"] == "m1.tiny"),
            "imageRef": world.api("glance", "GET", "/images?name=cirros")["images"][0]["id"],
            "networks": "none",
        }
        hints = {"os:scheduler_hints": {"reservation": reservation}} if reservation else {}
        made = world.call("servers", "POST", body={"server": server | more, **hints})["server"][
            "id"
        ]
        if wait:
            world.settle("servers", made)
        return self.world.get("servers", made)

    def squat(self, host):
        """An admin can put a server on any host, whatever the filter says."""
        zone = next(
            (a["availability_zone"] for a in self.aggregates().values() if host in a["hosts"]), None
        )
        server = self.boot(by=self.world, availability_zone=f"{zone or 'nova'}:{host}")
        assert (server["status"], server[HOST]) == ("ACTIVE", host)
        return server["id"]

    def providers(self):
        """The ids of those that Stoker or Blazar has made for slots."""
        listed = self.world.api("placement", "GET", "/resource_providers")["resource_providers"]
        return [each["uuid"] for each in listed if each["name"].startswith(("stoker_", "blazar_"))]

    def left_of(self, key):
        """What the cloud still has of a reservation of slots."""
        world = self.world
        name = f"CUSTOM_RESERVATION_{key.upper().replace('-', '_')}"
        paths = (f"/resource_providers/{each}/inventories" for each in self.providers())
        found = {
            "flavor": world.api("nova", "GET", f"/flavors/{key}", ok=False) == 200,
            "class": world.api("placement", "GET", f"/resource_classes/{name}", ok=False) == 200,
            "aggregate": key in self.aggregates(),
            "inventory": any(
                name in world.api("placement", "GET", p)["inventories"] for p in paths
            ),
            "server": bool(self.servers()),
        }
        return [name for name, is_there in found.items() if is_there]
