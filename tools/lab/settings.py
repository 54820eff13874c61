"""Writes clouds.yaml, and the configuration of the default services and the peers."""

import json
import shutil

from layout import (
    COMPUTE_HOSTS,
    DATA,
    ETC,
    INNER,
    MARIADB,
    MEMCACHED,
    PASSWORD,
    RABBIT,
    SENLIN_VENV,
    VENV,
    internal_url,
    public_port,
    public_url,
)

Sections = dict[str, dict[str, object]]
AUTH_URL = internal_url("keystone") + "/v3"
TRANSPORT = f"rabbit://guest:guest@127.0.0.1:{RABBIT}/"
PROJECTS = ("demo", "other")


def database(name: str) -> dict[str, object]:
    return {
        "connection": f"mysql+pymysql://root@127.0.0.1:{MARIADB}/{name}?charset=utf8",
        "max_pool_size": 20,
    }


def account(user: str) -> dict[str, object]:
    return {
        "auth_type": "password",
        "auth_url": AUTH_URL,
        "username": user,
        "password": PASSWORD,
        "user_domain_name": "Default",
        "project_name": "service",
        "project_domain_name": "Default",
        "region_name": "RegionOne",
        "valid_interfaces": "internal",
    }


def common(name: str) -> Sections:
    return {
        "DEFAULT": {
            "transport_url": TRANSPORT,
            "control_exchange": name,
            "host": "lab",
            "my_ip": "127.0.0.1",
            "state_path": DATA / name,
            "use_stderr": True,
            "auth_strategy": "keystone",
            "rpc_response_timeout": 180,
        },
        "database": database(name),
        "oslo_concurrency": {"lock_path": DATA / name},
        "oslo_messaging_rabbit": {"heartbeat_timeout_threshold": 0},
        "oslo_messaging_notifications": {"driver": "noop"},
        "keystone_authtoken": account(name)
        | {
            "www_authenticate_uri": public_url("keystone") + "/v3",
            "interface": "internal",
            "memcached_servers": f"127.0.0.1:{MEMCACHED}",
            "service_token_roles": "service",
            "service_token_roles_required": True,
        },
    }


