"""Fills the lab: `identity` before the services start, `resources` after, or an extra by name."""

import sys

import openstack
from layout import CORE, PASSWORD, PEERS, SERVICES, internal_url, public_url
from openstack.connection import Connection
from settings import PROJECTS

FLAVORS = {
    "m1.tiny": (1, 512, 1),
    "m1.small": (1, 2048, 20),
    "m1.medium": (2, 4096, 40),
    "m1.large": (4, 8192, 80),
}
SECOND_TYPES = {"cinder": ["volumev3"], "manila": ["shared-file-system"]}


def add_user(cloud: Connection, name: str, project: object, *roles: str) -> None:
    keystone = cloud.identity
    user = keystone.create_user(name=name, password=PASSWORD, domain_id="default")
    for role in roles:
        keystone.assign_project_role_to_user(project, user, next(keystone.roles(name=role)))


def register(cloud: Connection, name: str) -> None:
    """Gives a service its user and its place in the catalog."""
    keystone = cloud.identity
    project = next(keystone.projects(name="service", domain_id="default"))
    add_user(cloud, name, project, "admin", "service")
    kind, _, path = SERVICES[name]
    for catalog_type in (kind, *SECOND_TYPES.get(name, [])):
        service = keystone.create_service(name=name, type=catalog_type)
        for interface, url in (("public", public_url), ("internal", internal_url)):
            keystone.create_endpoint(
                service_id=service.id,
                interface=interface,
                region_id="RegionOne",
                url=url(name) + path,
            )


def identity(cloud: Connection) -> None:
    keystone = cloud.identity
    keystone.create_role(name="heat_stack_user")
    keystone.create_role(name="load-balancer_member")
    for name in PROJECTS:
        project = keystone.create_project(name=name, domain_id="default")
        add_user(cloud, name, project, "member", "load-balancer_member")
    keystone.create_project(name="service", domain_id="default")
    for name in (*CORE, *PEERS):
        if name != "keystone":
            register(cloud, name)
    domain = keystone.create_domain(name="heat")
    user = keystone.create_user(name="heat_domain_admin", password=PASSWORD, domain_id=domain.id)
    keystone.assign_domain_role_to_user(domain, user, next(keystone.roles(name="admin")))


def resources(cloud: Connection) -> None:
    for name, (vcpus, ram, disk) in FLAVORS.items():
        cloud.compute.create_flavor(name=name, vcpus=vcpus, ram=ram, disk=disk)
    for name in ("cirros", "ubuntu"):
        cloud.image.create_image(
            name, data=b"\0" * 1024, disk_format="raw", container_format="bare", visibility="public"
        )
    public = cloud.network.create_network(name="public", is_router_external=True)
    cloud.network.create_subnet(
        name="public-subnet",
        network_id=public.id,
        ip_version=4,
        cidr="198.18.0.0/20",
        is_dhcp_enabled=False,
    )
    for name in PROJECTS:
        project = cloud.identity.find_project(name).id
        network = cloud.network.create_network(name="private", project_id=project)
        cloud.network.create_subnet(
            name="private-subnet",
            network_id=network.id,
            ip_version=4,
            cidr="10.200.0.0/20",
            project_id=project,
        )
    cloud.block_storage.create_type(name="multiattach", extra_specs={"multiattach": "<is> True"})
    cloud.compute.create_aggregate(name="freepool")


def manila(cloud: Connection) -> None:
    register(cloud, "manila")
    for name, has_servers in (("default", False), ("networked", True)):
        specs = {
            "driver_handles_share_servers": has_servers,
            "snapshot_support": True,
            "create_share_from_snapshot_support": True,
        }
        body = {"share_type": {"name": name, "extra_specs": specs}}
        cloud.session.post(internal_url("manila") + "/v2/types", json=body)


def catalog(cloud: Connection) -> None:
    # Neutron loads its policy at its first request, and refuses others that come meanwhile.
    list(cloud.network.networks(name="public"))
    for service in cloud.identity.services():
        is_listed = service.name not in sys.argv[2:]
        if service.name in SERVICES and service.is_enabled != is_listed:
            cloud.identity.update_service(service, is_enabled=is_listed)


if __name__ == "__main__":
    part, admin = sys.argv[1], openstack.connect("lab-admin-direct")
    if step := {each.__name__: each for each in (identity, resources, manila, catalog)}.get(part):
        step(admin)
    else:
        register(admin, part)
