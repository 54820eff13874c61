"""Each screen's main job, in a browser and on the lab. It is judged by what the cloud holds."""

import subprocess
from contextlib import closing, contextmanager
from datetime import datetime, timedelta

import pytest
from support.clusters import Fleet, health
from support.leases import HOSTS, Site
from support.pages import click, create_update_protect_and_delete_a_stack, inspect, shows
from support.parts import group, network, server_with_volume, volume
from support.services import Service, free_port

pytestmark = [pytest.mark.lab, pytest.mark.thorough]


@contextmanager
def console(browser, world):
    """A page of `stoker console`."""
    words = ["console", *world.worker_words("--bind", f"127.0.0.1:{free_port()}")[1:]]
    with (
        subprocess.Popen(**world._command(words), stdout=subprocess.PIPE) as process,
        closing(browser.new_context(timezone_id="Asia/Tokyo")) as context,
    ):
        try:
            (page := context.new_page()).goto(process.stdout.readline().strip())
            yield page
        finally:
            process.terminate()


def test_a_stack_from_its_template_to_its_delete(browser, lab):
    with console(browser, lab) as page:
        create_update_protect_and_delete_a_stack(page)
    assert lab.holds() == {}


def test_the_graph_the_timeline_and_going_back(browser, lab):
    lab.apply(network() | {"disks": group(2, volume())})
    lab.apply(network() | {"disks": group(3, volume())})
    with console(browser, lab) as page:
        click(page, "web")
        inspect(page, "stack")
        page.locator(".graph a", has_text="inside").click()
        page.locator(".graph a", has_text="Cinder::Volume").first.click()
        shows(page, lab.ids()["disks/0"])
        inspect(page, "resource")
        for screen, text in (("Timeline", "disks/2"), ("Events", "disks/2"), ("History", "create")):
            click(page, screen)
            shows(page, text)
            inspect(page, screen.lower())
        click(page, "Go back to 1…")
        shows(page, "Data will be lost")
        inspect(page, "going-back")
        click(page, "Apply this plan")
        shows(page, "complete", "h1")
    assert len(lab.all("volumes")) == 2


def test_a_blocked_delete_ends_once_it_is_cleared_and_a_purge_spares_what_is_kept(browser, lab):
    lab.apply(network())
    stranger = lab.boot(uuid=lab.ids()["network"])
    kept = lab.make("volumes", size=1, name="archive", metadata={"keep": "true"})
    lab.make("volumes", size=1, name="forgotten")
    with console(browser, lab) as page:
        for step in ("web", "Delete…"):
            click(page, step)
        shows(page, f"openstack server remove port {stranger}")
        click(page, "Delete the stack")
        shows(page, "Blocked", "h1")
        inspect(page, "blocked")
        click(page, "Overview")
        shows(page, "Blocked", ".cards")
        inspect(page, "overview")

        click(page, "Purge…")
        shows(page, "forgotten")
        inspect(page, "purge")
        page.get_by_label("type the project's name").fill(lab.project)
        click(page, "Purge the project")
        lab.until(lambda: lab.holds() == {"volumes": 1})
        inspect(page, "purged")
    assert lab.get("volumes", kept)


def test_a_cluster_heals_is_scaled_and_shows_a_rollout(browser, lab):
    fleet, policies = Fleet(lab), {"health": health(), "batch": {"pause_time": 20}}
    fleet.apply(1, **policies)
    (lost,) = fleet.ids().values()
    with console(browser, lab) as page:
        click(page, "web")
        lab.destroy("servers", lost)
        shows(page, "is gone", ".story")
        fleet.await_health(1, without=[lost])
        page.get_by_label("Size").fill("2")
        for step in ("Scale…", "Scale the cluster"):
            click(page, step)
        shows(page, "2 of 2 nodes")
        fleet.await_health(2)
        words = fleet.arguments(2, {"metadata": {"release": "2"}}, **policies)
        update = lab.start(lab.words("apply", words, sort="cluster"))
        shows(page, "Rollout: 1 of 2")
        inspect(page, "cluster")
        update.wait().expect(0)
    fleet.assert_deletes_whole()


@pytest.mark.hosts
def test_a_free_stretch_is_booked_extended_and_ended(browser, lab):
    with closing(Site(lab).enrol()) as site:
        site.create("theirs", 1, "--start", "+1d", "--for", "1d")
        with console(browser, lab) as page:
            click(page, "Leases")
            inspect(page, "calendar")
            page.locator("a:has(.free)").last.click()
            page.get_by_label("Name").fill("mine")
            start = datetime.fromisoformat(page.get_by_label("Start").input_value())
            inspect(page, "book")
            click(page, "Book")
            site.until("mine", "ACTIVE")
            key = (before := site.show("mine"))["reservations"][0]["id"]
            assert site.pools()[key] == HOSTS[-1:]
            assert site.boot(key, by=lab)["status"] == "ACTIVE"

            page.get_by_label("New end").fill(f"{start + timedelta(days=2):%Y-%m-%dT%H:%M}")
            click(page, "Move the end")
            assert site.show("mine")["end"] > before["end"]
            inspect(page, "lease")
            for step in ("End now…", "End the lease"):
                click(page, step)
            lab.until(lambda: key not in site.pools())
        site.assert_all_free()


def test_a_member_logs_in_to_the_service_builds_repairs_and_deletes(browser, lab):
    with Service(lab) as service:
        page = browser.new_context().new_page()
        page.goto(f"{service.url}/console/")
        inspect(page, "login")
        page.get_by_label("User").fill(lab.project)
        page.get_by_label("Password").fill("lab")
        click(page, "Log in")
        click(page, "New stack")
        page.get_by_label("Name", exact=True).fill("web")
        page.get_by_label("Template").fill(lab.template(server_with_volume()).read_text())
        for step in ("Show the plan", "Show the plan", "Apply this plan"):
            if page.get_by_role("button", name=step).count():
                click(page, step)
        shows(page, "Create complete", "h1")
        inspect(page, "lab-stack")
        lab.destroy("servers", lab.ids()["server"])
        for step in ("Drift", "Plan the repair…", "Apply this plan"):
            click(page, step)
        shows(page, "Update complete", "h1")
        assert lab.attached_to(lab.ids()["volume"]) == [lab.ids()["server"]]
        for step in ("Delete…", "Delete the stack"):
            click(page, step)
        shows(page, "Delete complete", "h1")
        assert lab.holds() == {}

        path = f"/users/{lab.user_id()}/application_credentials"
        made = lab.api("keystone", "POST", path, {"application_credential": {"name": "a"}})
        click(page, "Log out")
        page.get_by_text("Use an application credential").click()
        page.get_by_label("Its id").fill(made["application_credential"]["id"])
        page.get_by_label("Its secret").fill(made["application_credential"]["secret"])
        click(page, "Log in with it")
        shows(page, "New stack")