def specific() -> dict[str, Sections]:
    trustee = {
        "auth_type": "password",
        "auth_url": AUTH_URL,
        "password": PASSWORD,
        "user_domain_id": "default",
    }
    return {
        "keystone": {
            "fernet_tokens": {"key_repository": DATA / "keystone/fernet"},
            "fernet_receipts": {"key_repository": DATA / "keystone/fernet"},
            "credential": {"key_repository": DATA / "keystone/credential"},
            "auth": {"methods": "password,token,application_credential,totp"},
            "identity": {"password_hash_rounds": 4},
            "cache": {
                "enabled": True,
                "backend": "dogpile.cache.pymemcache",
                "memcache_servers": f"127.0.0.1:{MEMCACHED}",
            },
        },
        "placement": {"placement_database": database("placement")},
        "glance": {
            "DEFAULT": {"enabled_backends": "files:file"},
            "glance_store": {"default_backend": "files"},
            "files": {"filesystem_store_datadir": DATA / "glance/images"},
            "os_glance_tasks_store": {"filesystem_store_datadir": DATA / "glance/tasks"},
            "os_glance_staging_store": {"filesystem_store_datadir": DATA / "glance/staging"},
            # Tests serve the images to import on loopback, at any port.
            "import_filtering_opts": {"allowed_hosts": "[127.0.0.1]", "allowed_ports": "[]"},
            "paste_deploy": {
                "flavor": "keystone",
                "config_file": VENV / "etc/glance/glance-api-paste.ini",
            },
        },
        "nova": {
            "DEFAULT": {
                "compute_driver": "lab.Hypervisor",
                "vif_plugging_is_fatal": False,
                "vif_plugging_timeout": 0,
                "service_down_time": 180,
                "report_interval": 30,
                "max_concurrent_builds": 20,
                "sync_power_state_interval": -1,
                "update_resources_interval": 600,
                "block_device_allocate_retries_interval": 1,
            },
            "api_database": database("nova_api"),
            "wsgi": {"api_paste_config": VENV / "etc/nova/api-paste.ini"},
            "conductor": {"workers": 1},
            "scheduler": {"workers": 1},
            # A host fails its servers while it remembers a provider that a test has deleted.
            "compute": {"resource_provider_association_refresh": 3},
            "vnc": {"enabled": False},
            "filter_scheduler": {
                "available_filters": [
                    "nova.scheduler.filters.all_filters",
                    "blazarnova.scheduler.filters.blazar_filter.BlazarFilter",
                ],
                "enabled_filters": "ComputeFilter,ServerGroupAntiAffinityFilter,"
                "ServerGroupAffinityFilter,BlazarFilter",
            },
            "quota": {
                "instances": -1,
                "cores": -1,
                "ram": -1,
                "key_pairs": -1,
                "server_groups": -1,
                "server_group_members": -1,
            },
            "placement": account("nova"),
            "neutron": account("nova")
            | {"endpoint_override": f"http://127.0.0.1:{INNER['neutron']}"},
            "keystone": account("nova"),
            "glance": {"valid_interfaces": "internal"},
            "cinder": account("nova")
            | {
                "catalog_info": "block-storage::internalURL",
                "endpoint_template": f"http://127.0.0.1:{INNER['cinder']}/v3/%(project_id)s",
            },
            "service_user": account("nova") | {"send_service_user_token": True},
        },
        "cinder": {
            "DEFAULT": {
                "api_paste_config": VENV / "etc/cinder/api-paste.ini",
                "resource_query_filters_file": VENV / "etc/cinder/resource_filters.json",
                "enabled_backends": "lab",
                "backup_manager": "labdrivers.backups.Manager",
                "backup_driver": "labdrivers.backups.Backups",
                "quota_volumes": -1,
                "quota_snapshots": -1,
                "quota_gigabytes": -1,
                "service_down_time": 180,
                "glance_api_servers": internal_url("glance"),
                "verify_glance_signatures": "disabled",
            },
            "lab": {"volume_driver": "labdrivers.storage.Storage", "target_helper": "fake"},
            "nova": account("cinder") | {"interface": "internal"},
            "service_user": account("cinder") | {"send_service_user_token": True},
        },
        "neutron": {
            "DEFAULT": {
                "core_plugin": "ml2",
                "service_plugins": "router,trunk,qos,port_forwarding,segments,metering,vpnaas",
                "api_paste_config": VENV / "etc/neutron/api-paste.ini",
                "dhcp_agent_notification": False,
                "rpc_workers": 0,
                "router_auto_schedule": False,
                "network_auto_schedule": False,
            },
            "ml2": {
                "type_drivers": "local,flat,vlan,vxlan",
                "tenant_network_types": "vxlan",
                "project_network_types": "vxlan",
                "mechanism_drivers": "lab",
                "extension_drivers": "port_security,qos",
            },
            "ml2_type_vlan": {"network_vlan_ranges": "physnet1,physnet2"},
            "service_providers": {"service_provider": "VPN:lab:labdrivers.vpn.Tunnels:default"},
            "ml2_type_vxlan": {"vni_ranges": "1:2000"},
            "quotas": {
                f"quota_{kind}": -1
                for kind in (
                    "network",
                    "subnet",
                    "port",
                    "router",
                    "floatingip",
                    "security_group",
                    "security_group_rule",
                )
            },
            "nova": account("neutron") | {"endpoint_type": "internal"},
            "placement": account("neutron") | {"endpoint_type": "internal"},
        },
        "octavia": {
            "oslo_messaging": {"topic": "octavia_prov"},
            "certificates": {
                "cert_manager": "lab",
                "server_certs_key_passphrase": "0123456789abcdef0123456789abcdef",
                "ca_certificate": DATA / "octavia/ca.pem",
                "ca_private_key": DATA / "octavia/ca.key",
            },
            "controller_worker": {
                "amphora_driver": "amphora_noop_driver",
                "compute_driver": "compute_noop_driver",
                "network_driver": "lab",
                "image_driver": "image_noop_driver",
                "amp_active_wait_sec": 1,
                "workers": 1,
                "amp_image_tag": "amphora",
                "client_ca": DATA / "octavia/ca.pem",
            },
            "health_manager": {"heartbeat_key": "lab"},
            "service_auth": account("octavia"),
            "neutron": account("octavia"),
        },
        "heat": {
            "DEFAULT": {
                "num_engine_workers": 2,
                "stack_user_domain_name": "heat",
                "stack_domain_admin": "heat_domain_admin",
                "stack_domain_admin_password": PASSWORD,
                "auth_encryption_key": "0123456789abcdef0123456789abcdef",
                "heat_metadata_server_url": internal_url("heat"),
                "heat_waitcondition_server_url": internal_url("heat") + "/v1/waitcondition",
                "environment_dir": DATA / "heat",
                "region_name_for_services": "RegionOne",
            },
            "paste_deploy": {"api_paste_config": VENV / "etc/heat/api-paste.ini"},
            "trustee": trustee | {"username": "heat"},
            "clients_keystone": {"auth_uri": AUTH_URL},
        },
        "blazar": {
            "DEFAULT": {
                "os_auth_host": "127.0.0.1",
                "os_auth_prefix": "",
                "os_auth_port": internal_url("keystone").rsplit(":", 1)[1],
                "os_admin_username": "blazar",
                "os_admin_password": PASSWORD,
                "os_admin_project_name": "service",
                "os_region_name": "RegionOne",
            },
            "manager": {
                "plugins": "physical.host.plugin,virtual.instance.plugin,virtual.floatingip.plugin"
            },
            "nova": {"endpoint_type": "public"},
        },
        "senlin": {
            "senlin_api": {
                "api_paste_config": SENLIN_VENV / "etc/senlin/api-paste.ini",
                "bind_host": "127.0.0.1",
                "workers": 1,
                "bind_port": internal_url("senlin").rsplit(":", 1)[1],
            },
            "DEFAULT": {"health_check_interval_min": 5},
            "authentication": {
                "auth_url": AUTH_URL,
                "service_username": "senlin",
                "service_password": PASSWORD,
                "service_project_name": "service",
            },
        },
    }


