"""How an existing server, with its ports and volumes, is written in a generated template."""

from collections.abc import Iterable

from stoker.base.values import Json
from stoker.drivers.base import Driver, Located
from stoker.drivers.collection import RestDriver
from stoker.drivers.description import Chosen, Description, FoundObject
from stoker.services.neutron.base import where
from stoker.services.nova.server_parts import DEVICES
from stoker.services.nova.server_volumes import attached_ids, attachment_id


def _root_volume(server: Json, volumes: Iterable[Json]) -> str:
    """Only an admin is told the root device, but it is the first by name."""
    devices = [
        (record["device"] or "~", volume["id"])
        for volume in volumes
        for record in volume["attachments"]
        if record["server_id"] == server["id"] and volume["bootable"] == "true"
    ]
    return "" if server["image"] or not devices else str(min(devices)[1])


def attachments_among(chosen: Chosen) -> list[FoundObject]:
    volumes = chosen.of("volume")
    return [
        FoundObject("volume attachment", {"id": attachment_id(fields)}, fields)
        for server in chosen.of("server").values()
        for volume_id in attached_ids(server)
        if volume_id in volumes and volume_id != _root_volume(server, volumes.values())
        for fields in [{"server_id": server["id"], "volume_id": volume_id}]
    ]


async def describe_server(driver: Driver, server: Json, chosen: Chosen) -> Description:
    described = Description(driver.as_fields(server))
    fields = described.fields
    fields["config_drive"] = fields["config_drive"] or None
    fields["OS-DCF:diskConfig"] = "AUTO" if server.get("OS-DCF:diskConfig") == "AUTO" else None
    if "user_data" in fields:
        fields["user_data_format"] = "RAW"
    elif chosen.is_copy:
        described.omissions.append("Nova does not show its user data, so its copy has none")
    if not fields["flavorRef"]:
        fields["flavorRef"] = server["flavor"]["original_name"]
    if not server["image"]:
        volumes = await driver.peer("volume", RestDriver).fetch(attached_ids(server))
        root = _root_volume(server, filter(None, volumes.values()))
        fields[DEVICES] = [{"volume_id": root, "boot_index": 0}]
    for group in chosen.of("server group").values():
        if server["id"] in group["members"]:
            fields["os:scheduler_hints"] = {"group": group["id"]}
    await _describe_ports(driver, server, chosen, described)
    return described


async def _describe_ports(driver: Driver, server: Json, chosen: Chosen, into: Description) -> None:
    """Nova deletes the ports that it has made with their server, so they are written inside it."""
    ports = await driver.helpers_of(server["id"], "port")
    ports.sort(key=lambda port: (port["created_at"], port["id"]))
    is_plain = len({tuple(sorted(port["security_groups"])) for port in ports}) == 1 and not any(
        port["name"] or port.get("trunk_details") or chosen.is_owned("port", port) for port in ports
    )
    if not is_plain:
        networks = [{"port": port["id"]} for port in ports]
        into.fields["networks"] = networks or [{"allocate_network": "none"}]
        return
    addresses = await where(driver.cloud, "/floatingips", "port_id", [p["id"] for p in ports])
    floating = {e["port_id"]: e["id"] for e in addresses if e["id"] in chosen.of("floating ip")}
    into.fields |= {"security_groups": ports[0]["security_groups"], "networks": []}
    for port in ports:
        own = (await driver.peer("port", Driver).describe(Located(port, {}), chosen)).fields
        address = own["fixed_ips"][0].get("ip_address") if own["fixed_ips"] else None
        network = {"network": port["network_id"], "fixed_ip": address}
        extras = {"floating_ip": floating.get(port["id"]), "port_extra_properties": own}
        into.fields["networks"].append(network | extras)
        into.includes.append(port["id"])
