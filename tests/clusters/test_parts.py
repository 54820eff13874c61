"""A node's ports, volumes and addresses are put back, and its server is left alone."""

import pytest
from support.clusters import EVERYTHING, Fleet, health


def assert_is_whole(world, server):
    (volume,), (address,) = world.all("volumes"), world.all("floatingips")
    assert [each["server_id"] for each in volume["attachments"]] == [server]
    assert world.get("ports", address["port_id"])["device_id"] == server
    world.cluster("check", "web").expect(0)


def detach(world, server, volume):
    world.call("servers", "DELETE", f"/{server}/os-volume_attachments/{volume}")
    world.until(lambda: world.get("volumes", volume)["status"] == "available")


def disturbances(world, since):
    return [w for w in world.writes(since) if w[0] == "DELETE" or w[1].endswith("/action")]


@pytest.mark.thorough
def test_a_detached_volume_and_a_deleted_floating_ip_are_put_back(world):
    fleet = Fleet(world)
    fleet.apply(1, EVERYTHING, health=health("RECREATE"))
    (server,), (volume,), whole = fleet.ids().values(), world.all("volumes"), world.holds()
    detach(world, server, volume["id"])
    world.destroy("floatingips", world.all("floatingips")[0]["id"])
    found = " ".join(world.cluster("check", "web").expect(4).out.split())
    assert "is not attached" in found and "is gone" in found

    start = len(world.log())
    with world.worker():
        world.until(lambda: fleet.told("its parts are repaired"))
    assert_is_whole(world, server)
    assert world.all("volumes")[0]["id"] == volume["id"]
    assert (world.holds(), disturbances(world, start)) == (whole, [])
    fleet.assert_deletes_whole()


def _detach_port(sim, server):
    sim.call("servers", "DELETE", f"/{server}/os-interface/{sim.all('floatingips')[0]['port_id']}")


def _disassociate(sim, server):
    sim.change("floatingips", sim.all("floatingips")[0]["id"], port_id=None)


def _delete_volume(sim, server):
    detach(sim, server, volume := sim.all("volumes")[0]["id"])
    sim.destroy("volumes", volume)


@pytest.mark.parametrize("harm", [_detach_port, _disassociate, _delete_volume])
def test_recover_repairs_any_part(sim, harm):
    fleet = Fleet(sim)
    fleet.apply(1, EVERYTHING)
    (server,), whole = fleet.ids().values(), sim.holds()
    harm(sim, server)
    sim.sleep(5)
    sim.cluster("check", "web").expect(4)
    start = len(sim.log())
    fleet.do("recover")
    assert_is_whole(sim, server)
    assert (sim.holds(), disturbances(sim, start)) == (whole, [])


def test_a_volume_or_address_that_someone_else_uses_now_is_not_taken_from_them(sim):
    fleet = Fleet(sim)
    fleet.apply(1, EVERYTHING, health=health("RECREATE"))
    (server,), (volume,), (address,) = (
        fleet.ids().values(),
        sim.all("volumes"),
        sim.all("floatingips"),
    )
    stranger = sim.boot(uuid=sim.ids("base")["net"])
    (port,) = (each["id"] for each in sim.all("ports") if each["device_id"] == stranger)
    detach(sim, server, volume["id"])
    sim.attach(stranger, volume["id"])
    sim.change("floatingips", address["id"], port_id=port)
    with sim.worker():
        sim.sleep(30)
        assert address["id"] in fleet.show()["blockers"][0]["command"]
        assert sim.get("floatingips", address["id"])["port_id"] == port
        sim.change("floatingips", address["id"], port_id=None)
        sim.sleep(60)
        assert fleet.show()["status"] != "ACTIVE"
        assert sim.sessions(volume["id"]) == [stranger]
        sim.destroy("servers", stranger)
        fleet.await_health(1)
    assert_is_whole(sim, server)
