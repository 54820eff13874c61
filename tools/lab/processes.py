"""Runs commands, and starts and stops the lab's processes."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from layout import DATA, EPMD, ETC, LOG, RUN, SERVICES, STATE, public_url

ENV = (
    {key: value for key, value in os.environ.items() if not key.startswith("OS_")}
    | {
        "LAB_STATE": str(STATE),
        "LAB_SESSIONS": str(DATA / "sessions"),
        "LAB_BARBICAN": public_url("barbican"),
        "TMPDIR": str(RUN),
        "PYTHONWARNINGS": "ignore",
        "no_proxy": "127.0.0.1",
        "ASGI_WORKERS": "1",
        "OS_CLIENT_CONFIG_FILE": str(ETC / "clouds.yaml"),
        "OS_NEUTRON_CONFIG_FILES": "neutron.conf",
        "ERL_EPMD_PORT": str(EPMD),
    }
    | {f"OS_{name.upper()}_CONFIG_DIR": str(ETC) for name in SERVICES}
    | {"OS_DESIGNATE_CONFIG_DIR": str(ETC / "designate")}  # It wants an api-paste.ini of its own.
)


def say(text: str) -> None:
    print(f"lab: {text}", file=sys.stderr, flush=True)


def run(*command: object, env: dict[str, str] = ENV) -> None:
    done = subprocess.run(
        [str(word) for word in command],
        env=env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode:
        sys.exit(f"lab: {' '.join(map(str, command))} failed:\n{done.stdout[-4000:]}")


def once(marker: Path, work: Callable[[], None], version: str = "") -> None:
    """Does the work unless the marker says that it has been done for this version."""
    if not marker.exists() or marker.read_text() != version:
        work()
        marker.write_text(version)


def names() -> list[str]:
    return sorted(path.stem for path in RUN.glob("*.pid"))


def pid_of(name: str) -> int | None:
    """The process that this lab started under that name, if it still runs."""
    try:
        pid = int((RUN / f"{name}.pid").read_text())
        command = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
        started = (RUN / f"{name}.started").read_text()
    except OSError:
        return None
    return pid if command[0] != "Z" and command[19] == started else None


def start(name: str, *command: object, **env: object) -> None:
    if pid_of(name):
        return
    with (LOG / f"{name}.log").open("a") as log:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=ENV | {key: str(value) for key, value in env.items()},
            cwd=STATE,
            start_new_session=True,
        )
    stat = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    (RUN / f"{name}.started").write_text(stat[19])
    (RUN / f"{name}.pid").write_text(str(process.pid))


def stop(name: str, how: signal.Signals = signal.SIGKILL) -> None:
    if pid := pid_of(name):
        os.killpg(pid, how)
        wait_until(f"{name} to stop", lambda: not pid_of(name))
    (RUN / f"{name}.pid").unlink(missing_ok=True)


def wait_until(what: str, ready: Callable[[], object], seconds: int = 300) -> None:
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            sys.exit(f"lab: gave up waiting for {what}; logs are in {LOG}")
        time.sleep(0.3)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
