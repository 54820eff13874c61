"""Fills a new lab: `identity` before the services start, `resources` after."""

import sys

import openstack
from layout import PASSWORD, SERVICES, internal_port, public_port
from settings import PROJECTS

FLAVORS = {
    "m1.tiny": (1, 512, 1),
    "m1.small": (1, 2048, 20),
    "m1.medium": (2, 4096, 40),
    "m1.large": (4, 8192, 80),
}


def identity(cloud: openstack.connection.Connection) -> None:
    keystone = cloud.identity
    keystone.create_role(name="heat_stack_user")
    keystone.create_role(name="load-balancer_member")
    roles = {role.name: role for role in keystone.roles()}

    def add_user(name: str, project: object, *role_names: str) -> None:
        user = keystone.create_user(name=name, password=PASSWORD, domain_id="default")
        for role in role_names:
            keystone.assign_project_role_to_user(project, user, roles[role])

    for name in PROJECTS:
        project = keystone.create_project(name=name, domain_id="default")
        add_user(name, project, "member", "load-balancer_member")
    service_project = keystone.create_project(name="service", domain_id="default")
    for name, (kind, _, path) in SERVICES.items():
        if name == "keystone":
            continue
        add_user(name, service_project, "admin", "service")
        for catalog_type in (kind, "volumev3") if name == "cinder" else (kind,):
            service = keystone.create_service(name=name, type=catalog_type)
            for interface, port in (("public", public_port), ("internal", internal_port)):
                keystone.create_endpoint(
                    service_id=service.id,
                    interface=interface,
                    region_id="RegionOne",
                    url=f"http://127.0.0.1:{port(name)}{path}",
                )
    domain = keystone.create_domain(name="heat")
    user = keystone.create_user(name="heat_domain_admin", password=PASSWORD, domain_id=domain.id)
    keystone.assign_domain_role_to_user(domain, user, roles["admin"])


def resources(cloud: openstack.connection.Connection) -> None:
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


def catalog(cloud: openstack.connection.Connection, *unlisted: str) -> None:
    for service in cloud.identity.services():
        is_listed = service.type not in unlisted
        if service.name in SERVICES and service.is_enabled != is_listed:
            cloud.identity.update_service(service, is_enabled=is_listed)


if __name__ == "__main__":
    part = {"identity": identity, "resources": resources, "catalog": catalog}[sys.argv[1]]
    part(openstack.connect("lab-admin-direct"), *sys.argv[2:])
