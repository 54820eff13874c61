"""Prints a state of format 0001, and the creates that made its cloud. It made `0001.json`.

Run it with the `src` and `tests` of the release, commit cb42714, on PYTHONPATH.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from parts import attr, network, ref, resource, volume
from worlds import SimWorld

from stoker.store.store import Store

SECRETS = {
    "secret": resource("OS::Heat::RandomString"),
    "volume": volume(metadata={"word": {"get_param": "word"}, "made": attr("secret", "value")}),
}
UNFINISHED = network() | {
    "handle": resource("OS::Heat::WaitConditionHandle"),
    "wait": resource("OS::Heat::WaitCondition", handle=ref("handle"), timeout=3600),
    "last": volume(depends_on=["wait", "subnet"]),
}
UNFINISHED["network"]["depends_on"] = "volume"
PARAMETERS = {"word": {"type": "string", "hidden": True}}
OUTPUTS = {"made": {"value": attr("secret", "value")}}


def record(world):
    creates, request = [], world.cloud.request

    def recording(user, service, method, path, body=None, headers=None):
        status, reply = request(user, service, method, path, body, headers)
        if method != "GET":
            creates.append([service, method, path, body, reply])
        return status, reply

    world.cloud.request = recording
    template = world.template(SECRETS, parameters=PARAMETERS, outputs=OUTPUTS)
    world.apply(template, name="done", word="old-hidden-word")
    outputs = OUTPUTS | {"data": {"value": attr("wait", "data")}}
    template = world.template(SECRETS | UNFINISHED, parameters=PARAMETERS, outputs=outputs)
    address = ("--signal-url", "https://stoker.example")
    arguments = world.apply_arguments(template, *address, word="old-hidden-word")
    world.fault("lose_reply", method="POST", path="/subnets$", times=1)
    world.kill_at("POST", "/subnets$", "apply", *arguments)
    world.sleep(1)
    with Store(str(world.state)) as store:
        entries = {each.path: each for each in store.entries(store.owners("stack", "web")[0].id)}
        assert entries["subnet"].phase == "unanswered"
        signal = {"id": "1", "status": "SUCCESS", "reason": "", "data": "old-signal"}
        store.add_signal(entries["handle"].id, signal)
    with closing(sqlite3.connect(world.state)) as database:
        sql = [line.replace(f"{world.folder}/", "") for line in database.iterdump()]
    return {"project_id": world.project_id, "now": world.now(), "creates": creates, "sql": sql}


with TemporaryDirectory() as folder, closing(SimWorld(Path(folder))) as world:
    print(json.dumps(record(world), indent=1))
