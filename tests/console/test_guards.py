"""The console of `stoker serve`: log-in, other sites, other projects and readers."""

import html
import re
from urllib.parse import urlencode

from support.parts import attr, resource, volume
from support.services import HOT

from stoker.sim.keystone import PASSWORD

SECRET = HOT | {
    "resources": {"key": resource("OS::Heat::RandomString"), "data": volume()},
    "outputs": {"key": {"value": attr("key", "value")}},
}


class Browser:
    def __init__(self, service, user, password=PASSWORD):
        self.service, self.cookie, self.csrf = service, "", ""
        self.entry = self.post(
            "/login?next=//other.example", user=user, password=password, domain="Default"
        )
        if self.entry.status == 303:
            self.cookie = self.entry.headers["Set-Cookie"].partition(";")[0]
            self.csrf = self.field("/", "csrf")

    def get(self, path):
        return self.service.send("GET", f"/console{path}", by=None, headers={"Cookie": self.cookie})

    def field(self, path, name):
        return html.unescape(re.search(f'name="{name}" value="(.*?)"', self.get(path).text)[1])

    def post(self, path, origin=None, **form):
        headers = {"Cookie": self.cookie, "Content-Type": "application/x-www-form-urlencoded"}
        headers["Origin"], body = origin or self.service.url, urlencode({"csrf": self.csrf} | form)
        return self.service.send("POST", f"/console{path}", body.encode(), by=None, headers=headers)


def test_a_session_needs_a_log_in_and_ends_with_a_log_out(sim_service, sim):
    stranger = Browser(sim_service, sim.project, "wrong")
    assert (stranger.entry.status, stranger.get("/leases").status) == (401, 303)
    member = Browser(sim_service, sim.project)
    assert member.entry.headers["Location"] == "/console/"
    assert "HttpOnly" in member.entry.headers["Set-Cookie"]
    assert "default-src 'none'" in member.get("/").headers["Content-Security-Policy"]
    member.post("/logout")
    assert member.get("/").status == 303


def test_only_a_member_of_the_project_on_our_own_page_deletes_what_was_shown(sim_service, sim):
    stack = sim_service.wait(url := sim_service.create(SECRET))
    key, path = sim_service.outputs(url)["key"], f"/stacks/{stack['id']}"
    keystone = sim.cloud.keystone
    keystone.add_colleague("viewer", keystone.users[sim.project], is_reader=True)
    member, reader, other = (
        Browser(sim_service, e) for e in (sim.project, "viewer", sim.other_cloud)
    )
    assert (other.get(path).status, stack["id"] in other.get("/").text) == (404, False)
    for tail in ("", "/outputs", "/events", "/history", "/timeline", "/resource?path=key"):
        for answer in (each.get(path + tail) for each in (member, reader)):
            assert (answer.status, key in answer.text) == (200, False)
    assert key in member.post(f"{path}/outputs", name="key").text

    reviewed = member.field(f"{path}/delete", "reviewed")
    refused = [
        reader.post(f"{path}/outputs", name="key"),
        reader.post(f"{path}/delete", reviewed=reviewed),
        other.post(f"{path}/delete", reviewed=reviewed),
        member.post(f"{path}/delete", "http://other.example", reviewed=reviewed),
        member.post(f"{path}/delete", reviewed=reviewed, csrf=other.csrf),
        member.post(f"{path}/delete", reviewed="another plan"),
    ]
    assert ([each.status for each in refused], sim.holds()) == (
        [403, 403, 404, 403, 403, 409],
        {"volumes": 1},
    )
    member.post(f"{path}/delete", reviewed=reviewed)
    sim_service.wait(url, "DELETE_COMPLETE")


def test_a_purge_deletes_only_what_its_page_has_shown(sim_service, sim):
    sim.call("volumes", "POST", body={"volume": {"size": 1}})
    agreed = (member := Browser(sim_service, sim.project)).field("/purge", "agreed")
    later = sim.call("volumes", "POST", body={"volume": {"size": 1}})["volume"]["id"]
    assert member.post("/purge", agreed=agreed, name=sim.project).status == 303
    sim.until(lambda: [each["id"] for each in sim.all("volumes")] == [later])
