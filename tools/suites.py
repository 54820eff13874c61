"""Runs the public API suites of Heat and Senlin against `stoker serve` on the lab.

`make test-suites` runs this with the Python that has them. It fails on any miss that is not listed.
"""

import json
import os
import re
import socket
import subprocess
import sys
import time
import unittest
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module, resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import urlopen

import heat_functional
import openstack

AT_ONCE = 10  # Senlin's tests sleep for 5 s before each look.
SENLIN = "senlin_tempest_plugin.tests.api"
REGION = "StokerSuites"  # Nobody else looks there, and tempest takes any.
# What the suite's specs name.
FLAVORS, IMAGES = ("1", "new_flavor"), ("cirros-0.4.0-x86_64-disk", "new_image")
WORDED = "it wants Senlin's very words"
REFUSED = {
    "TestProfileTypeList.test_profile_type_list": "it wants the Docker profile",
} | heat_functional.MISSES


def cases(suite: Any) -> Iterator[unittest.TestCase]:
    for each in suite:
        yield from cases(each) if isinstance(each, unittest.TestSuite) else [each]


def outcomes(suite: unittest.TestSuite) -> dict[str, str]:
    """By class and method: nothing for a pass, or else the last words of the failure."""
    found = {
        ".".join(case.id().partition("[")[0].split(".")[-2:]): case.id() for case in cases(suite)
    }
    suite.run(result := unittest.TestResult())
    said = {case.id(): text.strip() for case, text in result.errors + result.failures}
    said |= {
        k: WORDED
        for k, v in said.items()
        if "MismatchError" in v and "assertRaises" not in v and "message" in v
    }
    said |= {case.id(): f"skipped: {why}" for case, why in result.skipped}
    whole = next((text for key, text in said.items() if key not in found.values()), "")
    return {name: said.get(key, whole)[-600:] for name, key in found.items()}


