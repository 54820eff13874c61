"""Configs, and their deployments to servers."""

import json
from operator import methodcaller
from pathlib import PurePosixPath
from typing import Any

import yaml

from stoker.base.values import UNKNOWN, Json, Named, Unknown, is_known
from stoker.drivers.hot_type import Computed, Expansion, ResourceType, StackView, same
from stoker.drivers.lookup import Ambiguous, Finder, Lookup, NotFound
from stoker.schema.properties import (
    Prop,
    PropertyError,
    Schema,
    anything,
    flag,
    mapping,
    one_of,
)
from stoker.schema.samples import example_of
from stoker.services.heat import mime
from stoker.services.heat.signalled_types import TRANSPORTS

_CONFIGS = tuple(
    f"OS::Heat::{n}"
    for n in (
        "SoftwareConfig",
        "StructuredConfig",
        "CloudConfig",
        "MultipartMime",
        "SoftwareComponent",
    )
)
_UNGROUPED = "Heat::Ungrouped"
_ANY_SERVER = "server of any cloud"


async def _server_id(finder: Finder, name: str) -> str:
    """As in Heat, one that Nova does not know goes by what the template calls it."""
    try:
        return str((await finder.object(Named("server", name)))["id"])
    except Ambiguous:
        raise
    except NotFound:
        return name


LOOKUPS = (Lookup(kind=_ANY_SERVER, resolve=_server_id, name_is_of="server"),)


def config_text(given: Any, expansion: Expansion, *path: Any) -> Any:
    """The text of the config that this refers to, or else the text itself."""
    found = expansion.here.neighbour(given)
    if not found or found.type not in _CONFIGS:
        return given
    if found.type == "OS::Heat::StructuredConfig":
        raise PropertyError(path, "needs a config that is text, which a StructuredConfig is not")
    return UNKNOWN if isinstance(found.seen, Unknown) else found.seen.get("config", "")


def parts_in(document: str, *path: Any) -> list[mime.Part]:
    """Empty, if it is no multipart document."""
    try:
        parts = mime.parts_of(document)
    except (LookupError, ValueError, RecursionError) as error:
        raise PropertyError(path, f"cannot be read as MIME: {error}") from None
    if not all(f"{part.subtype}{part.filename}".isprintable() for part in parts):
        raise PropertyError(path, "has a part with a line break in its filename or subtype")
    return parts


def _cloud_config(fields: Json, expansion: Expansion) -> Json:
    if not is_known(fields):
        return {"config": UNKNOWN}
    plain = json.loads(json.dumps(fields.get("cloud_config")))  # Shared parts would be aliases.
    return {"config": "#cloud-config\n" + yaml.safe_dump(plain)}


def _multipart(fields: Json, expansion: Expansion) -> Json:
    config = _combined(fields["parts"], expansion) if is_known(fields) else UNKNOWN
    return {"group": fields["group"], "config": config}


def _combined(written: list[Json], expansion: Expansion) -> str | Unknown:
    parts: list[mime.Part] = []
    for index, given in enumerate(written):
        text = config_text(given.get("config", ""), expansion, "parts", index, "config")
        if not is_known(text):
            return UNKNOWN
        if not all(given.get(key, "").isprintable() for key in ("filename", "subtype")):
            message = "cannot have a line break in its filename or subtype"
            raise PropertyError(["parts", index], message)
        if given["type"] == "multipart":
            parts += parts_in(text, "parts", index, "config")
        else:
            name = given.get("filename")
            stem = name and name.removesuffix(PurePosixPath(name).suffix)
            parts.append(mime.Part(text, given.get("subtype") or stem or "plain", name))
    return mime.combine(parts)


def _with_inputs(config: Any, key: str, values: Json, strict: bool) -> Any:
    match config:
        case dict() if list(config) == [key] and isinstance(name := config[key], str):
            if strict and name not in values:
                raise PropertyError(["input_values"], f"has no {name!r}, which the config asks for")
            return values.get(name)
        case dict():
            return {name: _with_inputs(part, key, values, strict) for name, part in config.items()}
        case list():
            return [_with_inputs(part, key, values, strict) for part in config]
    return config


