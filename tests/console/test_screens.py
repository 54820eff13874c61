"""Each screen's main job, in a browser and on the simulated cloud."""

import re

import pytest
from support.pages import click, create_update_protect_and_delete_a_stack, inspect, shows

pytestmark = pytest.mark.exhaustive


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
    create_update_protect_and_delete_a_stack(page)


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
