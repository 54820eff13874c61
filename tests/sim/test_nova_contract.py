import json
import uuid

import pytest

TASK, HOST = "OS-EXT-STS:task_state", "OS-EXT-SRV-ATTR:host"
VOLUMES = "os-extended-volumes:volumes_attached"
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"


def test_what_is_gone_is_named_in_a_404(cloud):
    for collection in (
        *("servers", "os-server-groups", "flavors", "os-keypairs"),
        *("volumes", "snapshots", "backups", "attachments"),
        *("networks", "subnets", "subnetpools", "ports", "trunks", "routers", "floatingips"),
        *("security-groups", "security-group-rules"),
        *("loadbalancers", "listeners", "pools", "healthmonitors", "l7policies"),
    ):
        gone = str(uuid.uuid4())
        cloud.answers(collection, f"GET /{collection}/{gone}", 404, gone)
    cloud.answers("aggregates", "GET /os-aggregates/987654", 404, "987654", by="admin")
    image = cloud.listed("/images?name=cirros")[0]["id"]
    cloud.lists("Glance's lists say it instead", f"/images?id=in:{image},{gone}", image)


def test_servers_and_their_ports(world, cloud):
    network, _ = cloud.subnet()
    given, pulled = (cloud.new("ports", network_id=network)["id"] for _ in "ab")
    networks = [{"port": given}, {"port": pulled}, {"uuid": network}]
    tags, slow = ["m" * 60, "owner"], {"lab_slow_spawn": "1", "lab_slow_destroy": "1"}
    server = cloud.new("servers", **cloud.server(networks=networks, tags=tags, metadata=slow))["id"]
    at = f"/servers/{server}"
    building = {each["id"]: each["status"] for each in cloud.listed("/servers/detail?tags=owner")}
    cloud.shows("its tag finds it at once", building, {server: "BUILD"})
    cloud.answers("tags cannot change yet", f"PUT {at}/tags", 409, body={"tags": []})
    broken = cloud.new("servers", **cloud.server(metadata={"lab_fail_spawn": "9"}))["id"]
    world.settle("servers", server)
    world.settle("servers", broken)
    cloud.shows("it runs", world.get("servers", server), {"status": "ACTIVE", "tags": tags})
    failed = world.get("servers", broken)
    cloud.shows("a failure says why", (failed["status"], "fault" in failed), ("ERROR", True))

    for reason, fields, status in [
        ("a tag has 60 places", {"tags": ["m" * 61]}, 400),
        ("a port serves one server", {"networks": [{"port": given}]}, 409),
        ("a missing port is no 404", {"networks": [{"port": network}]}, 400),
        ("nor is a missing key", {"key_name": "missing"}, 400),
        ("nor a missing zone", {"availability_zone": "missing"}, 400),
    ]:
        cloud.answers(reason, "POST /servers", status, body={"server": cloud.server(**fields)})
    ours = f"/servers/detail?project_id={world.project_id}"
    cloud.lists("a tag filters", "/servers/detail?tags=owner", server)
    cloud.lists("a project alone does not reach", f"{ours}&tags=owner", by="admin")
    cloud.lists("with all_tenants it does", f"{ours}&all_tenants=1", server, broken, by="admin")
    cloud.lists("a member's host filter is dropped", "/servers/detail?host=none", server, broken)
    cloud.pages("/servers/detail", server, broken)
    cloud.answers("all_tenants is for admins", "GET /servers/detail?all_tenants=1", 403)
    cloud.answers("a stranger is told it is gone", f"GET {at}", 404, server, by="other")
    cloud.shows("a member sees no host", HOST in world.get("servers", server), False)
    cloud.shows("an admin does", HOST in world.get("servers", server, "admin"), True)

    cloud.answers("a member cannot delete a bound port", f"DELETE /ports/{pulled}", 403)
    cloud.answers("an admin can", f"DELETE /ports/{pulled}", 204, by="admin")
    cloud.answers("any port's detach is accepted", f"DELETE {at}/os-interface/{network}", 202)
    reset, mend = {"os-resetState": {"state": "active"}}, f"POST /servers/{broken}/action"
    cloud.answers("a reset is for admins", mend, 403, body=reset)
    cloud.answers("what never ran cannot reboot", mend, 409, body={"reboot": {"type": "HARD"}})
    world.act("servers", broken, "lock")
    cloud.answers("a lock stops a member", f"DELETE /servers/{broken}", 409, "locked")
    cloud.answers("but no admin", f"DELETE /servers/{broken}", 204, by="admin")

    same = {"resize": {"flavorRef": cloud.server()["flavorRef"]}}
    cloud.answers("a resize needs another flavor", f"POST {at}/action", 400, body=same)
    cloud.shows("Nova made a port", len(cloud.listed(f"/ports?device_id={server}")), 2)
    cloud.answers("a delete is accepted", f"DELETE {at}", 204)
    cloud.shows("and takes time", world.get("servers", server), {TASK: "deleting"})
    cloud.answers("so is a second", f"DELETE {at}", 204)
    world.until(lambda: not world.get("servers", server))
    changed = cloud.listed("/servers/detail?changes-since=2020-01-01T00:00:00Z")
    statuses = {each["id"]: each["status"] for each in changed}
    cloud.shows("a list of changes names the deleted", statuses, {server: "DELETED"})
    cloud.lists("Nova's own port goes too", f"/ports?network_id={network}", given)
    cloud.shows("ours is unbound", world.get("ports", given), {"device_id": "", "device_owner": ""})


