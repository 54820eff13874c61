"""From what a client sends to a bundle, and back. No file of this machine is ever read."""

import json
from typing import Any

from stoker.base.errors import BadInput
from stoker.base.masking import MASK, Secrets
from stoker.base.values import Json
from stoker.cloud.errors import Unreachable
from stoker.hot.bundle import Bundle
from stoker.hot.environment import beside
from stoker.hot.files import Files
from stoker.hot.findings import Findings
from stoker.hot.source import load
from stoker.schema.properties import MAPPING, TEXT, TEXTS, Prop, Schema, anything, checked
from stoker.server import bodies
from stoker.server.call import ApiRequest
from stoker.services.swift.files import read_object

TEMPLATE, ENVIRONMENT, EARLIER = "template", "environment", "earlier environment"
MOST_FETCHED, MOST_IN_A_CONTAINER = 20, 500
_SENT: Schema = {
    "template": Prop(anything),
    "template_url": TEXT,
    "environment": Prop(anything),
    "environment_files": Prop(items=TEXT, default=[]),
    "files": Prop(MAPPING.read, default={}),
    "parameters": Prop(MAPPING.read, default={}),
    "clear_parameters": TEXTS,
    "files_container": TEXT,
}
_EXPORT: Schema = {
    "template": Prop(MAPPING.read, required=True),
    **dict.fromkeys(("environment", "files", "resources"), Prop(MAPPING.read, default={})),
}


def _text(content: Any) -> str:
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


async def _fetch(call: ApiRequest, url: str, what: str = "the template_url") -> str:
    try:
        status, text = await call.backend.authorities.web.visit(url, most=bodies.LARGEST + 1)
    except Unreachable as error:
        raise BadInput(f"{what} gives {error}") from error
    if status != 200 or len(text.encode()) > bodies.LARGEST:
        why = f"answers {status}" if status != 200 else "gives too large a file"
        raise BadInput(f"{what} {why}")
    return bodies.check_text(text)


def exported(call: ApiRequest) -> Json | None:
    """The export of a stack that is to be adopted, if one was sent."""
    if not (given := call.body.get("adopt_stack_data")):
        return None
    found = load(_text(given), "adopt_stack_data", findings := Findings(Secrets()))
    findings.check()
    return checked(_EXPORT, found, strict=False)


def _with_export(body: Json, export: Json) -> Json:
    environment = dict(export["environment"])
    values = (environment.get("parameters") or {}) | (body.get("parameters") or {})
    if masked := [name for name, value in values.items() if value == MASK]:
        raise BadInput(f"an export has no hidden parameter: give {', '.join(masked)} again")
    own = {"template": export["template"], "environment_files": []}
    files = export["files"] | (body.get("files") or {})
    return body | own | {"environment": environment | {"parameters": values}, "files": files}


async def read(call: ApiRequest, before: Bundle | None = None) -> Bundle:
    """With `before`, what is sent is laid over that."""
    sent = checked(_SENT, call.body, strict=False)
    if export := exported(call):
        sent = _with_export(sent, export)
    texts = before.files | before.templates if before else {}
    texts |= {beside("", name): _text(content) for name, content in sent["files"].items()}
    root = TEMPLATE
    if sent.get("template"):
        texts[root] = _text(sent["template"])
    elif "template_url" in sent:
        texts[root] = await _fetch(call, sent["template_url"])
    elif before:
        root = before.root
    else:
        raise BadInput("it needs a template or a template_url")
    # A client that names its files also sends what it has merged them to, which Heat passes over.
    environments = [beside("", name) for name in sent["environment_files"]]
    if not environments and sent.get("environment"):
        texts[ENVIRONMENT], environments = _text(sent["environment"]), [ENVIRONMENT]
    if before:
        template = Bundle(root, {root: texts[root]}).template(root)
        kept = set(template.parameters if template else ()) - set(sent.get("clear_parameters", ()))
        values = {name: value for name, value in before.parameters.items() if name in kept}
        texts[EARLIER] = _text(environment_as_sent(before) | {"parameters": values})
        environments.insert(0, EARLIER)
    if site := call.backend.config.environment:
        texts |= site.texts
        environments.insert(0, site.name)
    container, cloud = sent.get("files_container"), call.caller.request_context().cloud
    fetched: set[str] = set()
    while True:
        bundle = Bundle.read(root, environments, sent["parameters"], files := Files(texts))
        if not (names := {name for name in files.missing if "://" in name or container} - fetched):
            return bundle
        fetched |= names
        if len(fetched) > (most := MOST_IN_A_CONTAINER if container else MOST_FETCHED):
            raise BadInput(f"the template names more than {most} files that have to be fetched")
        for name in sorted(names):
            if "://" in name:
                texts[name] = await _fetch(call, name, name)
            elif text := await read_object(cloud, str(container), name, bodies.LARGEST):
                texts[name] = bodies.check_text(text)
            if sum(len(texts.get(each, "")) for each in fetched) > MOST_FETCHED * bodies.LARGEST:
                raise BadInput("the files that the template names are too large")


def environment_as_sent(bundle: Bundle) -> Json:
    return {
        "parameters": bundle.parameters,
        "parameter_defaults": bundle.parameter_defaults,
        "resource_registry": bundle.registry | {"resources": bundle.resource_registry},
        "event_sinks": bundle.event_sinks,
    }


def environment_of(bundle: Bundle) -> Json:
    """With the values of hidden parameters masked."""
    templates = filter(None, map(bundle.template, bundle.templates))
    hidden = {name for each in templates for name, p in each.parameters.items() if p.hidden}
    shown: Json = environment_as_sent(bundle) | {"encrypted_param_names": []}
    for section in ("parameters", "parameter_defaults"):
        shown[section] = {k: MASK if k in hidden else v for k, v in shown[section].items()}
    return shown


def template_of(bundle: Bundle, file: str = "") -> Json:
    file = file or bundle.root
    return load(bundle.templates[file], file, Findings(Secrets()))


def files_of(bundle: Bundle) -> dict[str, str]:
    texts = bundle.files | {k: v for k, v in bundle.templates.items() if k != bundle.root}
    return {f"file://{name}" if name[:1] == "/" else name: text for name, text in texts.items()}


def parameters_of(bundle: Bundle) -> dict[str, str]:
    """Heat gives each as text."""
    shown = {}
    for name, (parameter, value) in bundle.root_values().items():
        if isinstance(value, list) and parameter.type == "comma_delimited_list":
            value = ",".join(map(str, value))
        shown[name] = MASK if parameter.hidden else as_text(value)
    return shown


def as_text(value: Any) -> str:
    return _text(value) if isinstance(value, dict | list) else str(value)


def part(written: Json, name: str) -> Any:
    """By its name in HOT or in CloudFormation."""
    return written.get(name, written.get(name.title()))
