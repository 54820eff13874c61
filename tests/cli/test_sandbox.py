"""The sandbox, and the tutorial that is played in it."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.parts import network

from stoker.cli import main
from stoker.cli.simulated import SimulatedRuntime
from stoker.demo.sandbox import ManualChanges

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text()


@pytest.fixture
def run(sim, monkeypatch):
    """Runs a command line as in a sandbox, but in this process and in virtual time."""
    monkeypatch.chdir(sim.folder)
    monkeypatch.setattr("stoker.cli.commands.sandbox._send", ManualChanges(sim.cloud).perform)
    monkeypatch.setattr("stoker.cli.session.has_terminal", lambda: True)

    def run(line):
        sim.sleep(3)  # The time that it takes to type.
        words, runtime = shlex.split(line)[1:], SimulatedRuntime(sim.simulation)
        return CliRunner().invoke(main, words, input="y\n", obj=runtime, catch_exceptions=False)

    return run


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", TUTORIAL, re.MULTILINE | re.DOTALL)


def comparable(text):
    """Without progress, spacing, ids and times."""
    text = re.sub(r"^ +\d+\.\ds .*\n", "", text, flags=re.MULTILINE)
    text = re.sub(r"\b[0-9a-f]{8}-(…|[0-9a-f-]{27})", "ID", text)
    text = re.sub(r"after \d+\.\ds", "after TIME", text)
    return "".join(" ".join(line.split()) + "\n" for line in text.splitlines())


def test_the_tutorial_prints_what_it_says(sim, run):
    (template,) = blocks("yaml")
    Path("web.yaml").write_text(template)
    _, *steps = re.split(r"^\$ ", "".join(blocks("console")), flags=re.MULTILINE)
    assert len(steps) > 10
    for step in steps:
        line, _, shown = step.partition("\n")
        pattern = "(.*\n)*".join(map(re.escape, comparable(shown).split("...\n")))
        printed = comparable(run(line).output)
        assert re.fullmatch(pattern, printed), f"$ {line}\n{printed}"
    assert sim.census() == {}


def test_a_change_by_hand_that_cannot_be_made_says_why(sim, run):
    twins = [sim.make("volumes", name="twin", size=1) for _ in range(2)]
    sim.make("snapshots", volume_id=twins[0])
    for line, cause in {
        "delete volume twin": "more than one volume",
        "delete volume twins": "did you mean 'twin'",
        "delete disk twin": "must be one of server, volume",
        f"delete volume {twins[0]}": "Cinder refused with 400",
    }.items():
        result = run(f"stoker sandbox {line}")
        assert (result.exit_code, cause in result.stderr) == (2, True), result.output
    assert sim.census() == {"volumes": 2, "snapshots": 1}


def test_outside_a_sandbox_nothing_can_be_broken(monkeypatch):
    monkeypatch.delenv("STOKER_SANDBOX", raising=False)
    result = CliRunner().invoke(main, ["sandbox", "delete", "server", "web"])
    assert result.exit_code == 2
    assert "only inside" in result.stderr


def test_a_real_sandbox_ignores_the_settings_of_its_user_and_leaves_nothing(sim, monkeypatch):
    (scratch := sim.folder / "tmp").mkdir()
    own = {"OS_CLOUD": "production", "OS_REGION_NAME": "Mars", "STOKER_STATE": sim.state}
    for name, value in (own | {"TMPDIR": scratch}).items():
        monkeypatch.setenv(name, str(value))
    stoker = [sys.executable, "-m", "stoker"]
    apply = [*stoker, "stack", "apply", "web", "--json", "-t", str(sim.template(network()))]
    script = f"{shlex.join(apply)} && {shlex.join(stoker)} sandbox list >&2; exit 7"

    ran = subprocess.run(
        [*stoker, "sandbox", "shell", "sh", "-c", script], capture_output=True, text=True
    )

    assert ran.returncode == 7, ran.stderr
    assert json.loads(ran.stdout)["status"] == "CREATE_COMPLETE"
    assert re.findall(r"^(network|subnet) ", ran.stderr, re.MULTILINE) == ["network", "subnet"]
    assert not sim.state.exists()
    assert list(scratch.iterdir()) == []