@contextmanager
def service(stoker: str, folder: Path, swift: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    words = [
        "serve",
        "--os-cloud",
        "lab-admin",
        "--state",
        str(folder / "state.db"),
        "--bind",
        address,
        *("--allow-url", swift),  # Some tests keep their templates in the lab's Swift.
    ]
    with (
        (folder / "serve.log").open("w") as log,
        subprocess.Popen([stoker, *words], stderr=log) as process,
    ):
        try:
            while process.poll() is None and "serving" not in Path(log.name).read_text():
                time.sleep(0.5)
            urlopen(f"http://{address}/healthz").close()
            yield f"http://{address}"
        finally:
            process.terminate()


def new_project(admin: Any, undo: ExitStack, stoker: str, folder: Path) -> dict[str, str]:
    name = f"suite-{uuid.uuid4().hex[:8]}"
    project = admin.identity.create_project(name=name, domain_id="default")
    user = admin.identity.create_user(name=name, password="lab", domain_id="default")
    admin.identity.assign_project_role_to_user(project, user, admin.identity.find_role("member"))
    network = admin.network.create_network(name="private", project_id=project.id)
    admin.network.create_subnet(
        network_id=network.id, ip_version=4, cidr="10.0.0.0/24", project_id=project.id
    )
    undo.callback(admin.identity.delete_project, project)
    undo.callback(admin.identity.delete_user, user)
    purge = ["purge", "--yes", "--os-cloud", "lab-admin", "--project", project.id]
    undo.callback(
        subprocess.run, [stoker, *purge, "--state", folder / "purge.db"], capture_output=True
    )
    return {"username": name, "project_name": name, "password": "lab"}


def run_heat(url: str, account: dict[str, str]) -> dict[str, str]:
    from gabbi import driver, fixture

    class Fixtures:
        AuthenticationFixture = fixture.GabbiFixture  # The token is there already.

    user = openstack.connect(cloud="lab-demo").connect_as(**account)
    os.environ |= {"OS_TOKEN": str(user.auth_token), "PREFIX": "api"}
    folder = resources.files("heat_tempest_plugin") / "tests/api/gabbits"
    root = f"{url}/orchestration/v1/{user.current_project_id}"
    suite = driver.build_tests(
        str(folder), unittest.TestLoader(), url=root, host="", fixture_module=Fixtures
    )
    every = list(cases(suite))
    suite.run(result := unittest.TestResult())
    said = {id(case): text for case, text in result.errors + result.failures + result.skipped}
    return {f"{n} {case.id()}": said.get(id(case), "")[-600:] for n, case in enumerate(every)}


def run_senlin(
    admin: Any, undo: ExitStack, url: str, accounts: list[Any], folder: Path
) -> dict[str, str]:
    entry = admin.identity.create_service(name="stoker", type="stoker-clustering")
    undo.callback(admin.identity.delete_service, entry)
    if not admin.identity.find_region(REGION):
        admin.identity.post("/regions", json={"region": {"id": REGION}})
    place = {"interface": "public", "region_id": REGION, "url": f"{url}/clustering"}
    admin.identity.create_endpoint(service_id=entry.id, **place)
    for name in FLAVORS:
        undo.callback(admin.compute.delete_flavor, admin.create_flavor(name, 64, 1, 1))
    for name in IMAGES:
        form = {"disk_format": "raw", "container_format": "bare", "visibility": "public"}
        undo.callback(admin.image.delete_image, admin.image.create_image(name, data=b"0", **form))
    own = {"username": "admin", "project_name": "admin", "password": "lab", "roles": ["admin"]}

    def run_share(index: int) -> dict[str, str]:
        (home := folder / str(index)).mkdir()
        (home / "accounts.yaml").write_text(
            json.dumps([accounts[index] | {"roles": ["member"]}, own])
        )
        (home / "tempest.conf").write_text(
            f"[DEFAULT]\nlog_file = {home}/log\n[oslo_concurrency]\nlock_path = {home}\n"
            f"[auth]\nuse_dynamic_credentials = false\ntest_accounts_file = {home}/accounts.yaml\n"
            f"[identity]\nuri_v3 = {admin.auth['auth_url']}\n"
            "[clustering]\ncatalog_type = stoker-clustering\ndelete_with_dependency = true\n"
            "min_microversion = 1.0\n"
        )
        command = [sys.executable, __file__, "--share", str(index), str(home / "outcomes.json")]
        subprocess.run(command, env=os.environ | {"TEMPEST_CONFIG_DIR": str(home)}, check=True)
        return dict(json.loads((home / "outcomes.json").read_text()))

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return {k: v for found in pool.map(run_share, range(AT_ONCE)) for k, v in found.items()}


def run_share(index: int, file: str) -> None:
    """Tempest reads its settings once, so each share has a process."""
    start = Path(str(import_module(SENLIN).__file__)).parent
    by_class: dict[type, list[unittest.TestCase]] = {}
    for case in cases(
        unittest.TestLoader().discover(str(start), top_level_dir=str(start.parents[2]))
    ):
        by_class.setdefault(type(case), []).append(case)
    found: dict[str, str] = {}
    for own in list(by_class.values())[index::AT_ONCE]:
        if os.environ.get("ONLY", "") in type(own[0]).__name__:
            is_negative = re.search("(?i)negative|invalid", own[0].id().rpartition(".test_")[0])
            sort = "negative" if is_negative else "positive"
            found |= {f"{sort} {k}": v for k, v in outcomes(unittest.TestSuite(own)).items()}
    Path(file).write_text(json.dumps(found))


def report(title: str, found: dict[str, str], *, judged: bool = True) -> bool:
    misses = {name: text for name, text in sorted(found.items()) if text}
    print(f"{title}: {len(found) - len(misses)} of {len(found)} pass")
    if not judged:
        worded = sum(text == WORDED for text in misses.values())
        misses = {name: text for name, text in misses.items() if text != WORDED}
        print(f"  {worded} get the right status with other words")
    for name, text in misses.items():
        print(f"  {name}: {REFUSED.get(name) or (text if judged else text.splitlines()[-1][:200])}")
    return not judged or (bool(found) and misses.keys() <= REFUSED.keys())


def main(stoker: str) -> bool:
    admin = openstack.connect(cloud="lab-admin")
    with TemporaryDirectory() as name, ExitStack() as undo:
        folder = Path(name)
        accounts = [new_project(admin, undo, stoker, folder) for _ in range(AT_ONCE)]
        swift = str(admin.endpoint_for("object-store")).partition("AUTH_")[0]
        url = undo.enter_context(service(stoker, folder, swift))
        verdicts = [report("Heat's gabbi steps", run_heat(url, accounts[0]))]
        own = heat_functional.run(admin, undo, url, accounts, folder)
        verdicts.append(report("Heat's functional tests", own))
        found = (
            {} if os.environ.get("HEAT_ONLY") else run_senlin(admin, undo, url, accounts, folder)
        )
        for sort in ("positive", "negative") if found else ():
            own = {k.split()[1]: v for k, v in found.items() if k.startswith(sort)}
            verdicts.append(report(f"Senlin's {sort} tests", own, judged=sort == "positive"))
        bugs = [
            line for line in (folder / "serve.log").read_text().splitlines() if "Traceback" in line
        ]
        print(*bugs, sep="\n")
    return all(verdicts) and not bugs


if __name__ == "__main__":
    if sys.argv[1] == "--share":
        run_share(int(sys.argv[2]), sys.argv[3])
    else:
        sys.exit(not main(sys.argv[1]))
