"""What the service knows without any stack: versions, types, and whether a template is valid."""

from stoker import __version__
from stoker.base.errors import Missing
from stoker.base.values import Json, present
from stoker.drivers.registry import TYPES
from stoker.hot.bundle import Bundle
from stoker.hot.functions import SPANS
from stoker.hot.parameters import Parameter
from stoker.hot.versions import NEWTON, VERSIONS, WALLABY
from stoker.schema.properties import FLAG
from stoker.server import engines, schemas
from stoker.server.call import ApiRequest
from stoker.server.orchestration import bundles
from stoker.server.orchestration.lookup import ROOT
from stoker.server.routes import ADMIN, PUBLIC, READ, WRITE, Reply, Routes, unbuilt
from stoker.stacks import planner
from stoker.stacks.container_types import GROUPS

discovery, routes = Routes(), Routes(ROOT)
_SECTION = "heat_template_version"
_PARAMETER_TYPES = {
    "list": "comma_delimited_list",
    "map": "json",
    "any": "json",
    "integer": "number",
}
_LIMITS = {
    "length": {"min": "MinLength", "max": "MaxLength"},
    "range": {"min": "MinValue", "max": "MaxValue"},
    "modulo": {"step": "Step", "offset": "Offset"},
}
_CONSTRAINTS = {
    "allowed_values": "AllowedValues",
    "allowed_pattern": "AllowedPattern",
    "custom_constraint": "CustomConstraint",
}
# The public API suite expects these very words.
_DESCRIPTIONS = {"get_file": "A function for including a file inline."}


@discovery.on("GET", "", PUBLIC)
@discovery.on("GET", "/versions", PUBLIC)
@discovery.on("GET", "/v1", PUBLIC)
async def versions(call: ApiRequest) -> Reply:
    links = [{"rel": "self", "href": call.url("v1", "")}]
    return Reply(300, {"versions": [{"id": "v1.0", "status": "CURRENT", "links": links}]})


@routes.on("GET", "/build_info", READ, "build_info:build_info")
async def build_info(call: ApiRequest) -> Json:
    return {part: {"revision": f"stoker {__version__}"} for part in ("api", "engine")}


@routes.on("GET", "/services", ADMIN, "service:index")
async def services(call: ApiRequest) -> Json:
    return {"services": engines.describe(call)}


def _describe_parameter(parameter: Parameter, written: Json, bundle: Bundle) -> Json:
    """Nothing is masked: the caller has just sent it all, and a form posts these values back."""
    name, constraints = parameter.name, written.get("constraints") or ()
    default = bundle.parameter_defaults.get(name)
    descriptions = (str(each["description"]) for each in constraints if each.get("description"))
    shown = {
        "Type": parameter.type.title().replace("_", ""),
        "Label": written.get("label", name),
        "Description": written.get("description", ""),
        "NoEcho": str(parameter.hidden).lower(),
        "Default": parameter.default if default is None else default,
        "Value": bundle.parameters.get(name),
        "Tags": written.get("tags") or None,
        "ConstraintDescription": " ".join(descriptions) or None,
    }
    for constraint in constraints:
        shown |= {word: constraint[key] for key, word in _CONSTRAINTS.items() if key in constraint}
        for key in _LIMITS.keys() & constraint.keys():
            shown |= present({word: constraint[key].get(end) for end, word in _LIMITS[key].items()})
    return present(shown)


@routes.on("POST", "/validate", WRITE, "stacks:validate_template")
async def validate(call: ApiRequest) -> Json:
    """Forms ask this before they have any values, so a parameter may lack one."""
    bundle = await bundles.read(call)
    planner.validate(bundle, "validated", is_partial=True)
    written = bundles.template_of(bundle)
    return {
        "Description": written.get("description") or "No description",
        "Parameters": {
            name: _describe_parameter(parameter, written["parameters"][name], bundle)
            for name, (parameter, _) in bundle.root_values().items()
        },
        "Environment": bundles.environment_as_sent(bundle),
    } | present({"ParameterGroups": written.get("parameter_groups")})


@routes.on("GET", "/resource_types", READ, "stacks:list_resource_types")
async def types(call: ApiRequest) -> Json:
    names = sorted(name for name in (*TYPES, *GROUPS) if call.query.get("name", "") in name)
    if call.options({"with_description": FLAG}).get("with_description"):
        return {"resource_types": [{"resource_type": name, "description": ""} for name in names]}
    return {"resource_types": names}


@routes.on("GET", "/resource_types/{name}", READ, "stacks:resource_schema")
async def show_type(call: ApiRequest, name: str) -> Json:
    if not (declared := TYPES.get(name) or GROUPS.get(name)):
        raise Missing(f"The Resource Type ({name}) could not be found.")
    return {
        "resource_type": name,
        "properties": schemas.describe(declared.properties),
        "attributes": {each: {} for each in (*declared.attributes, "show")},
        "support_status": {"status": "SUPPORTED", "message": None, "version": None},
    }


@routes.on("GET", "/resource_types/{name}/template", READ, "stacks:generate_template")
async def type_template(call: ApiRequest, name: str) -> Json:
    shown, own = await show_type(call, name), name.rpartition("::")[2]
    if call.query.get("template_type", "hot") != "hot":
        raise unbuilt("templates in CloudFormation's format")
    parameters = {
        key: {"type": _PARAMETER_TYPES.get(each["type"], each["type"])}
        | present({"default": each.get("default")})
        for key, each in shown["properties"].items()
    }
    return {
        _SECTION: WALLABY,
        "parameters": parameters,
        "resources": {own: {"type": name, "properties": {k: {"get_param": k} for k in parameters}}},
        "outputs": {key: {"value": {"get_attr": [own, key]}} for key in shown["attributes"]},
    }


@routes.on("GET", "/template_versions", READ, "stacks:list_template_versions")
async def template_versions(call: ApiRequest) -> Json:
    return {
        "template_versions": [
            {
                "version": f"{_SECTION}.{date}",
                "type": "hot",
                "aliases": [f"{_SECTION}.{k}" for k, v in VERSIONS.items() if k != v == date],
            }
            for date in sorted(set(VERSIONS.values()))
        ]
    }


@routes.on("GET", "/template_versions/{version}/functions", READ, "stacks:list_template_functions")
async def functions(call: ApiRequest, version: str) -> Json:
    if not (date := VERSIONS.get(version.removeprefix(f"{_SECTION}."))):
        raise Missing(f"there is no template version {version!r}")
    names = [name for name, (since, until) in SPANS.items() if since <= date < until]
    if call.options({"with_condition_func": FLAG}).get("with_condition_func") and date >= NEWTON:
        names += ["equals", "not", "and", "or"]
    described = ({"functions": n, "description": _DESCRIPTIONS.get(n, "")} for n in sorted(names))
    return {"template_functions": list(described)}
