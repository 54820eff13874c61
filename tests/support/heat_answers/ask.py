"""Asks the lab's Heat. Run by `make heat-answers`, it stores all the answers.

With `--new` it asks only what has no stored answer.
"""

import json
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

from support.heat_answers.cases import CASES, FOLDER
from support.lab_world import LabWorld

ANSWERS = FOLDER / "answers.json"
REFUSED = "refused"


def as_text(content):
    return content if isinstance(content, str) else json.dumps(content)


def ask(lab, case):
    """The value of the output, in a list, or else `REFUSED`."""
    # Under load, Heat now and then fails a stack that has nothing wrong with it.
    answers = (_ask_once(lab, case) for _ in range(3))
    return next((answer for answer in answers if answer != REFUSED), REFUSED)


def _ask_once(lab, case):
    url, headers = lab.endpoint("heat")
    environments = {f"environment-{n}.yaml": each for n, each in enumerate(case.environments)}
    body = {
        "stack_name": f"case-{uuid.uuid4().hex}",
        "template": case.template,
        "files": {name: as_text(each) for name, each in (case.files | environments).items()},
        "environment_files": list(environments),
    }
    reply = requests.post(f"{url}/stacks", json=body, headers=headers)
    assert reply.status_code not in (401, 403, 502, 503, 504), reply.text
    if not reply.ok:  # Heat answers some bad input with a 500.
        return REFUSED
    own = f"{url}/stacks/{body['stack_name']}/{reply.json()['stack']['id']}"
    while (stack := requests.get(own, headers=headers).json()["stack"])[
        "stack_status"
    ] == "CREATE_IN_PROGRESS":
        time.sleep(0.3)
    requests.delete(own, headers=headers)
    if stack["stack_status"] != "CREATE_COMPLETE" or "output_error" in stack["outputs"][0]:
        return REFUSED
    return [stack["outputs"][0]["output_value"]]


def ask_all(lab, names):
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(names, pool.map(lambda name: ask(lab, CASES[name]), names), strict=True))


if __name__ == "__main__":
    answers = json.loads(ANSWERS.read_text()) if "--new" in sys.argv else {}
    with tempfile.TemporaryDirectory() as folder:
        answers |= ask_all(LabWorld(Path(folder)), [name for name in CASES if name not in answers])
    rows = (f"{json.dumps(name)}: {json.dumps(answers[name])}" for name in CASES)
    ANSWERS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
