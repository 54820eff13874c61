"""Drivers for the sorts of cloud object. A new kind is one class, and one line here."""

from stoker.cloud.client import Cloud
from stoker.kinds import (
    attachment,
    compute,
    copies,
    heat,
    leased,
    local,
    octavia,
    server,
    signalled,
    volume,
)
from stoker.kinds.base import Kind
from stoker.kinds.neutron import addresses, networks, routers, security

KINDS: tuple[type[Kind], ...] = (
    local.Record,
    local.Group,
    local.External,
    local.RandomString,
    local.GeneratedKey,
    local.Pause,
    local.Trial,
    signalled.WaitHandle,
    signalled.WaitCondition,
    signalled.Deployment,
    signalled.ScalingPolicy,
    signalled.Receiver,
    networks.Network,
    networks.Subnet,
    networks.SubnetPool,
    networks.Port,
    networks.Trunk,
    addresses.FloatingIp,
    addresses.Association,
    routers.Router,
    routers.RouterInterface,
    routers.RouterGateway,
    routers.Route,
    security.SecurityGroup,
    security.SecurityGroupRule,
    server.Server,
    compute.KeyPair,
    compute.ServerGroup,
    compute.Flavor,
    compute.Aggregate,
    leased.HostPool,
    leased.Placement,
    leased.LeasedServer,
    leased.LeaseImage,
    volume.Volume,
    attachment.VolumeAttachment,
    copies.Backup,
    copies.Snapshot,
    copies.Image,
    copies.ServerImage,
    heat.HeatStack,
    octavia.LoadBalancer,
    octavia.Listener,
    octavia.Pool,
    octavia.Member,
    octavia.HealthMonitor,
    octavia.L7Policy,
    octavia.L7Rule,
)


def bind(cloud: Cloud) -> dict[str, Kind]:
    """One instance of each kind, for one run."""
    kinds: dict[str, Kind] = {}
    kinds.update((kind.name, kind(cloud, kinds)) for kind in KINDS)
    return kinds
