"""Commands in the background behave like processes."""

import signal

import pytest
from support.parts import volume


def _start(world, name):
    arguments = world.apply_arguments(
        {"disk": volume(metadata={"lab_slow_create": "3"})}, name=name
    )
    return world.start(world.words("apply", arguments))


@pytest.mark.thorough
def test_commands_overlap_and_each_has_its_own_output(world):
    first, second = _start(world, "first"), _start(world, "second")
    world.until(lambda: len(world.all("volumes")) == 2)
    assert first.is_running and second.is_running
    assert "second" not in first.wait().expect(0).text
    assert "second" in second.wait().expect(0).text


def test_a_signal_reaches_one_command_and_a_kill_stops_its_writes(sim):
    first, second, third = (_start(sim, name) for name in ("first", "second", "third"))
    sim.until(lambda: len(sim.all("volumes")) == 3)
    first.send_signal(signal.SIGINT)
    second.kill()
    assert [each.wait().code for each in (first, second, third)] == [130, -9, 0]
    assert sim.show("second")["status"] == "CREATE_IN_PROGRESS"
