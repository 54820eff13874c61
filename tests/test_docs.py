"""The manual's commands, templates and links work, and its reference is up to date."""

import re
import runpy
from contextlib import suppress
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from support.commands import calls_in, parse, walk

from stoker.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
# For the placeholders that do not parse as they are.
SAMPLES = {
    **dict.fromkeys(("N", "SEED", "MIN"), "1"),
    **dict.fromkeys(("T", "TIME"), "2h"),
    "MAX": "2",
    "A": "REBOOT",
    "URL": "https://stoker.example.org",
    "OWNER_ID": "0123456789ab",
    "SELECTORS": "",
}


def prose(page):
    return BLOCK.sub("", page.read_text())


def spelt_out(synopsis):
    """Yield the command line with every optional part, once for each of its alternatives."""
    if choice := re.search(r"[(\[]([^()\[\]]* \| [^()\[\]]*)[)\]]|(\w+(?:\|\w+)+)", synopsis):
        for each in (choice[1] or choice[2]).split("|"):
            yield from spelt_out(synopsis[: choice.start()] + each + synopsis[choice.end() :])
    else:
        bare = re.sub(r"[\[\]]|\.\.\.", "", synopsis)
        yield re.sub(r"\b[A-Z_]+\b", lambda word: SAMPLES.get(word[0], word[0]), bare)


def mentions(page):
    """In a table, `stoker host list`, `show HOST` is short for two commands of one group."""
    text = prose(page).replace(r"\|", "|")
    for run in re.findall(r"`[^`]+`(?:, `[^`]+`)*", text):
        group = ""
        for span in re.findall(r"`([^`]+)`", run.replace("\n", " ")):
            if span.startswith("stoker "):
                group = " ".join(span.split()[:2])
                yield span
            elif group and f"| {run} |" in text:
                yield f"{group} {span}"


def calls(page):
    """Yield each command's words, and whether it is in a block and so has to be complete."""
    for _, script in BLOCK.findall(page.read_text()):
        for words in calls_in(script):
            yield words, True
    for synopsis in mentions(page):
        for line in spelt_out(synopsis):
            for words in calls_in(line):
                yield words, False


@each_page
def test_each_command_parses(page):
    wrong = []
    for words, is_whole in calls(page):
        try:
            parse(words)
        except click.UsageError as error:
            lacks = isinstance(error, click.MissingParameter) or "requires an arg" in error.message
            if is_whole or not lacks:
                wrong.append(f"stoker {' '.join(words)}: {error.format_message()}")
    assert wrong == []


def test_each_command_is_in_the_manual():
    told = set()
    for words, _ in (call for page in PAGES for call in calls(page)):
        with suppress(click.UsageError):
            told.add(parse(words))
    assert {path for path, command in walk() if not isinstance(command, click.Group)} <= told


@each_page
def test_each_whole_template_is_valid(page, tmp_path):
    for language, text in BLOCK.findall(page.read_text()):
        # One that needs other files is only part of an example.
        if language == "yaml" and text.startswith("heat_template_version") and ".yaml" not in text:
            (template := tmp_path / "template.yaml").write_text(text)
            result = CliRunner().invoke(main, ["stack", "validate", "-t", str(template)])
            assert (result.exit_code, result.stderr) == (0, "")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@each_page
def test_each_link_leads_somewhere(page):
    def is_there(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    assert [link for link in links if "://" not in link and not is_there(link)] == []


def test_the_reference_is_what_the_code_gives():
    tool = runpy.run_path(ROOT / "tools" / "reference.py")
    stored = {page: page.read_text() for page in PAGES if tool["NOTICE"] in page.read_text()}
    fresh = tool["pages"]()
    stale = [page.name for page in stored | fresh if stored.get(page) != fresh.get(page)]
    assert stale == [], "run `make docs`"


def test_the_reference_tells_a_change_in_place_from_a_replacement():
    text = (ROOT / "docs" / "reference" / "designate.md").read_text()
    effects = dict(re.findall(r"^\| `(\w+)` \|.* \| ([\w ]+) \|$", text, re.MULTILINE))
    assert (effects["records"], effects["zone"]) == ("In place", "Replaces")