def _deployment(fields: Json, expansion: Expansion) -> Json:
    here = expansion.here
    if (server := here.neighbour(fields["server"])) and server.type == "OS::Nova::Server":
        style = server.properties.get("user_data_format")
        if is_known(style) and style != "SOFTWARE_CONFIG":
            raise PropertyError(
                ["server"], f"needs {server.path} to have user_data_format: SOFTWARE_CONFIG"
            )
    source: Json | Unknown = {}
    if "config" in fields:
        found, is_id = here.neighbour(fields["config"]), isinstance(fields["config"], str)
        if found.type not in _CONFIGS if found else is_id and here.knows_configs:
            raise PropertyError(["config"], "is no software config of this project")
        source = found.seen if found else UNKNOWN
    terms = {name: fields[name] for name in ("server", "actions", "signal_transport")}
    terms |= {
        "name": fields.get("name", here.default_name),
        "url": here.address,
        "listens": here.listens,
    }
    if server and server.type == "OS::Heat::DeployedServer":
        terms["is_elsewhere"] = True
    given = fields.get("input_values", {})
    if (
        isinstance(source, Unknown)
        or isinstance(given, Unknown)
        or isinstance(source.get("inputs"), Unknown)
    ):
        return terms | dict.fromkeys(("config", "inputs", "fixed_inputs"), UNKNOWN)
    declared = {each["name"]: each for each in source.get("inputs", [])}
    values = {name: each.get("default") for name, each in declared.items()} | given
    config = source.get("config", "")
    if isinstance(config, dict) and source.get("group") == "component":
        terms["actions"] = sorted({a for each in config["configs"] for a in each["actions"]})
    if "input_key" in fields:
        known = values | {"deploy_server_id": fields["server"]}
        config = _with_inputs(
            config or {}, fields["input_key"], known, fields["input_values_validate"] == "STRICT"
        )
    return terms | {
        "group": source.get("group", _UNGROUPED),
        "config": config,
        "options": source.get("options", {}),
        "inputs": [
            declared.get(name, {"name": name, "type": "String"}) | {"value": values[name]}
            for name in values
        ],
        "fixed_inputs": {
            name: values[name] for name, each in declared.items() if each["replace_on_change"]
        },
        "outputs": source.get("outputs", []),
    }


_TERM: Schema = {
    "name": Prop(required=True, doc="Its name."),
    "description": Prop(doc="Its description."),
    "type": one_of(
        *("String", "Number", "CommaDelimitedList", "Json", "Boolean"),
        default="String",
        doc="The type of its value.",
    ),
}
_INPUT: Schema = {
    **_TERM,
    "default": Prop(anything, blank_counts=True, doc="Its value, if a deployment gives none."),
    "replace_on_change": flag(False, doc="Whether a new value replaces the deployment."),
}
_OUTPUT: Schema = {
    **_TERM,
    "error_output": flag(False, doc="Whether a value for it means that the deployment failed."),
}
_CONFIG: Schema = {
    "group": Prop(default=_UNGROUPED, doc="The hook that runs it on the server, such as `script`."),
    "options": Prop(mapping, doc="Options for that hook."),
    "inputs": Prop(items=Prop(keys=_INPUT), doc="The values that a deployment passes to it."),
    "outputs": Prop(items=Prop(keys=_OUTPUT), doc="The values that the server reports back."),
}
_PART: Schema = {
    "config": Prop(required=True, blank_counts=True, doc="Its text, or a config of this stack."),
    "filename": Prop(doc="Its file name."),
    "type": one_of(
        "text", "multipart", default="text", doc="A `multipart` adds each of its own parts."
    ),
    "subtype": Prop(doc="Its MIME subtype. By default, the stem of `filename`, or `plain`."),
}
_AGENT = example_of("server", user_data_format="SOFTWARE_CONFIG")
_DEPLOYMENT: Schema = {
    "server": Prop(
        names=_ANY_SERVER,
        required=True,
        samples=[_AGENT],
        doc="The server to run on. It need not be one of this cloud.",
    ),
    "config": Prop(
        samples=[example_of(_CONFIGS[0], config=text) for text in ("true", "false")],
        doc="The config to run.",
    ),
    "name": Prop(doc="Its name. A server runs its deployments in the order of their names."),
    "input_values": Prop(mapping, doc="Values for the config's inputs."),
    "actions": Prop(
        items=one_of("CREATE", "UPDATE", "DELETE", "SUSPEND", "RESUME"),
        default=["CREATE", "UPDATE"],
        doc="The actions on which it runs.",
    ),
    "signal_transport": one_of(
        *TRANSPORTS,
        default=TRANSPORTS[0],
        doc="With `NO_SIGNAL`, nothing waits for the result. The others all use a signed URL.",
    ),
}
_STRUCTURED: Schema = {
    "input_key": Prop(default="get_input", doc="The key that stands for an input in the config."),
    "input_values_validate": one_of(
        "LAX", "STRICT", default="LAX", doc="`STRICT` refuses an input that has no value."
    ),
}
_RESULTS = {
    "deploy_stdout": "What the config printed.",
    "deploy_stderr": "What the config printed as errors.",
    "deploy_status_code": "The config's exit code.",
}

