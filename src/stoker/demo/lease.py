"""Leases hosts, and gets them all back although Nova refuses to let go of one."""

from stoker.demo.story import ADMIN, USER, Story
from stoker.sim.faults import Rule

_OPERATOR = "--os-cloud", ADMIN
_NOT_FOUND = '{"itemNotFound": {"code": 404, "message": "Cannot remove host host2"}}'


class LeaseStory(Story):
    def tell(self) -> None:
        stage, rules = self._stage, self._cloud.faults.rules

        stage.heading("1. Enrol three hosts, and book two leases back to back")
        stage.stoker("host", "add", "host1", "host2", "host3", *_OPERATOR)
        terms = "--project", USER, *_OPERATOR
        stage.stoker("lease", "create", "first", "--hosts", "3", "--for", "20s", *terms)
        later = "--start", "+20s", "--for", "2m"
        stage.stoker("lease", "create", "second", "--hosts", "2:3", *later, *terms)
        stage.stoker("lease", "calendar")
        (first,) = (name for name, hosts in self._pools().items() if hosts)
        self._boot(first)
        self._simulation.sleep(5)
        self._check(self._held()["servers"] == 1, "The project has a server on its leased hosts.")

        stage.heading("2. The first lease ends")
        stage.sabotage("Each time that host2 is to leave its aggregate, Nova answers 404.")
        rules.append(Rule("reject", body="remove_host.*host2", status=404, reply=_NOT_FOUND))
        self._work(35, *_OPERATOR)
        pools = self._pools()
        (second,) = pools.keys() - {first, "freepool"}
        self._check(
            (pools[first], pools[second], self._held()) == (["host2"], ["host1", "host3"], {}),
            "The server is gone, and the other hosts have gone on to the second lease.",
        )
        stage.stoker("host", "list")

        stage.heading("3. The fault clears")
        rules.clear()
        self._work(15, *_OPERATOR)
        self._check(
            self._pools() == {"freepool": [], second: ["host1", "host2", "host3"]},
            "host2 has come back by itself, and the first lease has left nothing.",
        )

        stage.heading("4. Delete the second lease")
        code = stage.stoker("lease", "delete", "second", "--yes", *_OPERATOR)
        self._check(
            code == 0 and self._pools() == {"freepool": ["host1", "host2", "host3"]},
            "Every host is in the free pool.",
        )

    def _pools(self) -> dict[str, list[str]]:
        listed = self._call("nova", "GET", "/v2.1/os-aggregates", by=ADMIN)["aggregates"]
        return {each["name"]: sorted(each["hosts"]) for each in listed}

    def _boot(self, reservation: str) -> None:
        server = {
            "name": "trainer",
            "flavorRef": next(iter(self._cloud.nova.flavors)),
            "imageRef": next(iter(self._cloud.glance.images)),
            "networks": "none",
        }
        hints = {"reservation": reservation}
        self._call("nova", "POST", "/v2.1/servers", {"server": server, "os:scheduler_hints": hints})
