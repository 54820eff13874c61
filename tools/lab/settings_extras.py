"""Writes the configuration of Designate, Barbican, Swift, Manila and Aodh."""

import base64
import json
import shutil

from layout import DATA, ETC, MDNS, MEMCACHED, SWIFT_PORTS, VENV, internal_port, public_url
from settings import Sections, account, common, database, render, write_services

SWIFT_PIPELINE = (
    "catch_errors gatekeeper proxy_logging memcache listing_formats bulk tempurl authtoken "
    "keystoneauth copy slo dlo versioned_writes symlink proxy_logging"
)


def share_back_end(name: str, has_servers: bool) -> dict[str, object]:
    return {
        "share_driver": "labdrivers.shares.Shares",
        "share_backend_name": name,
        "driver_handles_share_servers": has_servers,
        "dummy_driver_default_driver_method_delay": 0,
        "dummy_driver_driver_methods_delays": "create_share:0",  # Replaces its list of delays.
    }


def specific() -> dict[str, Sections]:
    return {
        "designate": {
            "storage:sqlalchemy": database("designate"),
            "service:central": {"workers": 1},
            "service:producer": {"workers": 1},
            "service:mdns": {"workers": 1, "listen": f"127.0.0.1:{MDNS}", "threads": 10},
            # mdns stands in for the nameservers. It answers for a zone until the zone's delete
            # has ended, so a delete must not wait for any nameserver to forget the zone.
            "service:worker": {
                "workers": 1,
                "threshold_percentage": 0,
                "poll_delay": 0,
                "poll_retry_interval": 1,
            },
            "producer_task:increment_serial": {"interval": 2},
            "producer_task:delayed_notify": {"interval": 10},
            "heartbeat_emitter": {"heartbeat_interval": 300},
        },
        "barbican": {
            "DEFAULT": {"host_href": public_url("barbican")},
            "simple_crypto_plugin": {"kek": base64.urlsafe_b64encode(b"0" * 32).decode()},
        },
        "manila": {
            "DEFAULT": {
                "api_paste_config": VENV / "etc/manila/api-paste.ini",
                "enabled_share_backends": "plain,networked",
                "default_share_type": "default",
                "service_down_time": 180,
            },
            "plain": share_back_end("plain", has_servers=False),
            "networked": share_back_end("networked", has_servers=True)
            | {"admin_network_config_group": "admin_network"},
            "admin_network": {
                "network_api_class": "manila.network.standalone_network_plugin."
                "StandaloneNetworkPlugin",
                "standalone_network_plugin_gateway": "198.19.0.1",
                "standalone_network_plugin_mask": 20,
            },
            "neutron": account("manila") | {"endpoint_type": "internalURL"},
        },
        "aodh": {
            "api": {"paste_config": next(VENV.glob("lib/*/site-packages/aodh/api/api-paste.ini"))},
            "service_credentials": account("aodh") | {"interface": "internal"},
        },
    }


def write_designate() -> None:
    folder = ETC / "designate"
    folder.mkdir(exist_ok=True)
    shutil.copy(ETC / "designate.conf", folder)
    shutil.copy(VENV / "etc/designate/api-paste.ini", folder)
    mdns = {"host": "127.0.0.1", "port": MDNS}
    pool = {
        "name": "default",
        "ns_records": [{"hostname": "ns1.lab.example.", "priority": 1}],
        "nameservers": [mdns],
        "targets": [{"type": "fake", "masters": [mdns], "options": mdns}],
    }
    (folder / "pools.yaml").write_text(json.dumps([pool]))


def swift_server(kind: str, port: int, filters: str = "") -> Sections:
    return {
        "DEFAULT": {
            "bind_ip": "127.0.0.1",
            "bind_port": port,
            "workers": 0,
            "user": "root",
            "swift_dir": ETC / "swift",
            "devices": DATA / "swift",
            "mount_check": False,
        },
        "pipeline:main": {"pipeline": f"{filters} {kind}-server"},
        f"app:{kind}-server": {"use": f"egg:swift#{kind}"},
    } | {f"filter:{name}": {"use": f"egg:swift#{name}"} for name in filters.split()}


def write_swift() -> None:
    proxy = swift_server("proxy", internal_port("swift"), SWIFT_PIPELINE)
    # Temporary URLs and public containers are used without a token.
    proxy["filter:authtoken"] = common("swift")["keystone_authtoken"] | {
        "paste.filter_factory": "keystonemiddleware.auth_token:filter_factory",
        "delay_auth_decision": True,
    }
    proxy["filter:keystoneauth"] |= {"operator_roles": "member", "reseller_admin_role": "admin"}
    proxy["filter:memcache"] |= {"memcache_servers": f"127.0.0.1:{MEMCACHED}"}
    proxy["filter:versioned_writes"] |= {
        "allow_versioned_writes": True,
        "allow_object_versioning": True,
    }
    proxy["app:proxy-server"] |= {
        "account_autocreate": True,
        "conn_timeout": 10,
        "node_timeout": 60,
    }
    files = {kind: swift_server(kind, port) for kind, port in SWIFT_PORTS.items()}
    files |= {"proxy": proxy, "swift": {"swift-hash": {"swift_hash_path_suffix": "lab"}}}
    (ETC / "swift").mkdir(exist_ok=True)
    (DATA / "swift/disk").mkdir(parents=True, exist_ok=True)
    for name, sections in files.items():
        (ETC / f"swift/{name}.conf").write_text(render(sections))


def write() -> None:
    write_services(specific())
    write_designate()
    write_swift()
