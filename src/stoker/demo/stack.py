"""Builds a web tier, sabotages it, and tears it down."""

from stoker.demo.scenario import ADMIN, BLOCKED, FILES, Scenario
from stoker.sim.faults import Rule
from stoker.stacks.proposal import STACKS
from stoker.store.store import Store

TEMPLATE = FILES / "web-tier.yaml"


class StackScenario(Scenario):
    def play(self) -> None:
        self._build()
        self._move_a_volume()
        volume, snapshot = self._sabotage()
        presenter, delete = (
            self._presenter,
            ("stack", "delete", "web", "--yes", "--admin-cloud", ADMIN),
        )

        presenter.heading("4. Delete it anyway")
        code = presenter.stoker(*delete)
        self._check(
            code == BLOCKED and self._counts() == {"volumes": 2, "snapshots": 1},
            "Only the volume with the snapshot is left. The colleague has lost nothing.",
        )

        presenter.heading("5. The colleague takes their things away, and the same command finishes")
        self._call("cinder", "DELETE", f"{self._cinder}/snapshots/{snapshot}")
        self._call("cinder", "DELETE", f"{self._cinder}/volumes/{volume}")
        self._simulation.sleep(2)
        self._check(presenter.stoker(*delete) == 0 and not self._counts(), "The project is empty.")

    def _build(self) -> None:
        self._presenter.heading("1. Build a web tier")
        self._presenter.sabotage(
            "The replies to the balancer's and the pool's creates will be lost."
        )
        for path in ("/loadbalancers$", "/pools$"):
            self._cloud.faults.rules.append(Rule("lose_reply", method="POST", path=path, times=1))
        code, counts = (
            self._presenter.stoker("stack", "apply", "web", "-t", str(TEMPLATE)),
            self._counts(),
        )
        self._check(
            code == 0 and counts["loadbalancers"] == counts["pools"] == 1,
            "Stoker found both by their tags, and made no second balancer or pool.",
        )

    def _move_a_volume(self) -> None:
        self._presenter.heading("2. Move the log volume to another server")
        code = self._presenter.stoker(
            "stack", "apply", "web", "-t", str(TEMPLATE), "--parameter", "logs_on=2"
        )
        ids = self._ids()
        servers = [server for server, volume in self._cloud.nova.sessions if volume == ids["logs"]]
        self._check(
            code == 0 and servers == [ids["nodes/2/server"]],
            "Nova detached it first: the old hypervisor has no storage session left.",
        )

    def _sabotage(self) -> tuple[str, str]:
        ids, say, call, cinder = self._ids(), self._presenter.sabotage, self._call, self._cinder
        servers = [f"/v2.1/servers/{ids[f'nodes/{n}/server']}" for n in range(3)]
        self._presenter.heading("3. Sabotage it")

        say("Server 0 is deleted by hand, and Nova fails to tell Cinder: its volume stays in-use.")
        self._cloud.faults.rules.append(Rule("reject", service="nova>cinder", times=1))
        call("nova", "DELETE", servers[0])

        say("Server 1 will fall into ERROR the first two times that it is deleted.")
        call("nova", "POST", f"{servers[1]}/metadata", {"metadata": {"lab_fail_destroy": "2"}})

        say("Volume 2 will end up in error_deleting, which only an admin can reset.")
        failing = {"metadata": {"lab_fail_delete": "1"}}
        call("cinder", "POST", f"{cinder}/volumes/{ids['nodes/2/volume']}/metadata", failing)

        say("The balancer gets a pool that the stack does not know of.")
        pool = {"name": "stray", "protocol": "TCP", "loadbalancer_id": ids["balancer"]}
        call("octavia", "POST", "/v2/lbaas/pools", {"pool": pool | {"lb_algorithm": "ROUND_ROBIN"}})

        say("Someone adds a route, which keeps the router's interface from being removed.")
        routes = {"routes": [{"destination": "192.0.2.0/24", "nexthop": "10.10.0.9"}]}
        call("neutron", "PUT", f"/v2.0/routers/{ids['router']}", {"router": routes})

        say("A colleague attaches their own volume to server 2, with delete-on-termination.")
        theirs = {"volume": {"name": "colleagues-data", "size": 1}}
        volume = call("cinder", "POST", f"{cinder}/volumes", theirs)["volume"]["id"]
        self._simulation.sleep(2)
        attachment = {"volumeAttachment": {"volumeId": volume, "delete_on_termination": True}}
        call("nova", "POST", f"{servers[2]}/os-volume_attachments", attachment)

        say("They also take a snapshot of the log volume.")
        taken = {"snapshot": {"name": "colleagues-backup", "volume_id": ids["logs"], "force": True}}
        snapshot = call("cinder", "POST", f"{cinder}/snapshots", taken)["snapshot"]["id"]
        self._simulation.sleep(3)
        return volume, snapshot

    def _ids(self) -> dict[str, str]:
        with Store(str(self._state)) as store:
            return {e.path: e.cloud_id for e in store.entries(STACKS.find(store, "web").id)}
