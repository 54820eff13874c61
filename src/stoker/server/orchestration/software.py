"""Software configs and deployments."""

from stoker.base.errors import BadInput
from stoker.base.values import Json
from stoker.operations import software
from stoker.operations.software import CONFIG, DEPLOYMENT
from stoker.schema.properties import (
    MAPPING,
    REQUIRED,
    TEXT,
    Prop,
    Schema,
    anything,
    checked,
    mapping,
    one_of,
)
from stoker.server.call import ApiRequest
from stoker.server.orchestration.lookup import ROOT
from stoker.server.routes import READ, WRITE, Reply, Routes

routes = Routes(ROOT)
_CONFIG: Schema = {
    "name": Prop(default="", blank_counts=True),
    "group": Prop(default="Heat::Ungrouped"),
    "config": Prop(anything, default="", blank_counts=True),
    **dict.fromkeys(("inputs", "outputs"), Prop(items=MAPPING, default=[])),
    "options": Prop(mapping, default={}),
}
_DEPLOYMENT: Schema = {
    **dict.fromkeys(("config_id", "action", "status_reason"), TEXT),
    **dict.fromkeys(("input_values", "output_values"), MAPPING),
    "status": one_of("IN_PROGRESS", "COMPLETE", "FAILED"),
}


@routes.on("GET", "/software_configs", READ, "software_configs:index")
async def configs(call: ApiRequest) -> Json:
    brief = ("id", "name", "group", "creation_time")
    page = call.listed(software.list_all(call.caller, CONFIG), {})
    return {"software_configs": [{key: each[key] for key in brief} for each in page]}


@routes.on("POST", "/software_configs", WRITE, "software_configs:create")
async def create_config(call: ApiRequest) -> Json:
    fields: Json = {"name": ""} | checked(_CONFIG, call.body, strict=False)
    if not all(isinstance(each.get("name"), str) for each in fields["inputs"] + fields["outputs"]):
        raise BadInput("each input and output needs a name")
    return {"software_config": software.create_config(call.caller, fields)}


@routes.on("GET", "/software_configs/{key}", READ, "software_configs:show")
async def show_config(call: ApiRequest, key: str) -> Json:
    return {"software_config": software.show(call.caller, CONFIG, key)}


@routes.on("DELETE", "/software_configs/{key}", WRITE, "software_configs:delete")
async def delete_config(call: ApiRequest, key: str) -> Reply:
    software.delete_config(call.caller, key)
    return Reply(204)


@routes.on("GET", "/software_deployments", READ, "software_deployments:index")
async def deployments(call: ApiRequest) -> Json:
    rows = software.list_all(call.caller, DEPLOYMENT)
    return {"software_deployments": call.listed(rows, {"server_id": "server_id"})}


@routes.on("POST", "/software_deployments", WRITE, "software_deployments:create")
async def create_deployment(call: ApiRequest) -> Json:
    schema = {**_DEPLOYMENT, "config_id": REQUIRED, "server_id": REQUIRED}
    fields = checked(schema, call.body, strict=False)
    return {"software_deployment": software.create_deployment(call.caller, fields)}


@routes.on(
    "GET", "/software_deployments/metadata/{server_id}", WRITE, "software_deployments:metadata"
)
async def metadata(call: ApiRequest, server_id: str) -> Json:
    return {"metadata": software.server_metadata(call.caller, server_id)}


@routes.on("GET", "/software_deployments/{key}", READ, "software_deployments:show")
async def show_deployment(call: ApiRequest, key: str) -> Json:
    return {"software_deployment": software.show(call.caller, DEPLOYMENT, key)}


@routes.on("PUT", "/software_deployments/{key}", WRITE, "software_deployments:update")
async def update_deployment(call: ApiRequest, key: str) -> Json:
    changes = checked(_DEPLOYMENT, call.body, strict=False)
    return {"software_deployment": software.update_deployment(call.caller, key, changes)}


@routes.on("DELETE", "/software_deployments/{key}", WRITE, "software_deployments:delete")
async def delete_deployment(call: ApiRequest, key: str) -> Reply:
    software.delete_deployment(call.caller, key)
    return Reply(204)
