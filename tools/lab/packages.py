"""Installs the Debian and Python packages that the lab runs."""

import hashlib
import os
import shutil
import sys
from collections.abc import Collection
from pathlib import Path

from layout import EXTRAS, HOME, RABBIT_SERVER, SENLIN_VENV, SOURCE, VENV
from processes import once, run, say


def version_of(*patterns: str) -> str:
    files = sorted(path for pattern in patterns for path in SOURCE.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


def install_programs() -> None:
    if not (shutil.which("mariadbd") and shutil.which("memcached") and RABBIT_SERVER.exists()):
        apt = dict(os.environ, DEBIAN_FRONTEND="noninteractive")
        run("apt-get", "update", env=apt)
        run(
            "apt-get",
            "install",
            "-y",
            "--no-install-recommends",
            "mariadb-server",
            "rabbitmq-server",
            "memcached",
            "openssl",
            env=apt,
        )


def install_into(venv: Path, requirements: str, *more: object) -> None:
    """Adds to the environment without emptying it, because services may be running from it."""
    say(f"installing {requirements}")
    uv, outside = HOME / "uv/bin/uv", dict(os.environ)
    if not uv.exists():
        run(sys.executable, "-m", "venv", HOME / "uv", env=outside)
        run(HOME / "uv/bin/pip", "install", "uv", env=outside)
    python = venv / "bin/python"
    if not python.exists():
        run(uv, "venv", "--clear", "--python", sys.executable, venv, env=outside)
    options = ["--python", python, "--compile-bytecode", "-r", SOURCE / requirements]
    run(uv, "pip", "install", *options, *more, env=outside)


def install_core() -> None:
    install_into(VENV, "requirements.txt", "--reinstall-package", "labdrivers", SOURCE / "drivers")
    # Nova loads hypervisor drivers only from inside its own package.
    nova_virt = next(VENV.glob("lib/python*/site-packages/nova/virt"))
    (nova_virt / "lab.py").write_text("from labdrivers.hypervisor import Hypervisor\n")


def install(added: Collection[str]) -> None:
    """Installs what the default lab and the added services need, if it has changed."""
    install_programs()
    core = version_of("requirements.txt", "drivers/pyproject.toml", "drivers/labdrivers/*.py")
    once(VENV / "core.installed", install_core, core)
    if set(added) & set(EXTRAS):
        once(
            VENV / "extras.installed",
            lambda: install_into(
                VENV, "requirements-extras.txt", "-c", SOURCE / "requirements.txt"
            ),
            version_of("requirements-extras.txt"),
        )
    if "senlin" in added:
        once(
            SENLIN_VENV / "senlin.installed",
            lambda: install_into(SENLIN_VENV, "requirements-senlin.txt"),
            version_of("requirements-senlin.txt"),
        )
