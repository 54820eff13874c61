"""The pages that create, update and delete a stack. Each shows a plan first."""

import json
import posixpath
import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.hot.bundle import Bundle
from stoker.hot.files import Files
from stoker.operations import orchestration, review, revisions
from stoker.operations.orchestration import StackRecord, Submission
from stoker.schema.properties import text_mapping
from stoker.server.console.page import go_to, url
from stoker.server.console.stacks import find
from stoker.server.console.visit import Visit
from stoker.server.handling import Answer
from stoker.server.orchestration import bundles
from stoker.server.routes import WRITE, Routes
from stoker.stacks import planner
from stoker.stacks.spec import Settings
from stoker.stacks.view import describe_preview

routes = Routes("/stacks")


@dataclass
class _Draft:
    """What the form holds. It goes back and forth with the page, so nothing is lost."""

    name: str = ""
    root: str = "template.yaml"
    template: str = ""
    environment: str = ""
    files: dict[str, str] = field(default_factory=dict)

    def take(self, visit: Visit) -> None:
        form = visit.form
        self.name, self.environment = (
            self.name or form.get("name", "").strip(),
            form.get("environment", ""),
        )
        self.template = form.get("template", "")
        try:
            self.files |= text_mapping(json.loads(form.get("kept") or "{}"))
        except ValueError:
            raise BadInput("the form is damaged: load the page again") from None
        for name, (sort, text) in visit.uploads.items():
            if sort == "main":
                self.template = text
            else:
                same = (each for each in self.files if posixpath.basename(each) == name)
                self.files[next(same, name)] = text

    def bundle(self, visit: Visit, before: Bundle | None, values: Json) -> Bundle:
        """A browser does not tell a file's folder, so one that is missed is sought by its name."""
        texts, environments = self.files | {self.root: self.template}, list[str]()
        site = visit.caller.backend.config.environment
        earlier = before and json.dumps(bundles.environment_as_sent(before) | {"parameters": {}})
        for name, text in (
            (bundles.EARLIER, earlier),
            (bundles.ENVIRONMENT, self.environment.strip()),
        ):
            texts, environments = texts | {name: text or ""}, environments + [name] * bool(text)
        if site:
            texts, environments = texts | site.texts, [site.name, *environments]
        while True:
            found = Bundle.read(self.root, environments, values, files := Files(texts))
            more = {n: texts[own] for n in files.missing if (own := posixpath.basename(n)) in texts}
            if not more.keys() - texts.keys():
                return found
            texts |= more


def _draft_of(stack: StackRecord | None) -> _Draft:
    if not (stack and stack.spec):
        return _Draft()
    bundle = stack.spec.bundle
    others = {k: v for k, v in (bundle.templates | bundle.files).items() if k != bundle.root}
    return _Draft(stack.name, bundle.root, bundle.templates[bundle.root], "", others)


def _located(error: BadInput, draft: _Draft) -> list[Json]:
    """Each line of an error, with the line of the file that it names."""
    texts, found = (
        draft.files | {draft.root: draft.template, bundles.ENVIRONMENT: draft.environment},
        [],
    )
    for text in str(error).split("\n"):
        match = re.match(r"\s*(.+?):(\d{1,7})\b", text)
        lines = texts.get(match[1], "").split("\n") if match else []
        number = int(match[2]) if match and 0 < int(match[2]) <= len(lines) else 0
        found.append({"text": text, "number": number, "line": lines[number - 1] if number else ""})
    return found


async def _fields(visit: Visit, bundle: Bundle, before: Bundle | None) -> list[Json]:
    """One for each parameter. A hidden one's value never reaches the page."""
    written = bundles.part(bundles.template_of(bundle), "parameters") or {}
    found = []
    for name, (parameter, value) in bundle.root_values().items():
        limits = {k: v for each in written[name].get("constraints") or () for k, v in each.items()}
        value = (before.parameters if before else {}).get(name, value)
        choices = limits.get("allowed_values") or ["true", "false"] * (parameter.type == "boolean")
        choices = choices or await review.choices(visit.caller, limits.get("custom_constraint", ""))
        text = "" if value is None or parameter.hidden else bundles.as_text(value)
        if isinstance(value, list) and parameter.type == "comma_delimited_list" and text:
            text = ",".join(map(str, value))
        found.append(
            {"name": name, "label": written[name].get("label", name), "choices": choices}
            | {
                "about": bundles.part(written[name], "description") or "",
                "is_hidden": parameter.hidden,
            }
            | {
                "usual": text,
                "value": text if parameter.hidden else visit.form.get(f"p.{name}", text),
            }
            | {"has_value": value is not None}
        )
    return found


