"""Purges a project, but not what is tagged keep, and not what another project still uses."""

from stoker.demo.scenario import BLOCKED, FILES, Scenario
from stoker.sim.faults import Rule

NEIGHBOUR = "neighbour"


class PurgeScenario(Scenario):
    def play(self) -> None:
        presenter, cloud = self._presenter, self._cloud
        neighbour = cloud.keystone.add_user(NEIGHBOUR)

        presenter.heading("1. A project with a stack, and things that were made by hand")
        template = "-t", str(FILES / "web-tier.yaml")
        code = presenter.stoker("stack", "apply", "web", *template)
        self._check(code == 0, "The stack is complete.")
        self._make("cinder", "volume", name="thesis", size=1, metadata={"keep": "yes"})
        scratch = self._make("cinder", "volume", name="scratch", size=1)
        self._make("cinder", "snapshot", name="nightly", volume_id=scratch)
        network = self._make("neutron", "network", name="joint-venture")
        self._make("neutron", "subnet", network_id=network, cidr="10.7.0.0/24", ip_version=4)
        presenter.sabotage("A neighbour, with whom a network was shared, has a port on it.")
        theirs = {"network_id": network, "project_id": neighbour.project_id}
        port = cloud.neutron.add(cloud.admin, "ports", theirs)["id"]

        presenter.heading("2. Purge it")
        presenter.sabotage("The first delete will be accepted, and not carried out.")
        cloud.faults.rules.append(Rule("swallow", method="DELETE", times=1))
        code = presenter.stoker("purge", "--yes")
        self._check(
            code == BLOCKED
            and self._counts() == {"volumes": 1, "networks": 1, "subnets": 1}
            and port in cloud.neutron.tables["ports"],
            "The neighbour's port is untouched, and Stoker names it as the network's blocker.",
        )

        presenter.heading("3. The neighbour leaves")
        self._call("neutron", "DELETE", f"/v2.0/ports/{port}", by=NEIGHBOUR)
        code = presenter.stoker("purge", "--yes")
        self._check(
            code == 0 and self._counts() == {"volumes": 1},
            "Only the volume that was tagged keep is left.",
        )

    def _make(self, service: str, noun: str, **fields: object) -> str:
        root = self._cinder if service == "cinder" else "/v2.0"
        made = self._call(service, "POST", f"{root}/{noun}s", {noun: fields})
        self._simulation.sleep(2)
        return str(made[noun]["id"])
