"""Each screen's main job, in a browser. SCREENSHOTS names a folder for pictures of them."""

import os
import re
from contextlib import closing

import pytest
from support.lab_world import LabWorld
from support.parts import server_with_volume
from support.services import Service

pytestmark = pytest.mark.exhaustive
MARKUP = "<img src=x onerror=alert(1)>"
TEMPLATE = f"""heat_template_version: 2021-04-16
parameters:
  size: {{type: number, default: 1}}
  flavor: {{type: string, default: m1.tiny, constraints: [custom_constraint: nova.flavor]}}
resources:
  disk: {{type: parts/disk.yaml, properties: {{size: {{get_param: size}}}}}}
  key: {{type: OS::Heat::RandomString}}
outputs:
  key: {{value: {{get_attr: [key, value]}}}}
  note: {{value: "{MARKUP}"}}
"""
DISK = """heat_template_version: 2021-04-16
parameters: {size: {type: number}}
resources: {data: {type: OS::Cinder::Volume, properties: {size: {get_param: size}}}}
"""


def shows(page, text, within="main"):
    page.locator(within).get_by_text(text).first.wait_for(timeout=60_000)


def click(page, name):
    link, button = (page.get_by_role(role, name=name, exact=True) for role in ("link", "button"))
    link.or_(button).first.click()
    page.wait_for_load_state()


def inspect(page, name):
    """It is accessible in light and dark, and no wider than a narrow screen."""
    from axe_playwright_python.sync_playwright import Axe

    for width, scheme in ((400, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 760})
        page.emulate_media(color_scheme=scheme)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}.png", caret="initial")
        found = Axe().run(page)
        assert found.violations_count == 0, found.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_overview_puts_trouble_first_and_keeps_typed_text_while_it_follows(page):
    shows(page, "Drifted")
    page.get_by_label("Search").fill("wor")
    concerns = page.locator(".cards .badge").all_inner_texts()
    assert [each.split(maxsplit=1)[1] for each in concerns] == ["Blocked", "Drifted", "Ending soon"]
    inspect(page, "overview")
    page.get_by_label("Search").press("End")
    page.wait_for_timeout(2200)
    page.keyboard.type("kers\n")
    page.wait_for_url(re.compile("q=workers"))
    assert page.locator("main tbody a").all_inner_texts() == ["workers"]


def test_a_stack_has_a_graph_with_folded_groups_and_a_timeline(page):
    click(page, "shop")
    inspect(page, "stack")
    page.locator(".graph a", has_text="inside").first.click()
    page.locator(".graph a", has_text="inside").first.click()
    page.locator(".graph a", has_text="Nova::Server").click()
    shows(page, "flavorRef")
    inspect(page, "resource")
    click(page, "Timeline")
    assert "subnet" in page.locator("tbody td:last-child").all_inner_texts()
    inspect(page, "timeline")


def test_a_stack_is_created_updated_taken_back_protected_and_deleted(page):
    click(page, "New stack")
    page.get_by_label("Name", exact=True).fill("mine")
    page.get_by_label("Template").fill(TEMPLATE.replace("RandomString", "RandomStrin"))
    disk = {"name": "disk.yaml", "mimeType": "text/yaml", "buffer": DISK.encode("utf-8-sig")}
    page.get_by_label("Nested files").set_input_files(disk)
    click(page, "Show the plan")
    shows(page, "7 |   key:")
    page.get_by_label("Template").fill(TEMPLATE)
    click(page, "Show the plan")
    assert page.locator("datalist option[value='m1.small']").count() == 1
    inspect(page, "edit")
    click(page, "Show the plan")
    click(page, "Apply this plan")
    shows(page, "Create complete", "h1")

    click(page, "Outputs")
    shows(page, MARKUP)
    shows(page, "******")
    click(page, "Show key")
    assert re.search(r"\b\w{32}\b", page.inner_text("dl"))

    click(page, "Update…")
    page.get_by_label("size").fill("2")
    click(page, "Show the plan")
    click(page, "Apply this plan")
    shows(page, "Update complete", "h1")
    click(page, "History")
    click(page, "2: diff")
    shows(page, "+size")
    inspect(page, "history")
    click(page, "Go back to 1…")
    shows(page, "cannot shrink")
    page.go_back()

    click(page, "Protect")
    click(page, "Delete…")
    shows(page, "protected")
    page.go_back()
    click(page, "Unprotect")
    click(page, "Delete…")
    shows(page, "Data will be lost")
    inspect(page, "delete")
    click(page, "Delete the stack")
    shows(page, "Delete complete", "h1")


