"""Installs Stoker as a user would, from a wheel and from a git URL, and uses it.

The wheel is built from the working tree, and the git URL gives the last commit. Each goes into a
new virtual environment outside the checkout. The cloud is the simulated one, on a loopback port.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from stoker import __version__
from stoker.sim.cloud import SimulatedCloud
from stoker.sim.keystone import PASSWORD

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "src/stoker/"
PATIENCE = 240
# The installed command must not see the developer's source, cloud, state or key.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PYTHON", "OS_", "STOKER_", "XDG_"))
}
TEMPLATE = """
heat_template_version: 2018-08-31
resources:
  network: {type: OS::Neutron::Net}
  secret: {type: OS::Heat::RandomString}
outputs:
  answer: {value: {yaql: {expression: $.data.sum(), data: [40, 2]}}}
"""


class Broken(Exception):
    pass


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Broken(f"{what}: {found!r}, where {wanted!r} was expected")


def run(*words: str | Path, folder: Path, **variables: str) -> str:
    done = subprocess.run(
        words,
        cwd=folder,
        env=ENVIRONMENT | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    if done.returncode:
        command = " ".join(map(str, words))
        raise Broken(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def git_files(*words: str) -> list[str]:
    return run("git", words[0], "-z", *words[1:], folder=ROOT).split("\0")[:-1]


def build_wheel(files: list[str], folder: Path) -> Path:
    """Build from a copy, since an earlier build's files could hide one that is not packaged."""
    for name in files:
        (copy := folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy)
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ".", folder=folder)
    (wheel,) = folder.glob("*.whl")
    return wheel


def install(prefix: Path, *words: str | Path) -> None:
    pip = sys.executable, "-m", "pip", "--python", prefix / "bin" / "python"
    run(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", *words, folder=prefix)


def site_packages(prefix: Path) -> Path:
    (folder,) = prefix.glob("lib/*/site-packages")
    return folder


def check_files(prefix: Path, files: list[str]) -> None:
    package = site_packages(prefix) / "stoker"
    own = (name.removeprefix(PACKAGE) for name in files if name.startswith(PACKAGE))
    expect("not installed", [name for name in own if not (package / name).exists()], [])


async def _use(prefix: Path, home: Path) -> None:
    async def stoker(*words: str) -> str:
        command = prefix / "bin" / "stoker"
        return await asyncio.to_thread(run, command, *words, folder=home, HOME=str(home))

    async def demo() -> None:
        ending = (await stoker("demo")).splitlines()[-1]
        expect("the demo's end", ending, "Checked: The project is empty.")

    async def stack() -> None:
        (home / "web.yaml").write_text(TEMPLATE)
        await stoker("stack", "apply", "web", "-t", "web.yaml", "--os-cloud", "demo")
        expect("the cloud holds", list(cloud.inventory(user)), ["networks"])
        shown = json.loads(await stoker("stack", "show", "web", "--json"))
        expect("shown", (shown["status"], shown["outputs"]), ("CREATE_COMPLETE", {"answer": 42}))
        await stoker("stack", "delete", "web", "--yes", "--os-cloud", "demo")
        expect("the cloud holds", cloud.inventory(user), {})

    expect("the version", await stoker("--version"), f"stoker, version {__version__}\n")
    cloud = SimulatedCloud(asyncio.get_running_loop(), time.time)
    user = cloud.keystone.add_user("demo")
    auth = {
        "auth_url": f"{await cloud.serve()}/keystone/v3",
        "password": PASSWORD,
        **dict.fromkeys(("username", "project_name"), user.name),
        **dict.fromkeys(("user_domain_name", "project_domain_name"), "Default"),
    }
    (home / "clouds.yaml").write_text(json.dumps({"clouds": {"demo": {"auth": auth}}}))
    try:
        await asyncio.gather(demo(), stack())  # The demo mostly waits, so that it can be watched.
    finally:
        await cloud.close()


def use(prefix: Path) -> None:
    (home := prefix.with_name(f"{prefix.name}-user")).mkdir()
    asyncio.run(_use(prefix, home))


def check(folder: Path) -> None:
    from_wheel, from_git, url = folder / "wheel", folder / "git", f"git+{ROOT.as_uri()}"
    for prefix in (from_wheel, from_git):
        venv.create(prefix, symlinks=True)
    listed = git_files("ls-files", "--cached", "--others", "--exclude-standard")
    files = [name for name in listed if (ROOT / name).is_file()]

    with ThreadPoolExecutor() as pool:
        cloning = pool.submit(install, from_git, "--no-deps", url)
        install(from_wheel, wheel := build_wheel(files, folder / "source"))
        cloning.result()
        check_files(from_wheel, files)
        check_files(from_git, git_files("ls-tree", "-r", "--name-only", "HEAD"))
        # It borrows the dependencies, to be quick. Its own Stoker comes first on the path.
        (site_packages(from_git) / "borrowed.pth").write_text(str(site_packages(from_wheel)))
        list(pool.map(use, (from_wheel, from_git)))
    for source in (wheel.name, url):
        print(f"From {source}, it runs the demo, and applies, shows and deletes a stack.")


if __name__ == "__main__":
    with TemporaryDirectory(prefix="stoker-release-") as scratch:
        try:
            check(Path(scratch))
        except (Broken, subprocess.TimeoutExpired) as error:
            sys.exit(f"Error: {error}")
