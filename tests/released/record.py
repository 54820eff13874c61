"""Stores a state of today's format, with work of every sort in flight, and its cloud.

Run `PYTHONPATH=tests python -m released.record` once for each new format. Never redo an old one.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from released import clouds
from support.clusters import Fleet, health
from support.leases import HOSTS
from support.parts import attr, network, resource, server_with_volume, volume
from support.services import Service
from support.sim_world import SimWorld

from stoker.store.schema import REVISION

SECRETS = {
    "secret": resource("OS::Heat::RandomString"),
    "volume": volume(metadata={"made": attr("secret", "value")}),
}


def leave_work_in_flight(sim):
    def kill_at(method, path, words):
        start, log = len(sim.cloud.faults.log), sim.cloud.faults.log
        sim.kill(lambda: any(e.method == method and path in e.path for e in log[start:]), words)
        sim.sleep(5)

    fleet = Fleet(sim)
    sim.apply(
        sim.template(SECRETS, outputs={"made": {"value": attr("secret", "value")}}), name="done"
    )
    sim.apply(server_with_volume(), name="going")
    sim.run(sim.words("add", HOSTS, cloud="admin", sort="host")).expect(0)
    with Service(sim) as service:
        service.spec("profile", "os.nova.server", flavor="m1.tiny", image="cirros")
        sim.fault("reject", method="POST", path="/routers$", status=429)
        service.create({"router": resource("OS::Neutron::Router")}, name="served")
        sim.sleep(3)
    sim.heal()
    kill_at("DELETE", "/servers/", sim.words("delete", ["going", "--yes"]))
    kill_at(
        "POST", "/servers", sim.words("apply", fleet.arguments(2, health=health()), sort="cluster")
    )
    terms = ["short", "--hosts", "2", "--for", "2m", "--project", "demo"]
    kill_at("POST", "/1/action", sim.words("create", terms, cloud="admin", sort="lease"))
    sim.fault("lose_reply", method="POST", path="/subnets$")
    kill_at("POST", "/subnets", sim.words("apply", sim.apply_arguments(network(), name="coming")))


with TemporaryDirectory() as folder, closing(SimWorld(Path(folder), seed=3)) as sim:
    leave_work_in_flight(sim)
    (target := Path(__file__).with_name(REVISION)).mkdir()
    with closing(sqlite3.connect(sim.state)) as database:
        for column in ("spec", "good_spec"):
            database.execute(
                f"UPDATE owners SET {column} = replace({column}, ?, '')", [folder + "/"]
            )
        database.commit()
        database.execute("VACUUM INTO ?", [str(target / "state.db")])
    shutil.copy(f"{sim.state}.key", target)
    (target / "cloud.json").write_text(json.dumps(clouds.save(sim)) + "\n")
