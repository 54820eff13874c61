"""Reads a stack's history and its earlier templates, and builds requests from them."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from stoker.base.diffs import line_diff
from stoker.base.errors import BadInput, Conflict
from stoker.base.masking import MASK, Secrets
from stoker.base.values import Json
from stoker.operations import inspection
from stoker.stacks import history, view
from stoker.stacks.proposal import STACKS
from stoker.stacks.spec import StackInputs
from stoker.store.history import History
from stoker.store.store import Store


def list_revisions(store: Store, name: str) -> list[Json]:
    """A deleted stack keeps its history, but not its templates."""
    revisions = History(store, STACKS.find(store, name, deleted_too=True)).revisions()
    return [view.describe_revision(each, is_last=each is revisions[-1]) for each in revisions]


def stored_inputs(store: Store, name: str, revision: int | None) -> StackInputs | None:
    """Those of a revision, or else the present ones. None if there is no such stack."""
    if revision is None and all(each.deleted_at for each in store.owners(STACKS.sort, name)):
        return None
    owner = STACKS.find(store, name)
    return history.inputs_of(owner, history.spec_at(store, owner, revision))


def template(store: Store, name: str, revision: int | None, *, show_secrets: bool) -> Json:
    """All that a revision was planned from."""
    owner = STACKS.find(store, name)
    spec = history.spec_at(store, owner, revision)
    bundle = history.inputs_of(owner, spec).bundle
    secrets = Secrets(None if show_secrets else spec.secrets)

    def masked(values: Json) -> Json:
        return {key: MASK if secrets.taint(value) else value for key, value in values.items()}

    files = {file: secrets.mask(text) for file, text in (bundle.templates | bundle.files).items()}
    return {
        "template": bundle.root,
        "files": files,
        "parameters": masked(bundle.parameters),
        "parameter_defaults": masked(bundle.parameter_defaults),
        "resource_registry": bundle.registry
        | ({"resources": bundle.resource_registry} if bundle.resource_registry else {}),
    }


def diff(store: Store, name: str, old: int, new: int) -> dict[str, tuple[str, ...]]:
    """A unified diff for each file that differs, and for the parameters. Secrets are masked."""
    shown = [template(store, name, each, show_secrets=False) for each in (old, new)]
    plain = [template(store, name, each, show_secrets=True) for each in (old, new)]
    for section in ("parameters", "parameter_defaults"):
        for key, value in shown[1][section].items():
            if value == MASK and plain[0][section].get(key) not in (None, plain[1][section][key]):
                shown[1][section][key] = f"{MASK} (changed)"
    before, after = (dict(_texts(each, shown[1]["template"])) for each in shown)
    diffs = {
        file: line_diff(before.get(file, ""), after.get(file, ""), 3) for file in before | after
    }
    return {file: lines for file, lines in diffs.items() if lines}


def _texts(revision: Json, root_name: str) -> Iterator[tuple[str, str]]:
    """Files are named from the template's folder, since each apply may be run from another."""
    folder = posixpath.dirname(revision["template"])
    for file, text in revision["files"].items():
        is_root = file == revision["template"]
        yield posixpath.basename(root_name) if is_root else file.removeprefix(f"{folder}/"), text
    for section in ("parameters", "parameter_defaults", "resource_registry"):
        yield (
            f"({section})",
            yaml.safe_dump(revision[section], allow_unicode=True) if revision[section] else "",
        )


def outputs_as_parameters(store: Store, sources: Mapping[str, str]) -> tuple[Json, list[str]]:
    """The values that `KEY=STACK:OUTPUT` pairs stand for, and the keys whose values are secret."""
    values: dict[str, Any] = {}
    secret = []
    for key, source in sources.items():
        name, _, output = source.partition(":")
        if not (name and output):
            raise BadInput(f"{source!r} names no output: write {key}=STACK:OUTPUT")
        owner, values[key] = STACKS.find(store, name), inspection.output(store, name, output)
        if owner.status.is_in_progress:
            raise Conflict(f"stack {name!r} is {owner.status}, so its outputs may yet change")
        if values[key] is None:
            raise BadInput(f"output {output!r} of stack {name!r} has no value")
        if Secrets(owner.spec.secrets).taint(values[key]):
            secret.append(key)
    return values, secret
