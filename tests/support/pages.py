"""What the tests of the console do in a browser. SCREENSHOTS names a folder for pictures."""

import os
import re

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


def create_update_protect_and_delete_a_stack(page):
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
