"""Leases hosts, and gets them all back although Nova refuses for a while to release one."""

from stoker.demo.scenario import ADMIN, USER, Scenario
from stoker.sim.faults import Rule

_OPERATOR = "--os-cloud", ADMIN
_NOT_FOUND = '{"itemNotFound": {"code": 404, "message": "Cannot remove host host2"}}'


class LeaseScenario(Scenario):
    def play(self) -> None:
        presenter, rules = self._presenter, self._cloud.faults.rules

        presenter.heading("1. Add three hosts, and book two leases back to back")
        presenter.stoker("host", "add", "host1", "host2", "host3", *_OPERATOR)
        for_project = "--project", USER, *_OPERATOR
        presenter.stoker("lease", "create", "first", "--hosts", "3", "--for", "20s", *for_project)
        later = "--start", "+20s", "--for", "2m"
        presenter.stoker("lease", "create", "second", "--hosts", "2:3", *later, *for_project)
        presenter.stoker("lease", "calendar")
        (first,) = (name for name, hosts in self._pools().items() if hosts)
        self._boot(first)
        self._simulation.sleep(5)
        self._check(self._counts()["servers"] == 1, "The project has a server on its leased hosts.")

        presenter.heading("2. The first lease ends")
        presenter.sabotage("Each time that host2 is to leave its aggregate, Nova answers 404.")
        rules.append(Rule("reject", body="remove_host.*host2", status=404, reply=_NOT_FOUND))
        self._run_worker(35, *_OPERATOR)
        pools = self._pools()
        (second,) = pools.keys() - {first, "freepool"}
        self._check(
            (pools[first], pools[second], self._counts()) == (["host2"], ["host1", "host3"], {}),
            "The server is gone, and the other hosts have gone on to the second lease.",
        )
        presenter.stoker("host", "list")

        presenter.heading("3. The fault clears")
        rules.clear()
        self._run_worker(15, *_OPERATOR)
        self._check(
            self._pools() == {"freepool": [], second: ["host1", "host2", "host3"]},
            "host2 has come back by itself, and the first lease has left nothing.",
        )

        presenter.heading("4. Delete the second lease")
        code = presenter.stoker("lease", "delete", "second", "--yes", *_OPERATOR)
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
