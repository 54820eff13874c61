"""What is particular to DNS, object storage, shares, alarms and identity."""

import base64
from datetime import UTC, datetime
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import pkcs12
from support.parts import ref, resource
from support.services import Service

from stoker.drivers.registry import TYPES

pytestmark = pytest.mark.thorough

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
BOX = {"box": resource("OS::Swift::Container", name="box")}


def needs(world, *services):
    if missing := [each for each in services if not world.has(each)]:
        pytest.skip(f"it needs `lab up {' '.join(missing)}`")


def zone_of(world):
    return resource("OS::Designate::Zone", name=f"{world.project}.example.", email="a@example.org")


def test_someone_elses_record_keeps_its_zone(world):
    needs(world, "designate")
    world.apply({"zone": zone_of(world)})
    path = f"/zones/{world.ids()['zone']}/recordsets"
    theirs = {"name": f"mail.{world.project}.example.", "type": "A", "records": ["192.0.2.1"]}
    made = world.api("designate", "POST", path, theirs)["id"]
    assert made in world.delete(code=3).out
    world.api("designate", "DELETE", f"{path}/{made}")
    world.until(lambda: world.api("designate", "GET", f"{path}/{made}", ok=False) == 404)
    world.delete()
    assert world.api("designate", "GET", "/zones")["zones"] == []


def test_an_object_keeps_its_container(world):
    needs(world, "swift")
    world.apply(BOX)
    world.api("swift", "PUT", "/box/photo", {})
    world.delete(code=3)
    world.api("swift", "DELETE", "/box/photo")
    world.delete()
    assert world.api("swift", "HEAD", "/box", ok=False) == 404


def test_an_apply_asks_before_it_makes_a_vanished_container_again(world):
    needs(world, "swift")
    world.apply(BOX)
    world.api("swift", "DELETE", "/box")
    assert "the new one will be empty" in world.apply(BOX, code=2).err
    world.apply(BOX, "--yes")
    world.delete()
    assert world.api("swift", "HEAD", "/box", ok=False) == 404


def test_someone_elses_container_is_not_taken_over(world):
    needs(world, "swift")
    world.api("swift", "PUT", "/box")
    start = len(world.log())
    assert world.stack("apply", *world.apply_arguments(BOX)).code in (1, 3)
    world.delete()
    assert world.writes(start) == []
    world.api("swift", "DELETE", "/box")


def test_a_purge_empties_a_project_that_uses_all_five(world):
    needs(world, "designate", "swift", "barbican", "manila", "aodh")
    resources = BOX | {"zone": zone_of(world)}
    for name in ("OS::Barbican::Secret", "OS::Manila::Share", "OS::Aodh::EventAlarm"):
        resources[name.rpartition(":")[2]] = resource(name, **TYPES[name].example)
    world.apply(resources)
    world.api("swift", "PUT", "/box/photo", {})
    world.stack("forget", "web", "--yes").expect(0)
    world.purge("--yes")
    assert world.api("swift", "HEAD", "/box", ok=False) == 404
    for service, name in {"designate": "zones", "barbican": "secrets", "manila": "shares"}.items():
        assert world.api(service, "GET", f"/{name}")[name] == []
    assert world.api("aodh", "GET", "/alarms") == []


def test_the_example_project_is_not_deleted_with_someones_network_in_it(world):
    world.become_admin()
    given = {"team": f"{world.project}-new", "password": "long and secret"}
    world.apply(EXAMPLES / "project.yaml", **given)
    project = world.ids()["project"]
    assert world.api("nova", "GET", f"/os-quota-sets/{project}")["quota_set"]["cores"] == 40
    assert world.get("networks", world.ids()["network"])["project_id"] == project
    world.assert_settled(EXAMPLES / "project.yaml", **given)

    theirs = world.make("networks", project_id=project)
    assert "stoker purge" in world.delete(code=3).out
    world.destroy("networks", theirs)
    world.delete()
    assert world.api("keystone", "GET", f"/projects/{project}", ok=False) == 404


def test_the_example_project_is_made_again_and_deleted_after_a_delete_by_hand(world):
    world.become_admin()
    given = {"team": f"{world.project}-new", "password": "long and secret"}
    for _ in range(2):
        world.apply(EXAMPLES / "project.yaml", "--yes", **given)
        ids = world.ids()
        limits = world.api("nova", "GET", f"/os-quota-sets/{ids['project']}")["quota_set"]
        assert limits["cores"] == 40
        world.api("keystone", "DELETE", f"/projects/{ids['project']}")
    planned = world.stack("plan", *world.apply_arguments(EXAMPLES / "project.yaml", **given))
    assert 'tenant_id: "project" -> (known after apply)' in planned.out
    world.delete()
    assert world.get("networks", ids["network"]) is None
    assert world.api("keystone", "GET", f"/users/{ids['user']}", ok=False) == 404


