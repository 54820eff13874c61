"""The real Horizon with heat-dashboard, in a real browser, against `stoker serve` on the lab."""

import json
import os
import shutil
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import requests
from support.lab_world import LabWorld
from support.parts import network, server
from support.services import HOT, Service, free_port

pytestmark = [pytest.mark.lab, pytest.mark.thorough]
PYTHON = Path(__file__).parents[2] / ".venv-horizon/bin/python"
SETTINGS = """
import heat_dashboard.enabled
import openstack_dashboard.enabled
from openstack_dashboard.settings import *
from openstack_dashboard.utils import settings as plugins

HORIZON_CONFIG.pop("panel_customization", None)
INSTALLED_APPS = list(INSTALLED_APPS)
enabled = [openstack_dashboard.enabled, heat_dashboard.enabled]
plugins.update_dashboards(enabled, HORIZON_CONFIG, INSTALLED_APPS)
INSTALLED_APPS = list(dict.fromkeys(INSTALLED_APPS))
plugins.find_static_files(HORIZON_CONFIG, AVAILABLE_THEMES, THEME_COLLECTION_DIR, ROOT_PATH)
CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}
CACHES["default"]["OPTIONS"] = {"MAX_ENTRIES": 100_000}
COMPRESS_OFFLINE = False
ALLOWED_HOSTS = ["127.0.0.1"]
"""
TEMPLATE = HOT | {
    "parameters": {"word": {"type": "string", "hidden": True, "default": "usual"}},
    "resources": network() | {"server": server(metadata={"word": {"get_param": "word"}})},
}


@contextmanager
def horizon(world, region):
    own = {"OPENSTACK_KEYSTONE_URL": world._keystone, "DEFAULT_SERVICE_REGIONS": {"*": region}}
    own |= dict.fromkeys(("STATIC_ROOT", "COMPRESS_ROOT"), str(world.folder / "static"))
    lines = [SETTINGS, *(f"{name} = {value!r}" for name, value in own.items())]
    (world.folder / "site_settings.py").write_text("\n".join(lines))
    environment = os.environ | {"DJANGO_SETTINGS_MODULE": "site_settings"}
    terms, address = {"env": environment, "cwd": world.folder}, f"127.0.0.1:{free_port()}"
    subprocess.run([PYTHON, "-m", "django", "collectstatic", "--noinput"], check=True, **terms)
    words = [PYTHON, "-m", "django", "runserver", "--noreload", "--insecure", address]

    def is_up():
        try:
            return requests.get(f"http://{address}/auth/login/").ok
        except requests.ConnectionError:
            return False

    with (
        (world.folder / "horizon.log").open("w") as log,
        subprocess.Popen(words, stdout=log, stderr=log, **terms) as process,
    ):
        try:
            world.until(is_up)
            yield f"http://{address}"
        finally:
            process.terminate()


def send_template(page, template):
    page.select_option("#id_template_source", "raw", force=True)
    page.fill("#id_template_data", json.dumps(template))
    page.get_by_role("button", name="Next").click()


def test_a_tenant_launches_looks_at_changes_suspends_and_deletes_a_stack(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    with (
        closing(LabWorld(tmp_path)) as lab,
        Service(lab) as service,
        lab.in_another_region(
            "orchestration", f"{service.url}/orchestration/v1/$(project_id)s"
        ) as region,
        horizon(lab, region) as site,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(60_000)
        stacks = f"{site}/project/stacks/"

        def wait_for(status):
            def is_shown():
                page.goto(stacks)
                return status in page.locator("table#stacks").inner_text()

            lab.until(is_shown)

        page.goto(stacks)
        page.fill("#id_username", lab.project)
        page.fill("#id_password", "lab")
        page.click("#loginBtn")
        page.get_by_role("link", name="Launch Stack").click()
        send_template(page, TEMPLATE)
        page.fill("#id_stack_name", "web")
        page.fill("#id_password", "lab")
        page.get_by_role("button", name="Launch").click()
        wait_for("Create Complete")
        (made,) = lab.all("servers")
        assert made["metadata"] == {"word": "usual"}

        page.get_by_role("link", name="web", exact=True).click()
        expect(page.locator("#heat_resource_topology g.node")).to_have_count(3, timeout=60_000)
        details = page.url
        for tab, text in (("resources", "OS::Nova::Server"), ("events", "Create Complete")):
            page.goto(f"{details}?tab=stack_details__{tab}")
            expect(page.locator(f"#stack_details__{tab}")).to_contain_text(text)

        page.goto(details.replace("/stack/", "/") + "change_template")
        send_template(page, TEMPLATE)
        page.fill("#id___param_word", "other")
        page.fill("#id_password", "lab")
        page.get_by_role("button", name="Update").click()
        wait_for("Update Complete")
        assert lab.get("servers", made["id"])["metadata"] == {"word": "other"}

        for action, status in (("suspend", "SUSPENDED"), ("delete", None)):
            page.locator("input[name=object_ids]").evaluate("each => { each.checked = true }")
            button = page.locator(f"table#stacks caption button[value='stacks__{action}']")
            with page.expect_navigation():
                button.evaluate("each => { each.disabled = false; each.form.requestSubmit(each) }")
            wait_for("Suspend Complete" if status else "No items to display")
            assert (lab.get("servers", made["id"]) or {}).get("status") == status
        assert lab.holds() == {}
