"""A cluster heals nodes that are gone or stopped, and does nothing while Nova is unreachable."""

from stoker.base.values import Json
from stoker.demo.scenario import FILES, Scenario
from stoker.sim.faults import Rule


class ClusterScenario(Scenario):
    def play(self) -> None:
        presenter, rules = self._presenter, self._cloud.faults.rules
        self._make_network()
        at_first = self._counts()

        presenter.heading("1. Make a cluster of three")
        presenter.sabotage("The reply to one server's create will be lost.")
        rules.append(Rule("lose_reply", method="POST", path="/servers$", times=1))
        specs = "--profile", str(FILES / "node.yaml"), "--policy", str(FILES / "health.yaml")
        code = presenter.stoker("cluster", "apply", "web", *specs, "--size", "3")
        complete, before = self._counts(), self._active()
        self._check(code == 0 and complete["servers"] == 3, "There are three servers, not four.")

        presenter.heading("2. Heal it")
        presenter.sabotage("The server of web-1 is deleted in Nova, and that of web-2 is stopped.")
        self._call("nova", "DELETE", f"/v2.1/servers/{before['web-1']}")
        self._call("nova", "POST", f"/v2.1/servers/{before['web-2']}/action", {"os-stop": None})
        self._run_worker(20)
        after = self._active()
        self._check(
            self._counts() == complete
            and [name for name in before if after[name] != before[name]] == ["web-1"],
            "web-1 has a new server with its old volume and addresses, and web-2 was rebooted.",
        )

        presenter.heading("3. Nova is unreachable")
        presenter.sabotage("For 30 seconds, a gateway answers 404 in Nova's place.")
        rules.append(Rule("reject", service="nova", status=404))
        self._cloud.later(30, rules.clear)
        self._run_worker(45)
        self._check(
            self._active() == after,
            "Stoker did not take that 404 for deleted servers, and touched none.",
        )

        presenter.heading("4. Delete it")
        code = presenter.stoker("cluster", "delete", "web", "--yes")
        self._check(code == 0 and self._counts() == at_first, "Nothing of the cluster is left.")

    def _make_network(self) -> None:
        def make(noun: str, **fields: object) -> str:
            return str(self._call("neutron", "POST", f"/v2.0/{noun}s", {noun: fields})[noun]["id"])

        (public,) = self._call("neutron", "GET", "/v2.0/networks?name=public")["networks"]
        network = make("network", name="private")
        subnet = make("subnet", network_id=network, cidr="10.0.0.0/24", ip_version=4)
        router = make("router", external_gateway_info={"network_id": public["id"]})
        joining: Json = {"subnet_id": subnet}
        self._call("neutron", "PUT", f"/v2.0/routers/{router}/add_router_interface", joining)

    def _active(self) -> dict[str, str]:
        servers = self._call("nova", "GET", "/v2.1/servers/detail")["servers"]
        return {each["name"]: each["id"] for each in servers if each["status"] == "ACTIVE"}
