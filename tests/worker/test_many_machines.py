"""Workers that share a state finish every stack, whatever happens to some of them."""

import signal
import time
from collections import Counter

import pytest


@pytest.mark.postgres
def test_fifty_stacks_outlive_a_kill_a_freeze_and_a_crash_of_the_database(machines, postgres):
    """With `-s` it prints how long the takeovers took. A busy machine may stretch those."""
    killed, frozen, spared = machines.start_workers(3, "--share", "50")
    machines.hold_back_volumes()
    machines.wish_for(50)
    machines.until(lambda: len(machines.holders()) == 50)
    holders, before = machines.holders(), machines.epochs()
    killed.kill()
    machines.signal_all(frozen, signal.SIGSTOP)
    struck_at = time.monotonic()
    shares = Counter(holders.values())
    assert set(shares) == {killed.pid, frozen.pid, spared.pid}
    print(f"\nthe workers had {sorted(shares.values())} stacks")

    took = {}

    def all_are_taken_over():
        epochs, now = machines.epochs(), machines.holders()
        for fate, victim in {"killed": killed, "frozen": frozen}.items():
            left = [each for each, pid in holders.items() if pid == victim.pid]
            if all(epochs[each] > before[each] and now.get(each) == spared.pid for each in left):
                took.setdefault(fate, round(time.monotonic() - struck_at, 1))
        return len(took) == 2

    machines.until(all_are_taken_over)
    print(f"seconds until the last was taken over: {took}")

    machines.signal_all(frozen, signal.SIGCONT)
    machines.cloud.faults.rules.clear()
    machines.until(lambda: machines.accepted("/volumes") >= 5)
    postgres.stop()
    machines.until(lambda: "cannot use the state" in machines.logs())
    time.sleep(2)
    postgres.start()
    machines.await_all("CREATE")
    machines.assert_built_once(50)
    machines.assert_all_can_go([frozen, spared])
