"""Makes a cluster, and has it heal: what is gone or ill, and nothing that is merely unknown."""

from stoker.base.values import Json
from stoker.demo.story import FILES, Story
from stoker.sim.faults import Rule


class ClusterStory(Story):
    def tell(self) -> None:
        stage, rules = self._stage, self._cloud.faults.rules
        self._make_network()
        bare = self._held()

        stage.heading("1. Make a cluster of three")
        stage.sabotage("The reply to one server's create will be lost.")
        rules.append(Rule("lose_reply", method="POST", path="/servers$", times=1))
        specs = "--profile", str(FILES / "node.yaml"), "--policy", str(FILES / "health.yaml")
        code = stage.stoker("cluster", "apply", "web", *specs, "--size", "3")
        whole, before = self._held(), self._active()
        self._check(code == 0 and whole["servers"] == 3, "There are three servers, not four.")

        stage.heading("2. Heal it")
        stage.sabotage("The server of web-1 is deleted in Nova, and that of web-2 is stopped.")
        self._call("nova", "DELETE", f"/v2.1/servers/{before['web-1']}")
        self._call("nova", "POST", f"/v2.1/servers/{before['web-2']}/action", {"os-stop": None})
        self._work(20)
        after = self._active()
        self._check(
            self._held() == whole
            and [name for name in before if after[name] != before[name]] == ["web-1"],
            "web-1 has a new server with its old volume and addresses, and web-2 was rebooted.",
        )

        stage.heading("3. Do not heal it")
        stage.sabotage("For 30 seconds, a gateway answers 404 in Nova's place.")
        rules.append(Rule("reject", service="nova", status=404))
        self._cloud.later(30, rules.clear)
        self._work(45)
        self._check(self._active() == after, "Unknown is not gone: no server was touched.")

        stage.heading("4. Delete it")
        code = stage.stoker("cluster", "delete", "web", "--yes")
        self._check(code == 0 and self._held() == bare, "Nothing of the cluster is left.")

    def _make_network(self) -> None:
        def make(sort: str, **fields: object) -> str:
            return str(self._call("neutron", "POST", f"/v2.0/{sort}s", {sort: fields})[sort]["id"])

        (public,) = self._call("neutron", "GET", "/v2.0/networks?name=public")["networks"]
        network = make("network", name="private")
        subnet = make("subnet", network_id=network, cidr="10.0.0.0/24", ip_version=4)
        router = make("router", external_gateway_info={"network_id": public["id"]})
        joining: Json = {"subnet_id": subnet}
        self._call("neutron", "PUT", f"/v2.0/routers/{router}/add_router_interface", joining)

    def _active(self) -> dict[str, str]:
        servers = self._call("nova", "GET", "/v2.1/servers/detail")["servers"]
        return {each["name"]: each["id"] for each in servers if each["status"] == "ACTIVE"}
