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
from stoker.server.routes import unbuilt

TEMPLATE, ENVIRONMENT, EARLIER = "template", "environment", "earlier environment"
MOST_FETCHED = 20
_SENT: Schema = {
    "template": Prop(anything),
    "template_url": TEXT,
    "environment": Prop(anything),
    "environment_files": Prop(items=TEXT, default=[]),
    "files": Prop(MAPPING.read, default={}),
    "parameters": Prop(MAPPING.read, default={}),
    "clear_parameters": TEXTS,
}
_UNBUILT = {"adopt_stack_data": "adoption from an export", "files_container": "files in Swift"}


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


async def read(call: ApiRequest, before: Bundle | None = None) -> Bundle:
    """With `before`, what is sent is laid over that."""
    for name in filter(call.body.get, _UNBUILT):
        raise unbuilt(_UNBUILT[name])
    sent = checked(_SENT, call.body, strict=False)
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
        texts[EARLIER] = _text(_environment(before) | {"parameters": values})
        environments.insert(0, EARLIER)
    if site := call.backend.config.environment:
        texts |= site.texts
        environments.insert(0, site.name)
    for _ in range(MOST_FETCHED):
        bundle = Bundle.read(root, environments, sent["parameters"], files := Files(texts))
        if not (url := next((name for name in files.missing if "://" in name), None)):
            return bundle
        texts[url] = await _fetch(call, url, url)
    raise BadInput(f"the template names more than {MOST_FETCHED} URLs")


def _environment(bundle: Bundle) -> Json:
    return {
        "parameters": bundle.parameters,
        "parameter_defaults": bundle.parameter_defaults,
        "resource_registry": bundle.registry | {"resources": bundle.resource_registry},
    }


def environment_as_sent(bundle: Bundle) -> Json:
    return _environment(bundle) | {"event_sinks": [], "encrypted_param_names": []}


def environment_of(bundle: Bundle) -> Json:
    """With the values of hidden parameters masked."""
    templates = filter(None, map(bundle.template, bundle.templates))
    hidden = {name for each in templates for name, p in each.parameters.items() if p.hidden}
    shown = environment_as_sent(bundle)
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
        written = _text(value) if isinstance(value, dict | list) else str(value)
        shown[name] = MASK if parameter.hidden else written
    return shown
