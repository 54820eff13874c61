"""Public templates, each with real Heat's verdict. They are others', so they live outside."""

import json
import os
import re
import shutil
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from click.testing import CliRunner

from stoker.cli import main
from stoker.drivers.registry import TYPES
from stoker.stacks.container_types import GROUPS

pytestmark = pytest.mark.corpus
CORPUS = Path(os.environ.get("CORPUS", "no corpus"))
LINES = (CORPUS / "cases.jsonl").read_text().splitlines() if "CORPUS" in os.environ else []
CASES = {f"{n}:{case['template']}": case for n, case in enumerate(map(json.loads, LINES), 1)}


def rehearse(case, folder, *more):
    repository = case["template"].partition("/")[0]
    shutil.copytree(CORPUS / repository, folder / repository)
    for stub in case["stubs"]:
        (folder / stub).parent.mkdir(parents=True, exist_ok=True)
        (folder / stub).write_text("# A placeholder.\n")
    words = ["stack", "rehearse", "--json", "-t", str(folder / case["template"]), *more]
    for environment in case["environments"]:
        words += ["-e", str(folder / environment)]
    for name, value in case["parameters"].items():
        words += ["--parameter", f"{name}={value if isinstance(value, str) else json.dumps(value)}"]
    return CliRunner().invoke(main, words, catch_exceptions=False)


@pytest.mark.parametrize("name", CASES)
def test_a_public_template(name, tmp_path):
    case = CASES[name]
    ran = rehearse(case, tmp_path)
    assert "unexpected" not in ran.output
    assert "Left behind" not in ran.output
    if unsupported := set(case["types"]) - TYPES.keys() - GROUPS.keys():
        assert ran.exit_code == 2 and any(each in ran.stderr for each in unsupported), ran.output
    elif case["heat"] == "accepted":
        assert ran.exit_code == 0, ran.stderr
        made = [(each["path"], each["type"]) for each in json.loads(ran.stdout)["resources"]]
        expected = Counter(map(tuple, case["resources"]))
        if any(each.endswith("DeploymentGroup") for each in case["types"]):
            # A preview lists no deployment for servers that are not there yet.
            made = [
                row
                for row in made
                if row in expected or not re.fullmatch(r".*/\d+ .*Deployment", " ".join(row))
            ]
        # Heat's preview shows a stack of its own as one row, and a group's server by an alias.
        for path in (path for path, sort in expected if sort == "OS::Heat::Stack"):
            inner = [row for row in made if row[0].startswith(f"{path}/")]
            made = [row for row in made if row not in inner] + [(path, "OS::Heat::Stack")] * bool(
                inner
            )
        for path, alias in [row for row in expected if row[1] == "OS::Heat::ScaledResource"]:
            expected[path, "AWS::EC2::Instance"] = expected.pop((path, alias))
        assert len(made) == expected.total()
        for (pattern, sort), count in expected.items():
            assert sum(fnmatchcase(path, pattern) and sort == t for path, t in made) >= count, (
                pattern,
                sort,
                made,
            )
