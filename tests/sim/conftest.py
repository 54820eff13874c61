"""What Stoker takes for granted about a cloud, asked of both clouds with plain API calls.

The lab decides what is true. Each fact is a subtest, so one run shows every difference.
"""

import re

import pytest
import requests
from support.sim_world import SimWorld
from support.worlds import SERVICE_OF

SERVICES = SERVICE_OF | dict.fromkeys(("os-services", "os-availability-zone"), "nova")


def _error(service, body):
    """The type and message, which have to be in the service's own shape."""
    if service == "neutron":
        return f"{body['NeutronError']['type']}: {body['NeutronError']['message']}"
    if service == "octavia":
        return body["faultstring"] if "faultcode" in body else body["description"]
    ((name, fault),) = body.items()
    assert isinstance(fault["code"], int)
    return f"{name}: {fault['message']}"


class Cloud:
    def __init__(self, world, subtests):
        self._world, self._subtests = world, subtests

    def send(self, request, body=None, by="user"):
        method, path = request.split()
        return self._world.send(by, _service(path), method, path, body)

    def answers(self, reason, request, status, *words, body=None, by="user"):
        """The words are those of an error's type or message. It gives the reply."""
        got, reply = self.send(request, body, by)
        with self._subtests.test(reason):
            assert got == status, reply
            if status >= 400:
                error = _error(_service(request.split()[1]), reply)
                assert [word for word in words if word not in error] == [], error
        return reply

    def shows(self, reason, got, wanted):
        """Of a dict, only the wanted keys count."""
        if isinstance(wanted, dict) and got:
            got = {key: got.get(key, "(absent)") for key in wanted}
        with self._subtests.test(reason):
            assert got == wanted

    def listed(self, path, by="user"):
        status, reply = self.send(f"GET {path}", by=by)
        assert status == 200, reply
        return next(v for k, v in reply.items() if isinstance(v, list) and "_links" not in k)

    def lists(self, reason, path, *ids, by="user"):
        self.shows(reason, sorted(each["id"] for each in self.listed(path, by)), sorted(ids))

    def pages(self, path, *ids):
        """One object a page, by the marker in each link."""
        if is_simulated := isinstance(self._world, SimWorld):
            usual, self._world.cloud.page_size = self._world.cloud.page_size, 1
        key, found, place = re.match(r"/(\w+)", path)[1], [], ""
        for _ in range(len(ids) + 1):
            reply = self.send(f"GET {path}{'&' if '?' in path else '?'}limit=1{place}")[1]
            found += [[each["id"] for each in reply[key]]] * bool(reply[key])
            links = [
                each["href"] for each in reply.get(f"{key}_links", []) if each["rel"] == "next"
            ]
            if not links:
                break
            place = "&" + re.search(r"marker=[^&]+", links[0])[0]
        if is_simulated:
            self._world.cloud.page_size = usual
        self.shows(f"links lead through all {key}", sorted(found), sorted([each] for each in ids))

    def if_revision(self, revision, request, body=None):
        """The status of a conditional write to Neutron."""
        world, (method, path) = self._world, request.split()
        condition, path = {"if-match": f"revision_number={revision}"}, f"/v2.0{path}"
        if isinstance(world, SimWorld):
            user = world.cloud.keystone.user_of(world.token())
            return world.cloud.request(user, "neutron", method, path, body, condition)[0]
        url, headers = world.endpoint("neutron")
        url = re.match(r"http://[^/]+", url)[0] + path
        return requests.request(method, url, json=body, headers=headers | condition).status_code

    def subnet(self, cidr="10.0.0.0/24"):
        """The ids of a new network and its subnet."""
        network = self.new("networks")["id"]
        return network, self.new("subnets", network_id=network, cidr=cidr, ip_version=4)["id"]

    def new(self, collection, by="user", **fields):
        """The reply to a create, with no wait."""
        plural = collection.removeprefix("os-").replace("-", "_")
        key = "l7policy" if plural == "l7policies" else plural[:-1]
        return self._world.call(collection, "POST", body={key: fields}, by=by)[key]

    def server(self, **fields):
        """The body of a create."""
        flavor = next(each["id"] for each in self.listed("/flavors") if each["name"] == "m1.tiny")
        image = self.listed("/images?name=cirros")[0]["id"]
        return {"name": "s", "flavorRef": flavor, "imageRef": image, "networks": "none"} | fields


def _service(path):
    return SERVICES[re.match(r"/([\w-]+)", path)[1]]


@pytest.fixture
def cloud(world, subtests):
    yield Cloud(world, subtests)
    for server in world.all("servers"):
        world.call("servers", "DELETE", f"/{server['id']}", by="admin", ok=False)
    world.until(lambda: not world.all("servers"))
