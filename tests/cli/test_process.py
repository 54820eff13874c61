"""The real program in real time: `clouds.yaml`, Keystone, signals and a terminal."""

import os
import pty
import re
import signal
import socket
from contextlib import suppress

import pytest
from support.parts import network, volume
from support.processes import Ran
from support.served import finish

from stoker.sim.faults import Rule


@pytest.fixture
def dead_url():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.exhaustive
def test_a_cloud_that_cannot_be_used_changes_nothing(served, dead_url):
    for message, settings in {
        "Keystone refused the credentials": {"auth": {"password": "wrong"}},
        "cannot reach Keystone": {"auth": {"auth_url": f"{dead_url}/v3"}},
        "missing.pem": {"cacert": str(served.folder / "missing.pem")},
        "give no Keystone token": {"auth": {"password": None}},
        "no service in region 'Mars'": {"region_name": "Mars"},
        "cannot reach Neutron": {"network_endpoint_override": dead_url},
    }.items():
        served.configure(**settings)
        ran = served.apply(network(), code=2)
        assert message in ran.err
        assert len(ran.text.splitlines()) == 1
    arguments = served.apply_arguments(network())
    assert "'typo'" in served.stack("apply", *arguments, cloud="typo").expect(2).err
    assert (
        "no cloud is chosen" in served.run(["stack", "apply", *map(str, arguments)]).expect(2).err
    )
    assert (served.census(), served.stack("list", "--json").json()) == ({}, [])


def test_the_variables_of_an_openrc_file_and_a_hiccup_of_keystone(served):
    served.environment |= {f"OS_{name.upper()}": value for name, value in served.auth.items()}
    served.cloud.faults.rules.append(Rule("reject", service="keystone", times=2))
    served.run(["stack", "apply", *map(str, served.apply_arguments(network()))]).expect(0)
    assert served.census() == {"networks": 1, "subnets": 1}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.exhaustive
def test_an_interrupted_apply_is_resumed_by_the_same_command(served, stop):
    process = served.start_stalled_apply()
    process.send_signal(stop)
    assert "the same command again" in finish(process).expect(130).out
    assert "Nothing is working on it" in served.stack("show", "web").out

    served.cloud.faults.rules.clear()
    assert served.apply(network(), "--json").json()["status"] == "CREATE_COMPLETE"
    assert served.census() == {"networks": 1, "subnets": 1}


def test_ctrl_c_while_planning_changes_nothing(served):
    served.cloud.faults.rules.append(rule := Rule("delay", service="neutron", seconds=60))
    process = served.start(served.words("apply", served.apply_arguments(network())))
    served.until(lambda: rule.fired)
    process.send_signal(signal.SIGINT)
    finish(process).expect(130)
    assert served.stack("list", "--json").json() == []


@pytest.mark.exhaustive
def test_a_delete_takes_over_from_an_apply_that_is_running(served):
    process = served.start_stalled_apply()
    served.delete()
    assert "a later command has taken over" in finish(process).expect(1).out
    assert served.census() == {}


def on_a_terminal(served, words, typed=""):
    ours, theirs = pty.openpty()
    served.environment |= {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
    process = served.start(words, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    os.write(ours, typed.encode())
    screen = b""
    with suppress(OSError):  # The end of a terminal's output.
        while chunk := os.read(ours, 65536):
            screen += chunk
    os.close(ours)
    return Ran(process.wait(), re.sub(r"\x1b\[[0-9;?]*\w", "", screen.decode()), "")


@pytest.mark.exhaustive
def test_on_a_terminal_there_is_a_live_tree_and_a_question(served):
    stack = {"first": volume(), "second": volume(depends_on="first")}
    screen = (
        on_a_terminal(served, served.words("apply", served.apply_arguments(stack))).expect(0).out
    )
    assert re.search(r"├─. first +creating +\d\.\ds", screen)
    assert re.search(r"└─○ second +waiting +waiting for first", screen)
    assert "2 of 2 done" in screen

    delete = served.words("delete", ["web"])
    assert "nothing was changed" in on_a_terminal(served, delete, "n\n").expect(1).out
    assert served.census() == {"volumes": 2}
    on_a_terminal(served, delete, "y\n").expect(0)
    assert served.census() == {}
