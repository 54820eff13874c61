"""Instances, volumes, security groups and elastic IPs."""

from typing import Any

from stoker.base.values import EXTERNAL_NETWORK, Json, Named, present, shaping
from stoker.drivers.hot_type import Computed, Expansion, ResourceType
from stoker.schema import coerce
from stoker.schema.properties import TEXT, Prop, PropertyError, Schema, anything, flag, link, one_of
from stoker.schema.samples import example_of
from stoker.services.aws.fronts import AS_NATIVE, NOT_IN_HEAT, as_mapping, front, pairs
from stoker.services.cinder.volume import Volume
from stoker.services.neutron.security_group import SecurityGroup
from stoker.services.nova.server import Server
from stoker.services.nova.volume_attachment import VolumeAttachment

_DISK: Schema = {
    "SnapshotId": Prop(required=True, doc="The snapshot that it starts from."),
    "VolumeSize": Prop(coerce.integer, doc="Its size, in GB."),
    "DeleteOnTermination": flag(True, doc="Whether it is deleted with the instance."),
    **dict.fromkeys(("Iops", "VolumeType"), NOT_IN_HEAT),
}
_DEVICE: Schema = {
    "DeviceName": Prop(required=True, doc="Its name in the guest."),
    "Ebs": Prop(keys=_DISK, required=True, doc="The volume."),
    **dict.fromkeys(("NoDevice", "VirtualName"), NOT_IN_HEAT),
}
LAUNCH: Schema = {
    "ImageId": Prop(required=True, doc="Its image."),
    "InstanceType": Prop(required=True, doc="Its flavor."),
    "KeyName": Prop(doc="Its key pair."),
    "UserData": Prop(doc="Its user data."),
    "SecurityGroups": Prop(items=TEXT, doc="Its security groups."),
    "NovaSchedulerHints": pairs("Hints for Nova's scheduler."),
    "BlockDeviceMappings": Prop(items=Prop(keys=_DEVICE), doc="Volumes that are made for it."),
    **dict.fromkeys(("KernelId", "RamDiskId"), NOT_IN_HEAT),
}
_ATTACHED = {
    "Device": Prop(required=True, doc="Its name in the guest."),
    "VolumeId": Prop(required=True, doc="The volume."),
}
_INSTANCE: Schema = {
    **LAUNCH,
    "AvailabilityZone": Prop(doc="Its availability zone."),
    "SecurityGroupIds": Prop(items=TEXT, doc="More security groups."),
    "SubnetId": Prop(doc="The subnet that it gets a port on."),
    "NetworkInterfaces": Prop(
        items=Prop(anything), doc="Ports' ids, or mappings with `NetworkInterfaceId`."
    ),
    "Tags": pairs("Its metadata."),
    "Volumes": Prop(items=Prop(keys=_ATTACHED), doc="Volumes to attach."),
    **dict.fromkeys(("DisableApiTermination", "Monitoring", "PlacementGroupName"), NOT_IN_HEAT),
    **dict.fromkeys(("PrivateIpAddress", "SourceDestCheck", "Tenancy"), NOT_IN_HEAT),
}


def _instance(given: Json, expansion: Expansion) -> Json:
    for each in map(shaping, shaping(given.get("Volumes", []))):
        volume = (
            Named("volume", each["VolumeId"])
            if isinstance(each["VolumeId"], str)
            else each["VolumeId"]
        )
        tie = {"server_id": expansion.id, "volume_id": volume, "device": each["Device"]}
        expansion.add_like("volume", {"at": shaping(each["Device"])}, VolumeAttachment.name, tie)
    interfaces = [
        each if isinstance(each, dict) else {"NetworkInterfaceId": each}
        for each in shaping(given.get("NetworkInterfaces", []))
    ]
    interfaces.sort(key=lambda each: str(each.get("DeviceIndex", "")).zfill(4))
    networks = [{"port": each.get("NetworkInterfaceId")} for each in interfaces]
    groups = [
        *shaping(given.get("SecurityGroups", [])),
        *shaping(given.get("SecurityGroupIds", [])),
    ]
    devices = [
        {
            "device_name": each["DeviceName"],
            "snapshot_id": shaping(each["Ebs"])["SnapshotId"],
            "volume_size": each["Ebs"].get("VolumeSize"),
            "delete_on_termination": each["Ebs"]["DeleteOnTermination"],
        }
        for each in map(shaping, shaping(given.get("BlockDeviceMappings", [])))
    ]
    return {
        "image": given["ImageId"],
        "flavor": given["InstanceType"],
        "key_name": given.get("KeyName"),
        "user_data": given.get("UserData"),
        "availability_zone": given.get("AvailabilityZone"),
        "networks": networks or ([{"subnet": given["SubnetId"]}] if "SubnetId" in given else None),
        "security_groups": None if networks else groups or None,
        "metadata": as_mapping(given.get("Tags")),
        "scheduler_hints": as_mapping(given.get("NovaSchedulerHints")) or None,
        "block_device_mapping": devices or None,
    }


def _first_address(addresses: Json) -> str:
    return str(next((each["addr"] for some in addresses.values() for each in some), "0.0.0.0"))


_PERMISSION: Schema = {
    "IpProtocol": Prop(doc="The protocol."),
    "FromPort": Prop(coerce.integer, doc="The first port."),
    "ToPort": Prop(coerce.integer, doc="The last port."),
    "CidrIp": Prop(doc="The addresses at the other end."),
    "SourceSecurityGroupId": Prop(doc="Or the group at the other end."),
    "SourceSecurityGroupName": Prop(doc="The same, by name."),
    "SourceSecurityGroupOwnerId": NOT_IN_HEAT,
}