def test_volumes_on_servers(world, cloud):
    server = cloud.new("servers", **cloud.server())["id"]
    kept, flagged, loose = volumes = [cloud.new("volumes", size=1)["id"] for _ in "abc"]
    world.settle("servers", server)
    for volume in volumes:
        world.settle("volumes", volume)
    at = f"/servers/{server}/os-volume_attachments"
    cloud.answers("nothing to detach is a 404", f"DELETE {at}/{loose}", 404, loose)
    world.attach(server, kept, delete_on_termination=True)
    world.attach(server, flagged, delete_on_termination=True)
    (record,) = cloud.listed(f"/attachments?volume_id={kept}")
    cloud.shows("Cinder has a record", record, {"instance": server, "status": "attached"})
    (summary,) = world.get("volumes", kept)["attachments"]
    cloud.shows("as has the volume", summary, {"server_id": server, "attachment_id": record["id"]})

    def attach(volume, **more):
        return {"volumeAttachment": {"volumeId": volume, **more}}

    for reason, request, body, *answer in [
        ("a volume is attached once", f"POST {at}", attach(kept), 400),
        ("a missing one is named", f"POST {at}", attach(server), 404, server),
        ("an attachment holds its volume", f"DELETE /volumes/{kept}", None, 400),
        ("only Nova ends a live one", f"DELETE /attachments/{record['id']}", None, 409),
    ]:
        cloud.answers(reason, request, *answer, body=body)
    world.attach(server, loose)
    cloud.answers("a detach is accepted", f"DELETE {at}/{loose}", 202)
    world.until(lambda: len(world.get("servers", server)[VOLUMES]) == 2)
    free = {"status": "available", "attachments": []}
    cloud.shows("Cinder lets go before Nova", world.get("volumes", loose), free)

    world.act("servers", server, "os-resetState", {"state": "error"}, by="admin")
    cloud.answers("ERROR refuses a detach", f"DELETE {at}/{kept}", 409)
    spare = attach(kept, delete_on_termination=False)
    cloud.answers("but the flag can be cleared", f"PUT {at}/{kept}", 202, body=spare)
    flags = {v["id"]: v["delete_on_termination"] for v in world.get("servers", server)[VOLUMES]}
    cloud.shows("the server shows the flags", flags, {kept: False, flagged: True})
    world.destroy("servers", server)
    world.until(lambda: not world.get("volumes", flagged))
    cloud.shows("only the flagged volume goes with it", world.get("volumes", kept), free)

    stale = cloud.new("attachments", volume_uuid=kept, instance_uuid=server)["id"]
    reserved = {"status": "reserved", "attachments": []}
    cloud.shows("a volume hides a reservation", world.get("volumes", kept), reserved)
    cloud.lists("the records show it", f"/attachments?volume_id={kept}", stale)
    cloud.answers("it holds the volume", f"DELETE /volumes/{kept}", 400)
    cloud.answers("a member can clear it", f"DELETE /attachments/{stale}", 200)
    cloud.shows("which frees the volume", world.get("volumes", kept), free)


