"""What the service knows without any stack: versions, types, and whether a template is valid."""

from stoker import __version__
from stoker.base.errors import Forbidden, Missing
from stoker.base.values import Json, present
from stoker.drivers.registry import TYPES
from stoker.hot.bundle import Bundle
from stoker.hot.functions import SPANS
from stoker.hot.functions.descriptions import DESCRIPTIONS
from stoker.hot.parameters import Parameter
from stoker.hot.versions import NEWTON, VERSIONS, WALLABY
from stoker.operations import orchestration
from stoker.schema.properties import FLAG, one_of
from stoker.server import engines, schemas
from stoker.server.call import ApiRequest
from stoker.server.orchestration import bundles
from stoker.server.orchestration.lookup import ROOT
from stoker.server.routes import ADMIN, PUBLIC, READ, WRITE, Reply, Routes
from stoker.stacks import planner
from stoker.stacks.container_types import GROUPS
from stoker.stacks.containers import Container

discovery, routes = Routes(), Routes(ROOT)
_SECTION = "heat_template_version"
_PARAMETER_TYPES = {
    "list": "comma_delimited_list",
    "map": "json",
    "any": "json",
    "integer": "number",
}
_CLOUDFORMATION = ("AWSTemplateFormatVersion.2010-09-09", "HeatTemplateFormatVersion.2012-12-12")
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


def _titled(type_name: str) -> str:
    return type_name.title().replace("_", "")


def _describe_parameter(parameter: Parameter, written: Json, bundle: Bundle, file: str) -> Json:
    """Nothing is masked: the caller has just sent it all, and a form posts these values back."""
    name, constraints = parameter.name, written.get("constraints") or ()
    default = bundle.parameter_defaults.get(name)
    descriptions = (str(each["description"]) for each in constraints if each.get("description"))
    shown = {
        "Type": _titled(parameter.type),
        "Label": written.get("label", name),
        "Description": bundles.part(written, "description") or "",
        "NoEcho": str(parameter.hidden).lower(),
        "Default": parameter.default if default is None else default,
        "Value": bundle.parameters.get(name) if file == bundle.root else None,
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
    planned = planner.validate(bundle, "validated", is_partial=True)
    shown = _describe_template(bundle, bundle.root)
    if call.options({"show_nested": FLAG}).get("show_nested"):
        shown |= _describe_nested(planned, "")
    return shown | {"Environment": bundles.environment_as_sent(bundle)}


def _describe_template(bundle: Bundle, file: str) -> Json:
    written, template = bundles.template_of(bundle, file), bundle.template(file)
    declared = bundles.part(written, "parameters")
    return {
        "Description": bundles.part(written, "description") or "No description",
        "Parameters": {
            name: _describe_parameter(parameter, declared[name], bundle, file)
            for name, parameter in (template.parameters if template else {}).items()
        },
    } | present({"ParameterGroups": written.get("parameter_groups")})


def _describe_nested(planned: planner.StackPlan, above: str) -> Json:
    """One member stands for a whole group."""
    found: Json = {}
    for path, node in planned.stack.nodes.items():
        parent, _, name = path.rpartition("/")
        if parent == above and isinstance(node, Container) and not (found and name.isdigit()):
            own: Json = {"Description": "No description", "Parameters": {}}
            if node.target in planned.stack.bundle.templates:
                own = _describe_template(planned.stack.bundle, node.target)
            found[name] = own | {"Type": node.label} | _describe_nested(planned, path)
    return {"NestedParameters": found} if found else {}


@routes.on("GET", "/resource_types", READ, "stacks:list_resource_types")
async def types(call: ApiRequest) -> Json:
    docs = {
        name: (TYPES.get(name) or GROUPS[name]).doc
        for name in sorted({*TYPES, *GROUPS})
        if call.query.get("name", "") in name
        if orchestration.may_use(call.caller, name) and orchestration.is_offered(call.caller, name)
    }
    if call.options({"with_description": FLAG}).get("with_description"):
        return {"resource_types": [{"resource_type": k, "description": v} for k, v in docs.items()]}
    return {"resource_types": list(docs)}


@routes.on("GET", "/resource_types/{name}", READ, "stacks:resource_schema")
async def show_type(call: ApiRequest, name: str) -> Json:
    if not (declared := TYPES.get(name) or GROUPS.get(name)):
        raise Missing(f"The Resource Type ({name}) could not be found.")
    if not orchestration.may_use(call.caller, name):
        raise Forbidden(f"you may not use the type {name}")
    docs = {"show": "The whole object, as its service shows it.", **declared.attribute_docs}
    asked = call.options({"with_description": FLAG}).get("with_description")
    return {
        **({"description": declared.doc} if asked else {}),
        "resource_type": name,
        "properties": schemas.describe(declared.properties),
        "attributes": {
            each: {"description": docs.get(each, f"The object's `{each}`.")}
            for each in (*declared.attributes, "show")
        },
        "support_status": {"status": "SUPPORTED", "message": None, "version": None},
    }


@routes.on("GET", "/resource_types/{name}/template", READ, "stacks:generate_template")
async def type_template(call: ApiRequest, name: str) -> Json:
    shown, own = await show_type(call, name), name.rpartition("::")[2]
    asked = call.options({"template_type": one_of("cfn", "hot", default="cfn")})
    parameters = {
        key: {"type": _PARAMETER_TYPES.get(each["type"], each["type"])}
        | present({"default": each.get("default")})
        for key, each in shown["properties"].items()
    }
    if asked["template_type"] == "cfn":
        return {
            "HeatTemplateFormatVersion": "2012-12-12",
            "Parameters": {
                key: {k.title(): v for k, v in each.items()} | {"Type": _titled(each["type"])}
                for key, each in parameters.items()
            },
            "Resources": {own: {"Type": name, "Properties": {k: {"Ref": k} for k in parameters}}},
            "Outputs": {key: {"Value": {"Fn::GetAtt": [own, key]}} for key in shown["attributes"]},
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
        + [{"version": each, "type": "cfn", "aliases": []} for each in _CLOUDFORMATION]
    }


@routes.on("GET", "/template_versions/{version}/functions", READ, "stacks:list_template_functions")
async def functions(call: ApiRequest, version: str) -> Json:
    date = VERSIONS.get(version.removeprefix(f"{_SECTION}."), "")
    if not (date or version in _CLOUDFORMATION):
        raise Missing(f"there is no template version {version!r}")
    names = [name for name, (since, until) in SPANS.items() if since <= date < until]
    names = names or [name for name in DESCRIPTIONS if name[0].isupper()]
    if call.options({"with_condition_func": FLAG}).get("with_condition_func") and date >= NEWTON:
        names += ["equals", "not", "and", "or"]
    described = ({"functions": n, "description": DESCRIPTIONS[n]} for n in sorted(names))
    return {"template_functions": list(described)}
