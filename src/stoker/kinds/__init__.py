"""Drivers for the sorts of cloud object. A new kind is one class, and one line here."""

from stoker.cloud.client import Cloud
from stoker.kinds import attachment, local, octavia, server, volume
from stoker.kinds.base import Kind
from stoker.kinds.neutron import networks, routers, security

KINDS: tuple[type[Kind], ...] = (
    local.Record,
    local.Group,
    networks.Network,
    networks.Subnet,
    networks.Port,
    networks.FloatingIp,
    routers.Router,
    routers.RouterInterface,
    security.SecurityGroup,
    security.SecurityGroupRule,
    server.Server,
    volume.Volume,
    attachment.VolumeAttachment,
    octavia.LoadBalancer,
    octavia.Listener,
    octavia.Pool,
    octavia.Member,
    octavia.HealthMonitor,
)


def bind(cloud: Cloud) -> dict[str, Kind]:
    """One instance of each kind, for one run."""
    kinds: dict[str, Kind] = {}
    kinds.update((kind.name, kind(cloud, kinds)) for kind in KINDS)
    return kinds