def test_volumes_and_snapshots(world, cloud):
    marker = {"owner": "o", "marker": "m:1"}
    made = cloud.new("volumes", size=1, metadata=marker)
    cloud.shows("a create takes time", made, {"status": "creating", "metadata": marker})
    volume, at = made["id"], f"/volumes/{made['id']}"
    tagged = "/volumes/detail?metadata=" + json.dumps({"owner": "o"}, separators=(",", ":"))
    cloud.lists("its metadata finds it at once", tagged, volume)
    stuck = cloud.new("volumes", size=1, metadata={"lab_fail_delete": "1"})["id"]
    world.settle("volumes", volume)
    world.settle("volumes", stuck)
    ours = f"project_id={world.project_id}"
    cloud.lists("and no other", tagged, volume)
    cloud.lists("an admin needs all_tenants", f"{tagged}&{ours}", by="admin")
    cloud.lists("and then sees it", f"{tagged}&{ours}&all_tenants=1", volume, by="admin")
    cloud.pages("/volumes/detail", volume, stuck)
    cloud.answers("a stranger is told it is gone", f"GET {at}", 404, volume, by="other")
    world.set_metadata("volumes", volume, more="x")
    cloud.shows(
        "metadata is merged", world.get("volumes", volume), {"metadata": marker | {"more": "x"}}
    )

    snapshot = world.make("snapshots", volume_id=volume)
    cloud.lists("snapshots are found by volume", f"/snapshots/detail?volume_id={volume}", snapshot)
    cloud.lists("and not by another", f"/snapshots/detail?volume_id={stuck}")
    reset = {"os-reset_status": {"status": "error"}}
    nowhere = {"volume": {"size": 1, "availability_zone": "nowhere"}}
    for reason, request, body, *answer in [
        ("a snapshot holds its volume", f"DELETE {at}", None, 400, "snapshots"),
        ("a zone must exist", "POST /volumes", nowhere, 400, "Availability zone"),
        ("a volume only grows", f"POST {at}/action", {"os-extend": {"new_size": 1}}, 400),
        ("a reset is for admins", f"POST {at}/action", reset, 403),
        ("a key that is not there", f"DELETE {at}/metadata/missing", None, 404),
        ("a snapshot goes", f"DELETE /snapshots/{snapshot}", None, 202),
        ("a delete that will fail is accepted", f"DELETE /volumes/{stuck}", None, 202),
    ]:
        cloud.answers(reason, request, *answer, body=body)
    world.until(lambda: world.get("volumes", stuck)["status"] == "error_deleting")
    cloud.answers("error_deleting refuses another", f"DELETE /volumes/{stuck}", 400)
    cloud.answers("until a reset", f"POST /volumes/{stuck}/action", 202, body=reset, by="admin")
    world.destroy("volumes", stuck)