def test_drift_is_shown_and_repaired(page):
    click(page, "reports")
    click(page, "Drift")
    shows(page, "admin_state_up")
    inspect(page, "drift")
    click(page, "Plan the repair…")
    click(page, "Apply this plan")
    shows(page, "Update complete", "h1")
    click(page, "Drift")
    shows(page, "just as it was applied")


def test_a_blocker_has_its_remedy_and_a_purge_shows_what_goes(page):
    click(page, "old-site")
    shows(page, "openstack server")
    inspect(page, "blocked")
    click(page, "Overview")
    click(page, "Purge…")
    shows(page, "someone-elses")
    inspect(page, "purge")
    page.get_by_label("type the project's name").fill("wrong")
    click(page, "Purge the project")
    shows(page, "nothing was deleted")


def test_a_cluster_is_scaled_and_tells_of_a_recovery(page):
    click(page, "Delete a node's server")
    click(page, "workers")
    shows(page, "is gone", ".story")
    inspect(page, "cluster")
    page.get_by_label("Size").fill("2")
    click(page, "Scale…")
    click(page, "Scale the cluster")
    shows(page, "of 2 nodes")


def test_a_free_stretch_is_booked_extended_and_ended_in_the_viewers_zone(page):
    click(page, "Leases")
    shows(page, "Asia/Tokyo")
    assert page.locator(".taken").count() == 3 and "collider" not in page.content()
    inspect(page, "calendar")
    page.locator("a:has(.free)").last.click()
    page.get_by_label("Name").fill("from-the-calendar")
    start = page.get_by_label("Start").input_value()
    inspect(page, "book")
    click(page, "Book")
    shows(page, f"{start[-5:]} JST")
    page.get_by_label("New end").fill("2027-01-25T10:30")
    click(page, "Move the end")
    shows(page, "25 Jan 2027 10:30 JST")
    inspect(page, "lease")
    click(page, "End now…")
    click(page, "End the lease")
    page.get_by_text("from-the-calendar").first.wait_for(state="detached")


def test_the_local_console_needs_its_secret_and_its_own_host_name(page, address):
    import requests

    assert requests.get(address.partition("?")[0]).status_code == 401
    assert requests.get(f"{address}x").status_code == 401
    assert requests.get(address, headers={"Host": "other.example"}).status_code == 403


@pytest.mark.lab
@pytest.mark.thorough
def test_a_member_of_the_lab_logs_in_builds_repairs_and_deletes(browser, tmp_path):
    with closing(LabWorld(tmp_path)) as world, Service(world) as service:
        page = browser.new_context().new_page()
        page.goto(f"{service.url}/console/")
        inspect(page, "login")
        page.get_by_label("User").fill(world.project)
        page.get_by_label("Password").fill("lab")
        click(page, "Log in")
        click(page, "New stack")
        page.get_by_label("Name", exact=True).fill("web")
        page.get_by_label("Template").fill(world.template(server_with_volume()).read_text())
        for step in ("Show the plan", "Show the plan", "Apply this plan"):
            if page.get_by_role("button", name=step).count():
                click(page, step)
        shows(page, "Create complete", "h1")
        inspect(page, "lab-stack")
        world.destroy("servers", world.ids()["server"])
        for step in ("Drift", "Plan the repair…", "Apply this plan"):
            click(page, step)
        shows(page, "Update complete", "h1")
        assert world.attached_to(world.ids()["volume"]) == [world.ids()["server"]]
        for step in ("Delete…", "Delete the stack"):
            click(page, step)
        shows(page, "Delete complete", "h1")
        assert world.holds() == {}

        path = f"/users/{world.user_id()}/application_credentials"
        made = world.api("keystone", "POST", path, {"application_credential": {"name": "a"}})
        click(page, "Log out")
        page.get_by_text("Use an application credential").click()
        page.get_by_label("Its id").fill(made["application_credential"]["id"])
        page.get_by_label("Its secret").fill(made["application_credential"]["secret"])
        click(page, "Log in with it")
        shows(page, "New stack")