def _rule(direction: str, given: Json) -> Json:
    group = given.get("SourceSecurityGroupId") or given.get("SourceSecurityGroupName")
    ports = {"port_range_min": given.get("FromPort"), "port_range_max": given.get("ToPort")}
    return present(
        {
            "direction": direction,
            "protocol": None if given.get("IpProtocol") == "-1" else given.get("IpProtocol"),
            "remote_ip_prefix": given.get("CidrIp"),
            "remote_mode": "remote_group_id" if group else None,
            "remote_group_id": group,
        }
        | {name: port for name, port in ports.items() if port != -1}
    )


def _group(given: Json, expansion: Expansion) -> Json:
    return {
        "description": given["GroupDescription"],
        "rules": [
            _rule(direction, shaping(each))
            for direction in ("ingress", "egress")
            for each in shaping(given.get(f"SecurityGroup{direction.title()}", []))
        ],
    }


def _address(fields: Json, expansion: Expansion) -> Json:
    if server := fields.get("InstanceId"):
        tie = {"floatingip_id": expansion.id, "server_id": server}
        expansion.add("association", "floating ip association", tie, "InstanceId")
    return {"floating_network_id": Named(EXTERNAL_NETWORK, "")}


def _association(fields: Json, expansion: Expansion) -> Json:
    address: Any = fields.get("EIP") or fields.get("AllocationId")
    if not address or ("EIP" in fields and "AllocationId" in fields):
        raise PropertyError([], "need either EIP or AllocationId")
    for end in ("port_id", "server_id"):
        if end in fields:
            return {"floatingip_id": address, end: fields[end]}
    raise PropertyError([], "need InstanceId or NetworkInterfaceId")


_SOME_INSTANCE = {"ImageId": "cirros", "InstanceType": "m1.tiny", "SubnetId": example_of("subnet")}
_ROUTED = example_of(
    "router interface", router=example_of("router", external_gateway_info={"network": "public"})
)

HOT_TYPES = [
    front(
        "AWS::EC2::Instance",
        Server.hot_types[0],
        Server.name,
        _INSTANCE,
        _instance,
        _SOME_INSTANCE,
        {"AvailabilityZone": "OS-EXT-AZ:availability_zone"}
        | dict.fromkeys(
            ("PrivateDnsName", "PublicDnsName", "PrivateIp", "PublicIp"),
            Computed(_first_address, ("addresses",)),
        ),
        attribute_docs=dict.fromkeys(
            ("PrivateDnsName", "PublicDnsName", "PrivateIp", "PublicIp"), "Its first address."
        ),
    ),
    front(
        "AWS::EC2::Volume",
        Volume.hot_types[0],
        Volume.name,
        {
            "AvailabilityZone": Prop(required=True, doc="Its availability zone."),
            "Size": Prop(coerce.integer, doc="Its size, in GB."),
            "SnapshotId": Prop(doc="The backup that it is restored from."),
            "Tags": pairs("Its metadata."),
        },
        lambda given, _: {
            "availability_zone": given["AvailabilityZone"],
            "size": given.get("Size"),
            "backup_id": given.get("SnapshotId"),
            "metadata": as_mapping(given.get("Tags")),
        },
        {"AvailabilityZone": "nova", "Size": 1},
    ),
    front(
        "AWS::EC2::VolumeAttachment",
        VolumeAttachment.hot_types[0],
        VolumeAttachment.name,
        {"InstanceId": Prop(required=True, doc="The instance."), **_ATTACHED},
        lambda given, _: {
            "instance_uuid": given["InstanceId"],
            "volume_id": given["VolumeId"],
            "mountpoint": given["Device"],
        },
        {
            "InstanceId": example_of("server"),
            "VolumeId": example_of("volume"),
            "Device": "/dev/vdb",
        },
        reference="volume_id",
    ),
    front(
        "AWS::EC2::SecurityGroup",
        SecurityGroup.hot_types[0],
        SecurityGroup.name,
        {
            "GroupDescription": Prop(required=True, doc="Free text about it."),
            "VpcId": Prop(doc="It is ignored, since a group belongs to its project."),
            "SecurityGroupIngress": Prop(items=Prop(keys=_PERMISSION), doc="What may come in."),
            "SecurityGroupEgress": Prop(items=Prop(keys=_PERMISSION), doc="What may go out."),
        },
        _group,
        {
            "GroupDescription": "ssh",
            "SecurityGroupIngress": [{"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22}],
        },
    ),
    ResourceType(
        "AWS::EC2::EIP",
        {
            "Domain": one_of("vpc", untested="it is ignored", doc="It is ignored."),
            "InstanceId": Prop(
                names="server", untested=AS_NATIVE, doc="The instance that it leads to."
            ),
        },
        {"AllocationId": "id"},
        _address,
        kind="floating ip",
        reference="floating_ip_address",
        doc="A floating IP on the cloud's external network. Its `Ref` is the address.",
        example={},
    ),
    ResourceType(
        "AWS::EC2::EIPAssociation",
        {
            "EIP": Prop(names="floating ip", untested=AS_NATIVE, doc="The address."),
            "AllocationId": Prop(names="floating ip", untested=AS_NATIVE, doc="Or its id."),
            "InstanceId": link("server", api="server_id", untested=AS_NATIVE, doc="The instance."),
            "NetworkInterfaceId": link(
                "port", api="port_id", untested=AS_NATIVE, doc="Or the port."
            ),
        },
        finish=_association,
        kind="floating ip association",
        doc="Points an elastic IP at an instance.",
        example={
            "EIP": example_of("AWS::EC2::EIP"),
            "InstanceId": example_of("server"),
            "depends_on": [_ROUTED],
        },
    ),
]