def test_key_pairs_groups_and_flavors(world, cloud):
    key = {"keypair": {"name": "k", "public_key": KEY}}
    theirs = f"/os-keypairs/k?user_id={world.user_id()}"
    cloud.answers("a key is imported", "POST /os-keypairs", 201, body=key)
    cloud.shows("as it was sent", world.get("os-keypairs", "k"), {"public_key": KEY})
    cloud.answers("its name is unique", "POST /os-keypairs", 409, body=key)
    cloud.answers("it is its user's", f"GET {theirs}", 403, by="other")
    cloud.answers("an admin can delete it", f"DELETE {theirs}", 204, by="admin")

    group = cloud.new("os-server-groups", name="g [m:1]", policy="affinity")["id"]
    cloud.shows(
        "a name has room for a marker", world.get("os-server-groups", group)["name"], "g [m:1]"
    )
    cloud.answers("a stranger sees none", f"GET /os-server-groups/{group}", 404, group, by="other")
    cloud.answers("a group goes at once", f"DELETE /os-server-groups/{group}", 204)

    shape = {"name": world.project_id, "ram": 64, "vcpus": 1, "disk": 1}
    shape |= {"os-flavor-access:is_public": False}
    cloud.answers("flavors are for admins", "POST /flavors", 403, body={"flavor": shape})
    flavor = cloud.new("flavors", "admin", **shape)["id"]
    at = f"/flavors/{flavor}"
    cloud.answers("a name is unique", "POST /flavors", 409, body={"flavor": shape}, by="admin")
    everything = [each["id"] for each in cloud.listed("/flavors/detail?is_public=None", "admin")]
    cloud.shows("an admin can list a private one", flavor in everything, True)
    cloud.answers("a member cannot read it", f"GET {at}", 404, flavor)
    world.act("flavors", flavor, "addTenantAccess", {"tenant": world.project_id}, by="admin")
    cloud.answers("until let in", f"GET {at}", 200)
    cloud.answers("a flavor goes", f"DELETE {at}", 202, by="admin")


@pytest.mark.hosts
def test_aggregates_and_zones(world, cloud, request):
    def aggregate(name, **zone):
        made = cloud.new("os-aggregates", "admin", name=f"{name}-{world.project_id}", **zone)

        def remove():
            for server in world.all("servers"):
                world.destroy("servers", server["id"])
            if left := world.get("os-aggregates", made["id"], "admin"):
                for host in left["hosts"]:
                    world.act("os-aggregates", made["id"], "remove_host", {"host": host}, "admin")
                world.destroy("os-aggregates", made["id"], by="admin")

        request.addfinalizer(remove)
        return f"/os-aggregates/{made['id']}"

    def moves(*cases):
        for reason, at, action, host, status in cases:
            body = {action: {"host": host}}
            cloud.answers(reason, f"POST {at}/action", status, body=body, by="admin")

    def zone_of(host):
        services = cloud.listed("/os-services?binary=nova-compute", "admin")
        return next(each["zone"] for each in services if each["host"] == host)

    east, west = (aggregate(zone, availability_zone=zone) for zone in ("east", "west"))
    plain = aggregate("plain")
    twin = {"aggregate": {"name": f"plain-{world.project_id}"}}
    cloud.answers("aggregates are for admins", "GET /os-aggregates", 403)
    cloud.answers("a name is unique", "POST /os-aggregates", 409, body=twin, by="admin")
    cloud.answers("but it can be set as it is", f"PUT {plain}", 200, body=twin, by="admin")
    moves(
        ("a host joins", east, "add_host", "host5", 200),
        ("only once", east, "add_host", "host5", 409),
        ("and no second zone", west, "add_host", "host5", 409),
        ("a host must exist", east, "add_host", "nowhere", 404),
        ("and be in to leave", west, "remove_host", "host5", 404),
    )
    cloud.shows("a host shows its zone", (zone_of("host5"), zone_of("host6")), ("east", "nova"))
    zones = {each["zoneName"] for each in cloud.listed("/os-availability-zone")}
    cloud.shows("a zone needs a host", zones & {"east", "west"}, {"east"})
    cloud.answers("a host holds its aggregate", f"DELETE {east}", 400, by="admin")

    server = world.make("servers", **cloud.server(availability_zone="east"))
    on_host = f"/servers/detail?all_tenants=1&project_id={world.project_id}&host="
    cloud.lists("a zone places a server", f"{on_host}host5", server, by="admin")
    cloud.lists("and the filter by host holds", f"{on_host}host6", by="admin")
    moves(
        ("a server pins its host's zone", east, "remove_host", "host5", 409),
        ("an aggregate with no zone takes it", plain, "add_host", "host5", 200),
        ("and lets it go", plain, "remove_host", "host5", 200),
    )
    rename = {"set_metadata": {"metadata": {"availability_zone": "north"}}}
    cloud.answers("it pins the zone's name", f"POST {east}/action", 400, body=rename, by="admin")
    unset = {"set_metadata": {"metadata": {"availability_zone": None}}}
    cloud.answers("no zone can be taken away", f"POST {west}/action", 400, body=unset, by="admin")
    reply = cloud.answers("but renamed", f"POST {west}/action", 200, body=rename, by="admin")
    cloud.shows("as metadata", reply["aggregate"], {"availability_zone": "north"})
    cloud.answers("an empty aggregate goes", f"DELETE {west}", 200, by="admin")