def self_signed():
    key, name = rsa.generate_private_key(65537, 2048), x509.Name.from_rfc4514_string("CN=www")
    times = datetime(2020, 1, 1, tzinfo=UTC), datetime(2040, 1, 1, tzinfo=UTC)
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, *times).sign(
        key, hashes.SHA256()
    )
    both = pkcs12.serialize_key_and_certificates(
        b"www", key, signed, None, serialization.NoEncryption()
    )
    return base64.b64encode(both).decode()


def test_the_example_site_grows_when_its_alarm_goes_off(world):
    needs(world, "designate", "barbican", "aodh")
    given = {"domain": f"{world.project}.example.", "pkcs12": self_signed()}
    with Service(world) as service:
        files = {"site-node.yaml": (EXAMPLES / "site-node.yaml").read_text()}
        service.wait(service.create(EXAMPLES / "site.yaml", parameters=given, files=files))
        ids = world.ids()
        record = world.api("designate", "GET", f"/zones/{ids['zone']}/recordsets/{ids['www']}")
        assert record["records"] == [world.get("loadbalancers", ids["balancer"])["vip_address"]]
        if not service.is_simulated:
            world.fire_alarm(ids["busy"])
        else:  # The simulated Aodh calls nobody.
            (url,) = world.api("aodh", "GET", f"/alarms/{ids['busy']}")["alarm_actions"]
            service.send("POST", url, {"current": "alarm"}, by=None).expect(200)
        world.until(lambda: len(world.members(ids["pool"])) == 2)
        world.delete()
    assert world.holds() == {}


def test_a_user_is_found_by_heats_way_of_naming_its_domain(world):
    world.become_admin()
    name = f"{world.project}-more"
    first = {"domain": resource("OS::Keystone::Domain", name=name)}
    first["user"] = resource("OS::Keystone::User", name=world.project, domain=ref("domain"))
    world.apply(first, name="first")
    roles = [{"role": "reader", "project": world.project_id}]
    grant = resource(
        "OS::Keystone::UserRoleAssignment", user=f"{world.project}{{{name}}}", roles=roles
    )
    world.apply({"grant": grant})
    path = f"/role_assignments?user.id={world.ids('first')['user']}"
    assert len(world.api("keystone", "GET", path)["role_assignments"]) == 1
    world.delete()
    world.delete(name="first")


@pytest.mark.parametrize("sort", ["key", "asymmetric"])
def test_an_order_whose_keys_were_deleted_is_drift_and_is_made_again(world, sort):
    needs(world, "barbican")
    algorithm = {"key": ("aes", 256), "asymmetric": ("rsa", 2048)}[sort]
    terms = dict(zip(("algorithm", "bit_length"), algorithm, strict=True))
    world.apply(template := {"order": resource("OS::Barbican::Order", type=sort, **terms)})

    def secrets():
        found = world.api("barbican", "GET", "/secrets")["secrets"]
        return [each["secret_ref"].rpartition("/")[2] for each in found]

    first, *rest = before = secrets()
    world.api("barbican", "DELETE", f"/secrets/{first}")
    assert "has been deleted" in world.stack("check", "web").expect(4).out
    for other in rest:  # What is left of a pair may still matter.
        world.apply(template, "--yes", code=1)
        world.api("barbican", "DELETE", f"/secrets/{other}")
    world.apply(template, "--yes")
    assert len({*secrets()} - {*before}) == len(before)
    world.delete()
    assert secrets() == world.api("barbican", "GET", "/containers")["containers"] == []


def test_an_order_whose_key_has_expired_is_left_as_it_is(world):
    needs(world, "barbican")
    end = f"{datetime.fromtimestamp(world.now() + 10, UTC):%Y-%m-%dT%H:%M:%S}"
    terms = {"type": "key", "algorithm": "aes", "bit_length": 256, "expiration": end}
    world.apply(template := {"order": resource("OS::Barbican::Order", **terms)})
    (key,) = world.api("barbican", "GET", "/secrets")["secrets"]
    world.api("barbican", "DELETE", f"/secrets/{key['secret_ref'].rpartition('/')[2]}")
    world.sleep(12)
    world.assert_settled(template)
    world.delete()
