"""`stoker demo console` in a process of its own, and a real browser."""

import shutil
import subprocess
import sys

import pytest
from support.services import free_port


@pytest.fixture(scope="module")
def address():
    words = [
        sys.executable,
        "-m",
        "stoker",
        "demo",
        "console",
        "--bind",
        f"127.0.0.1:{free_port()}",
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, address):
    context, complaints = browser.new_context(timezone_id="Asia/Tokyo"), []
    page = context.new_page()
    page.on("pageerror", complaints.append)
    page.on(
        "console", lambda said: "Content Security" in said.text and complaints.append(said.text)
    )
    page.goto(address)
    yield page
    context.close()
    assert complaints == []
