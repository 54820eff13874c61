"""The console of `stoker serve`: log-in, other sites, other projects and readers."""

import base64
import html
import os
import re
from contextlib import closing
from urllib.parse import urlencode

import pytest
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from support.lab_world import LabWorld
from support.parts import attr, resource, volume
from support.services import HOT, Service

from stoker.sim.keystone import PASSWORD

SECRET = HOT | {
    "resources": {"key": resource("OS::Heat::RandomString"), "data": volume()},
    "outputs": {"key": {"value": attr("key", "value")}},
}


class Browser:
    def __init__(self, service, user, password=PASSWORD, **more):
        self.service, self.cookie, self.csrf = service, "", ""
        typed = {"user": user, "password": password, "domain": "Default", **more}
        self.enter(self.post("/login?next=//other.example", **typed))

    def enter(self, answer):
        self.entry = answer
        if answer.status == 303:
            self.cookie = answer.headers["Set-Cookie"].partition(";")[0]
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


@pytest.mark.lab
def test_a_second_factor_websso_and_the_project_switcher_work_with_the_real_keystone(tmp_path):
    with closing(LabWorld(tmp_path)) as lab, Service(lab, websso="openid") as service:
        service.wait(service.create({}, name="first-stack"))
        other, seed = lab.neighbour(), os.urandom(20)
        other._grant("member", user_id=lab.user_id())
        totp = {"type": "totp", "user_id": lab.user_id(), "blob": base64.b32encode(seed).decode()}
        lab._ask_keystone("POST", "/credentials", json={"credential": totp})
        rules = {"multi_factor_auth_enabled": True}
        rules["multi_factor_auth_rules"] = [["password", "totp"]]
        lab._ask_keystone("PATCH", f"/users/{lab.user_id()}", json={"user": {"options": rules}})
        assert Browser(service, lab.project, "lab").entry.status == 401
        code = TOTP(seed, 6, SHA1(), 30).generate(lab.now()).decode()
        member = Browser(service, lab.project, "lab", code=code)
        for project, is_shown in ((other, False), (lab, True)):
            assert member.post("/project", project=project.project_id).status == 303
            assert ("first-stack" in member.get("/").text) == is_shown

        # Keystone's page for WebSSO posts a token back, from its own site.
        guest, back = Browser(service, "nobody"), {"origin": lab._keystone, "token": other.token()}
        assert guest.post("/websso", **back).status == 403
        away = guest.get("/websso").headers
        assert "/auth/OS-FEDERATION/websso/openid?origin=" in away["Location"]
        guest.cookie = away["Set-Cookie"].partition(";")[0]
        guest.enter(guest.post("/websso", **back))
        assert other.project in guest.get("/").text
