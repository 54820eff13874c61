"""An operator's tasks, on the lab, with two services that share PostgreSQL."""

import json
from contextlib import closing

import pytest
from support.lab_world import LabWorld
from support.parts import attr, resource, volume
from support.services import HOT, Service

pytestmark = [pytest.mark.lab, pytest.mark.thorough]


def test_a_key_is_rotated_and_an_admin_deletes_a_stack_while_both_serve(postgres, tmp_path):
    template = HOT | {
        "resources": {"key": resource("OS::Heat::RandomString"), "data": volume()},
        "outputs": {"key": {"value": attr("key", "value")}},
    }
    with closing(LabWorld(tmp_path)) as world:
        world.state, backup = postgres.new_database(), str(tmp_path / "backup.db")
        with Service(world, quotas={"stacks": 1}) as one, Service(world) as other:
            one.wait(url := one.create(template))
            path, secret = f"/stacks/web/{url.rpartition('/')[2]}", one.outputs(url)
            one.heat("POST", "/stacks", {"stack_name": "more", "template": HOT}, 409)
            for words in (["rotate-key"], ["backup", backup], ["check"]):
                world.run(["state", *words, "--state", world.state]).expect(0)
            assert other.outputs(path) == one.outputs(url) == secret

            own = "/orchestration/v1/" + world._tokens["admin"][1]["project"]["id"]
            listed = other.send("GET", f"{own}/stacks?global_tenant=1", by="admin").body["stacks"]
            assert [each["stack_name"] for each in listed] == ["web"]
            words = ["stack", "delete", "web", "--yes", "--project", world.project]
            world.run([*words, "--state", world.state, "--os-cloud", world.admin_cloud]).expect(0)
        assert world.holds() == {}
        lines = map(json.loads, one.log.read_text().splitlines())
        assert "stacks:create" in [each["action"] for each in lines if each.get("audit")]
