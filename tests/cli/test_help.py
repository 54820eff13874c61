"""Help, the version and shell completion."""

import os
import pty
import select
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.commands import calls_in, parse, walk
from support.parts import volume

from stoker import __version__
from stoker.cli import main

COMMANDS = dict(walk())


def printed(*words):
    result = CliRunner().invoke(main, words, prog_name="stoker", catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_version():
    assert printed("--version") == f"stoker, version {__version__}\n"


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_each_help_has_an_example_of_its_own_command(path):
    example = printed(*path, "-h").partition("Example:\n")[2].partition("\n\n")[0]
    assert {parse(words)[: len(path)] for words in calls_in(example)} == {path}


def test_the_first_help_lists_every_command():
    listed = printed("--help").partition("Commands:\n")[2].splitlines()
    assert [line.split()[0] for line in listed] == [path[0] for path in COMMANDS if len(path) == 1]


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_the_first_help_loads_next_to_nothing_but_click(option):
    def loaded(code):
        script = f"import sys\ntry: {code}\nfinally: print(*sys.modules, file=sys.stderr)"
        ran = subprocess.run([sys.executable, "-c", script, option], capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return set(ran.stderr.split())

    bare = loaded("import click, gc; click.version_option('1')(click.Group()).main()")
    assert loaded("from stoker.cli import main; main()") - bare == {"stoker", "stoker.cli"}


def offered(line):
    """What the shell is told at the end of the line."""
    words = shlex.split(f"stoker {line}")
    asked = {
        "_STOKER_COMPLETE": "bash_complete",
        "COMP_WORDS": shlex.join(words),
        "COMP_CWORD": str(len(words) - (not line.endswith(" "))),
    }
    result = CliRunner().invoke(main, prog_name="stoker", env=asked, catch_exceptions=False)
    assert (result.exit_code, result.stderr) == (0, "")
    return [each.removeprefix("plain,") for each in result.stdout.split()]


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_each_command_completes_with_its_options_files_and_choices(path):
    *above, name = ("", *path)
    assert not path or name in offered(" ".join([*above, name[:2]]))
    line = " ".join(path)
    options = [p for p in COMMANDS[path].params if p.param_type_name == "option" and not p.hidden]
    assert {word for p in options for word in p.opts} <= set(offered(f"{line} -"))
    for option in options:
        if "FILE" in (option.metavar or ""):
            assert offered(f"{line} {option.opts[0]} we") == ["file,we"]
        elif choices := getattr(option.type, "choices", None):
            found = offered(f"{line} {option.opts[0]} ")
            assert [each.lower() for each in found] == [each.lower() for each in choices]


def test_names_come_from_the_state(sim, monkeypatch):
    def as_admin(*words):
        sim.run([*words, "--state", str(sim.state), "--os-cloud", "admin"]).expect(0)

    for name in ("web", "wiki", "gone"):
        sim.apply(sim.template({"v": volume()}, outputs={f"{name}_ip": {"value": 1}}), name=name)
    sim.delete(name="gone")
    (profile := sim.folder / "node.yaml").write_text(
        "{type: os.nova.server, version: 1.0, properties: {flavor: m1.tiny, image: cirros}}"
    )
    as_admin("cluster", "apply", "workers", "--profile", str(profile), "--size", "0")
    as_admin("host", "add", "host1", "host2")
    for name in ("training", "$(date)"):
        as_admin("lease", "create", name, "--hosts", "1", "--for", "1h")

    assert offered("stack show ") == []
    assert offered(f"stack show --state {sim.state} ") == ["web", "wiki"]
    monkeypatch.setenv("STOKER_STATE", str(sim.state))
    assert offered("stack delete --yes wi") == ["wiki"]
    assert offered("stack output web ") == ["web_ip"]
    assert offered("cluster scale ") == offered("cluster node add w") == ["workers"]
    assert offered("host remove host1 host2") == ["host2"]
    assert offered("lease extend ") == ["training"]


def test_a_state_that_is_missing_or_damaged_offers_nothing_and_stays_so(tmp_path):
    (damaged := tmp_path / "damaged.db").write_text("not a database")
    for state in (damaged, tmp_path / "missing.db", tmp_path, "~no-such-user/state.db"):
        assert offered(f"stack show --state {state} ") == []
    assert [(f, f.read_text()) for f in tmp_path.iterdir()] == [(damaged, "not a database")]


def test_completion_neither_migrates_a_state_nor_fills_an_empty_file(tmp_path):
    released = Path(__file__).parents[1] / "released" / "0003" / "state.db"
    before = {tmp_path / "old.db": released.read_bytes(), tmp_path / "empty.db": b""}
    for state, content in before.items():
        state.write_bytes(content)
        assert offered(f"stack show --state {state} ") == []
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_tab_in_a_real_bash(sim):
    sim.apply({"volume": volume()})
    (folder := sim.folder / "bin").mkdir()
    (folder / "stoker").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m stoker "$@"\n')
    (folder / "stoker").chmod(0o755)
    own = {
        "PATH": f"{folder}:{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "HOME": str(sim.folder),
        "INPUTRC": os.devnull,
        "TERM": "dumb",
    }
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        ["bash", "--norc", "-i"],
        cwd=sim.folder,
        env=own | {"XDG_STATE_HOME": str(sim.folder / "xdg")},
        start_new_session=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    ) as bash:
        (default := sim.folder / "xdg" / "stoker").mkdir(parents=True)
        (default / "state.db").symlink_to(sim.state)
        # Ctrl-A goes to the start of the line, so that it is echoed and not run.
        typed = 'eval "$(_STOKER_COMPLETE=bash_source stoker)"\n'
        typed += "stoker stac\tgr\tw\t-t temp\t--form\td\t\x01echo >line \nexit\n"
        os.write(ours, typed.encode())
        while bash.poll() is None:
            if select.select([ours], [], [], 0.1)[0]:
                os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    line = "stoker stack graph web -t template.yaml --format dot\n"
    assert (sim.folder / "line").read_text() == line
