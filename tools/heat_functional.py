"""Runs Heat's own functional tests, from the lab's copy of Heat, against `stoker serve`."""

import json
import os
import re
import subprocess
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

PACKAGE = "heat_integrationtests"
_BY_REASON = {
    "it needs Heat's message bus, and reads a setting that oslo.messaging no longer has": [
        f"NotificationTest.test_{each}_notifications" for each in ("asg", "basic")
    ],
    "it runs heat-manage": ["PurgeTest.test_purge"],
    "it wants Heat's very words": [
        "ImmutableParametersTest.test_immutable_param_field_error",
        "ResourceGroupTest.test_resource_group_zero_novalidate",
        "TemplateResourceErrorMessageTest.test_fail",
        *(f"ValidateFacadeTest.test_missing_{each}" for each in ("output", "param")),
    ],
}
MISSES = {name: reason for reason, names in _BY_REASON.items() for name in names}


def run(admin: Any, undo: ExitStack, url: str, accounts: list[Any], folder: Path) -> dict[str, str]:
    """By class and method: nothing for a pass, or else the last words of the failure."""
    (source,) = Path(os.environ["LAB_BIN"]).parent.glob(f"lib/*/site-packages/{PACKAGE}")
    (root := folder / "heat").mkdir()
    (root / PACKAGE).symlink_to(source)  # The rest of the lab's packages must stay out of reach.
    (root / "taken").mkdir()

    def run_share(index: int) -> dict[str, str]:
        (home := root / str(index)).mkdir()
        settings = accounts[index] | {
            "auth_url": admin.auth["auth_url"],
            "admin_username": "admin",
            "admin_password": "lab",
            "admin_project_name": "admin",
            "region": admin.config.get_region_name() or "RegionOne",
            **dict.fromkeys(("user_domain_name", "project_domain_name"), "Default"),
            **dict.fromkeys(("image_ref", "minimal_image_ref"), "cirros"),
            "minimal_instance_type": "m1.tiny",
            "instance_type": "m1.small",
            "fixed_network_name": "private",
            "build_interval": 1,
            "build_timeout": 75,
        }
        lines = "".join(f"{name} = {value}\n" for name, value in settings.items())
        (home / "tempest.conf").write_text(
            f"[DEFAULT]\nlog_file = {home}/log\n[heat_plugin]\n{lines}"
        )
        project = admin.identity.find_project(accounts[index]["project_name"])
        own = {"TEMPEST_CONFIG_DIR": str(home), "HEAT_URL": f"{url}/orchestration/v1/{project.id}"}
        subprocess.run([sys.executable, __file__, str(home)], env=os.environ | own, check=True)
        return dict(json.loads((home / "outcomes.json").read_text()))

    with ThreadPoolExecutor(len(accounts)) as pool:
        return {k: v for own in pool.map(run_share, range(len(accounts))) for k, v in own.items()}


def run_free_tests(home: Path) -> None:
    """Each process takes the tests that no other has taken yet."""
    import testscenarios

    sys.path.insert(0, str(root := home.parent))
    modules = sorted(each.stem for each in (root / PACKAGE / "functional").glob("test_*.py"))
    suite = unittest.TestLoader().loadTestsFromNames([f"{PACKAGE}.functional.{m}" for m in modules])
    found = {}
    for case in testscenarios.generate_scenarios(suite):
        name = case.id().split(".", 3)[3]
        if not re.search(os.environ.get("ONLY", ""), name):
            continue
        try:
            (root / "taken" / name).touch(exist_ok=False)
        except FileExistsError:
            continue
        case.run(result := unittest.TestResult())
        said = [text for _, text in result.errors + result.failures]
        said += [f"skipped: {why}" for _, why in result.skipped]
        found[name] = "".join(said).strip()[-600:]
    (home / "outcomes.json").write_text(json.dumps(found))


if __name__ == "__main__":
    run_free_tests(Path(sys.argv[1]))