_STEP: Schema = {
    "actions": Prop(items=Prop(), default=["CREATE", "UPDATE"], doc="When it runs."),
    "config": Prop(doc="Its text."),
    "tool": Prop(required=True, doc="The hook that runs it."),
}


def _component(fields: Json, expansion: Expansion) -> Json:
    steps = fields.pop("configs")
    actions = [action for each in steps for action in each["actions"]] if is_known(steps) else []
    if len(set(actions)) < len(actions):
        raise PropertyError(["configs"], "can have only one config for each action")
    return fields | {"group": "component", "config": {"configs": steps} if actions else UNKNOWN}


HOT_TYPES = [
    ResourceType(
        "OS::Heat::SoftwareComponent",
        {
            "configs": Prop(
                items=Prop(keys=_STEP),
                required=True,
                samples=[[{"tool": each, "config": "true"}] for each in ("script", "puppet")],
                doc="A config for each action of a deployment.",
            ),
            **{name: prop for name, prop in _CONFIG.items() if name != "group"},
        },
        same("config"),
        _component,
        kind="record",
        doc="A config with a part for each action.",
        example={"configs": [{"tool": "script", "config": "true"}]},
    ),
    ResourceType(
        "OS::Heat::SoftwareConfig",
        {"config": Prop(doc="The script or other text."), **_CONFIG},
        same("config"),
        kind="record",
        doc="A script, for a server's user data or for a deployment.",
        example={"config": "true"},
    ),
    ResourceType(
        "OS::Heat::StructuredConfig",
        {"config": Prop(mapping, doc="The data."), **_CONFIG},
        same("config"),
        kind="record",
        doc="A config that is data and not text, for a deployment.",
        example={"config": {"port": 80}},
    ),
    ResourceType(
        "OS::Heat::CloudConfig",
        {"cloud_config": Prop(mapping, doc="The settings for cloud-init.")},
        same("config"),
        _cloud_config,
        kind="record",
        doc="A `#cloud-config` document, for a server's user data.",
        example={"cloud_config": {"packages": ["nginx"]}},
    ),
    ResourceType(
        "OS::Heat::MultipartMime",
        {
            "group": _CONFIG["group"],
            "parts": Prop(items=Prop(keys=_PART), default=[], doc="The parts, in order."),
        },
        same("config"),
        _multipart,
        kind="record",
        doc="Several configs as one document, for a server's user data.",
        example={"parts": [{"config": "true"}]},
    ),
    *(
        ResourceType(
            f"OS::Heat::{name}",
            schema,
            {key: Computed(methodcaller("get", key), ("outputs",)) for key in _RESULTS},
            _deployment,
            other_attributes="outputs",
            needs_signals=True,
            kind="deployment",
            doc=doc,
            example={"server": _AGENT},
            attribute_docs=_RESULTS,
        )
        for name, schema, doc in (
            ("SoftwareDeployment", _DEPLOYMENT, "Runs a config on a server, and waits for it."),
            (
                "StructuredDeployment",
                {**_DEPLOYMENT, **_STRUCTURED},
                "A deployment that first fills its inputs into a `StructuredConfig`.",
            ),
        )
    ),
]


def collector(here: StackView) -> Json:
    """The settings with which the server's agent finds its deployments."""
    return {"collectors": ["request", "local"], "request": {"metadata_url": here.address}}