def render(*layers: Sections) -> str:
    merged: Sections = {}
    for layer in layers:
        for section, options in layer.items():
            merged.setdefault(section, {}).update(options)
    lines = []
    for section, options in merged.items():
        lines.append(f"[{section}]")
        for key, value in options.items():
            lines += [f"{key} = {one}" for one in (value if isinstance(value, list) else [value])]
    return "\n".join(lines) + "\n"


def cloud(user: str, port: int, interface: str) -> dict[str, object]:
    return {
        "region_name": "RegionOne",
        "interface": interface,
        "auth": {
            "auth_url": f"http://127.0.0.1:{port}/v3",
            "username": user,
            "password": PASSWORD,
            "project_name": user,
            "user_domain_name": "Default",
            "project_domain_name": "Default",
        },
    }


def write_services(own: dict[str, Sections]) -> None:
    for name, sections in own.items():
        (DATA / name).mkdir(parents=True, exist_ok=True)
        (ETC / f"{name}.conf").write_text(render(common(name), sections))


def write(variants: list[str]) -> None:
    extra = specific()
    neutron = extra["neutron"]
    if "zones" in variants:
        extra["nova"]["cinder"]["cross_az_attach"] = False
        cinder = extra["cinder"]
        cinder["DEFAULT"]["enabled_backends"] = "lab,east"
        cinder["east"] = cinder["lab"] | {"backend_availability_zone": "east"}
    if "dns" in variants:
        neutron["DEFAULT"]["dns_domain"] = "lab.example."
    if {"dns", "dns-default"} & {*variants}:
        neutron["ml2"]["extension_drivers"] = "port_security,qos,dns"
    if "no-routers" in variants:
        neutron["DEFAULT"]["service_plugins"] = "trunk,qos"
    write_services(extra)
    shutil.copy(ETC / "glance.conf", ETC / "glance-api.conf")
    shutil.copy(VENV / "etc/nova/api-paste.ini", ETC / "api-paste.ini")
    for host in COMPUTE_HOSTS:
        (DATA / host / "instances").mkdir(parents=True, exist_ok=True)
        own = {"DEFAULT": {"host": host, "state_path": DATA / host}}
        (ETC / host).mkdir(exist_ok=True)
        (ETC / host / "nova.conf").write_text(render(common("nova"), extra["nova"], own))
    port, clouds = public_port("keystone"), {}
    for user in ("admin", *PROJECTS):
        clouds[f"lab-{user}"] = cloud(user, port, "public")
        clouds[f"lab-{user}-direct"] = cloud(user, port + 1000, "internal")
    (ETC / "clouds.yaml").write_text(json.dumps({"clouds": clouds}, indent=2))