async def _edit(visit: Visit, stack: StackRecord | None) -> Answer:
    draft, before = _draft_of(stack), stack.spec.bundle if stack and stack.spec else None
    fields, errors = list[Json](), list[Json]()
    if visit.form:
        draft.take(visit)
    try:
        if draft.template.strip():
            planner.validate(bundle := draft.bundle(visit, before, {}), "any", is_partial=True)
            fields = await _fields(visit, bundle, before)
        elif visit.form:
            raise BadInput("paste a template, or choose its file")
        if visit.form.get("step") == "plan" and all(f"p.{e['name']}" in visit.form for e in fields):
            kept = before.parameters if before else {}
            values = {e["name"]: kept[e["name"]] for e in fields if e["name"] in kept}
            typed = ((e, visit.form[f"p.{e['name']}"]) for e in fields)
            values |= {each["name"]: text for each, text in typed if text != each["usual"]}
            target = stack or orchestration.new_stack(visit.caller, draft.name)
            return await _plan(visit, target, draft.bundle(visit, before, values))
    except BadInput as error:
        errors = _located(error, draft)
    shown = {"draft": draft, "kept": json.dumps(draft.files), "fields": fields, "errors": errors}
    return visit.show("edit", 400 if errors else 200, stack=stack and stack.owner, **shown)


async def _plan(
    visit: Visit, stack: StackRecord, bundle: Bundle, moves_seen: int | None = None
) -> Answer:
    request = orchestration.request_for(stack, Submission(bundle, Settings(), visit.public_url))
    if visit.visitor.is_local and request.signal_url:  # No server can reach this console.
        if planner.validate(bundle, stack.name).stack.signal_users:
            raise BadInput("it takes signals, so apply it through a `stoker serve`")
        request = replace(request, signal_url=None)
    plan, file = await review.plan_apply(visit.caller, replace(request, moves_seen=moves_seen))
    return visit.show(
        "plan",
        title=f"{'Update' if stack.spec else 'Create'} {stack.name}",
        plan=plan,
        action=url("stacks", "apply"),
        hidden={"name": stack.name, "plan": file},
        verb="Apply this plan",
        back=url("stacks", stack.id) if stack.spec else url(),
    )


@routes.on("GET POST", "/new", WRITE, "stacks:create")
async def create(visit: Visit) -> Answer:
    return await _edit(visit, None)


@routes.on("POST", "/apply", WRITE, "stacks:update")
async def apply(visit: Visit) -> Answer:
    caller, name = visit.caller, visit.form.get("name", "")
    if not any(
        e.name == name for e in caller.store.outlines(caller.project_id) if e.sort == "stack"
    ):
        caller.enforce("stacks:create", WRITE)
    return go_to(url("stacks", (await review.apply(caller, name, visit.form.get("plan", ""))).id))


@routes.on("GET POST", "/{key}/edit", WRITE, "stacks:update")
async def update(visit: Visit, key: str) -> Answer:
    return await _edit(visit, find(visit, key).staying())


@routes.on("GET", "/{key}/plan", WRITE, "stacks:preview_update")
async def plan_again(visit: Visit, key: str) -> Answer:
    """For a repair, or to go back to a revision."""
    stack, number = find(visit, key).staying(), visit.query.get("revision", "")
    inputs = revisions.stored_inputs(
        visit.caller.store, stack.id, int(number) if number.isdecimal() else None
    )
    assert inputs
    return await _plan(visit, stack, inputs.bundle, inputs.moves_seen)


@routes.on("GET", "/{key}/delete", WRITE, "stacks:delete")
async def plan_delete(visit: Visit, key: str) -> Answer:
    preview = await review.plan_delete(stack := find(visit, key))
    return visit.show(
        "plan",
        title=f"Delete {stack.name}",
        plan=describe_preview(preview),
        action=url("stacks", stack.id, "delete"),
        hidden={"reviewed": review.digest(preview)},
        verb="Delete the stack",
        back=url("stacks", stack.id),
    )


@routes.on("POST", "/{key}/delete", WRITE, "stacks:delete")
async def delete(visit: Visit, key: str) -> Answer:
    await review.delete(stack := find(visit, key), visit.form.get("reviewed", ""))
    return go_to(url("stacks", stack.id))