@pytest.mark.thorough
def test_shelving(world, cloud):
    server = world.make("servers", **cloud.server())

    def shelve():
        world.act("servers", server, "shelve")
        world.until(lambda: status() == ("SHELVED_OFFLOADED", None))
        return cloud.listed(f"/images?instance_uuid={server}")

    def status():
        found = world.get("servers", server)
        return found["status"], found[TASK]

    (image,) = shelve()
    shown = {"name": "s-shelved", "image_type": "snapshot", "owner": world.project_id}
    cloud.shows("its disk becomes an image of the project", image, shown)
    world.act("servers", server, "unshelve")
    world.until(lambda: status() == ("ACTIVE", None))
    cloud.lists("unshelving deletes the image", f"/images?instance_uuid={server}")
    (image,) = shelve()
    cloud.answers("nothing protects the image", f"DELETE /images/{image['id']}", 204)
    world.act("servers", server, "unshelve")
    world.until(lambda: status()[0] == "ERROR")


@pytest.mark.thorough
def test_the_image_of_a_volume_backed_server(world, cloud):
    root = world.make("volumes", size=1, imageRef=cloud.server()["imageRef"])
    world.until(lambda: world.get("volumes", root)["status"] == "available")
    device = {"source_type": "volume", "destination_type": "volume", "uuid": root, "boot_index": 0}
    first = world.make("servers", **cloud.server(imageRef="", block_device_mapping_v2=[device]))
    save = {"createImage": {"name": "saved:1"}}
    image = cloud.answers("it is saved", f"POST /servers/{first}/action", 202, body=save)[
        "image_id"
    ]
    status, refusal = cloud.send("GET /images?name=saved:1")
    cloud.shows("a colon starts an operator", status, 400)
    cloud.shows("Glance says why", "unknown operator" in refusal["message"], True)
    (found,) = [e for e in cloud.listed("/images?name=eq:saved:1") if e["id"] == image]
    (saved,) = json.loads(found["block_device_mapping"])
    snapshot = saved["snapshot_id"]
    cloud.shows("it has no data", found, {"size": 0, "status": "active"})
    cloud.shows("it copies the flag", saved, {"boot_index": 0, "delete_on_termination": False})
    cloud.lists("it names a snapshot", f"/snapshots/detail?volume_id={root}", snapshot)
    world.settle("snapshots", snapshot)

    second = world.get("servers", world.make("servers", **cloud.server(imageRef=image)))
    cloud.shows("a server from it looks like any other", second["image"], {"id": image})
    made = world.get("volumes", second[VOLUMES][0]["id"])
    cloud.shows("Nova makes it a volume", made, {"name": "", "snapshot_id": snapshot})
    world.destroy("servers", second["id"])
    cloud.shows("which stays", world.get("volumes", made["id"]), {"status": "available"})
    cloud.answers("the image goes", f"DELETE /images/{image}", 204)
    cloud.lists("and its snapshot stays", f"/snapshots/detail?volume_id={root}", snapshot)
