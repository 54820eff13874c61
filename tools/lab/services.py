"""Creates each OpenStack service's database, and starts its processes."""

import sys
import urllib.error
import urllib.request
from functools import partial

from backing import query
from layout import (
    BIN,
    COMPUTE_HOSTS,
    DATA,
    ETC,
    LOG,
    PASSWORD,
    SENLIN_VENV,
    SOURCE,
    STATE,
    SWIFT_PORTS,
    VENV,
    internal_port,
    internal_url,
    public_port,
)
from packages import version_of
from processes import ENV, listens, once, pid_of, run, say, start, wait_until

WSGI = {
    "keystone": "keystone.wsgi.api",
    "placement": "placement.wsgi.api",
    "glance": "glance.wsgi.api",
    "neutron": "neutron.wsgi.api",
    "cinder": "cinder.wsgi.api",
    "nova": "nova.wsgi.osapi_compute",
    "octavia": "octavia.wsgi.api",
    "heat": "heat.wsgi.api",
    "blazar": "blazar.wsgi.api",
    "designate": "designate.wsgi.api",
    "barbican": f"config:{VENV}/etc/barbican/barbican-api-paste.ini",
    "manila": "manila.wsgi.api",
    "aodh": "aodh.wsgi.api",
    "gnocchi": "labdrivers.metrics",
}
DAEMONS = {
    "nova": ["nova-conductor", "nova-scheduler"],
    "cinder": ["cinder-scheduler", "cinder-volume", "cinder-backup"],
    "octavia": ["octavia-worker"],
    "heat": ["heat-engine"],
    "blazar": ["blazar-manager"],
    "senlin": ["senlin-api", "senlin-conductor", "senlin-engine", "senlin-health-manager"],
    "designate": ["designate-central", "designate-worker", "designate-producer", "designate-mdns"],
    "manila": ["manila-scheduler", "manila-share"],
    "aodh": ["aodh-notifier"],
}
MIGRATE = {
    "keystone": "keystone-manage db_sync",
    "placement": "placement-manage db sync",
    "glance": "glance-manage db_sync",
    "cinder": "cinder-manage db sync",
    "neutron": "neutron-db-manage upgrade heads",
    "nova": "nova-manage api_db sync",
    "octavia": "octavia-db-manage upgrade head",
    "heat": "heat-manage db_sync",
    "blazar": "blazar-db-manage upgrade head",
    "senlin": "senlin-manage db_sync",
    "designate": "designate-manage database sync",
    "barbican": "barbican-manage db upgrade",
    "manila": "manila-manage db sync",
    "aodh": "aodh-dbsync",
}
# These APIs take no --config-file, but look for their file in the home folder.
OWN_ENV = {name: {"HOME": str(ETC)} for name in ("barbican", "aodh", "gnocchi")}


def program(service: str, line: str) -> list[object]:
    name, *words = line.split()
    folder = SENLIN_VENV / "bin" if service == "senlin" else BIN
    return [folder / name, "--config-file", ETC / f"{service}.conf", *words]


def manage(service: str, line: str) -> None:
    run(*program(service, line), env=ENV | OWN_ENV.get(service, {}))


def answers(service: str) -> bool:
    if not pid_of(f"{service}-api"):
        sys.exit(f"lab: {service}-api died; see {LOG / f'{service}-api.log'}")
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            internal_url(service), timeout=120
        )
    except urllib.error.HTTPError as error:
        return error.code < 500
    except OSError:
        return False
    return True


def create_database(service: str) -> None:
    say(f"creating the {service} database")
    for name in ("nova_api", "nova", "nova_cell0") if service == "nova" else (service,):
        query(f"DROP DATABASE IF EXISTS {name}; CREATE DATABASE {name} CHARACTER SET utf8")
    for line in (MIGRATE[service], *after_migration(service)):
        manage(service, line)
    if service == "octavia":
        run(
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-subj",
            "/CN=lab",
            "-days",
            3650,
            "-keyout",
            DATA / "octavia/ca.key",
            "-out",
            DATA / "octavia/ca.pem",
        )


def after_migration(service: str) -> list[str]:
    owner = "--keystone-user root --keystone-group root"
    return {
        "nova": [
            "nova-manage cell_v2 map_cell0",
            "nova-manage cell_v2 create_cell --name cell1",
            "nova-manage db sync",
        ],
        "keystone": [
            f"keystone-manage fernet_setup {owner}",
            f"keystone-manage credential_setup {owner}",
            f"keystone-manage bootstrap --bootstrap-password {PASSWORD} "
            f"--bootstrap-public-url http://127.0.0.1:{public_port('keystone')}/v3 "
            f"--bootstrap-internal-url {internal_url('keystone')}/v3 "
            "--bootstrap-region-id RegionOne",
        ],
    }.get(service, [])


def migrate(service: str) -> None:
    """Creates the database, or upgrades it if the pinned packages have changed since."""
    marker = STATE / f"{service}.migrated"
    upgrade = partial(manage, service, MIGRATE[service])
    work = upgrade if marker.exists() else partial(create_database, service)
    once(marker, work, version_of("requirements*.txt"))


def start_script(name: str, script: str, *words: object, **env: object) -> None:
    start(name, BIN / "python", "-B", SOURCE / script, *words, **env)


def start_swift() -> None:
    once(
        STATE / "swift.rings",
        partial(run, BIN / "python", "-B", SOURCE / "serve_swift.py", "rings"),
    )
    for kind in SWIFT_PORTS:
        start_script(f"swift-{kind}", "serve_swift.py", kind)
    start_script("swift-api", "serve_swift.py", "proxy")
    for kind, port in SWIFT_PORTS.items():
        wait_until(f"swift-{kind}", partial(listens, port))


def start_services(*services: str) -> None:
    for service in services:
        if service in MIGRATE:
            migrate(service)
    say(f"starting {', '.join(services)}")
    for service in services:
        if service in WSGI:
            words = WSGI[service], internal_port(service), ETC / f"{service}.conf"
            start_script(f"{service}-api", "serve.py", *words, **OWN_ENV.get(service, {}))
        for daemon in DAEMONS.get(service, []):
            start(daemon, *program(service, daemon))
    if "swift" in services:
        start_swift()
    for service in services:
        wait_until(service, partial(answers, service))
    if "designate" in services:
        pool = f"designate-manage pool update --file {ETC}/designate/pools.yaml"
        once(STATE / "designate.pool", partial(manage, "designate", pool))
    if "manila" in services:
        # A share that is asked for before the back ends have reported ends in an error.
        reported = (
            "SELECT COUNT(*) FROM manila.services WHERE topic = 'manila-share' AND report_count"
        )
        wait_until("Manila's back ends", lambda: query(reported) == "2")


def start_compute_hosts() -> None:
    say("starting compute hosts")
    since = query("SELECT UTC_TIMESTAMP()")
    fresh = [host for host in COMPUTE_HOSTS if not pid_of(host)]
    for host in fresh:
        start(host, BIN / "nova-compute", "--config-file", ETC / host / "nova.conf")
    for host in fresh:
        reported = f"host = '{host}' AND updated_at >= '{since}'"
        wait_until(host, partial(query, f"SELECT 1 FROM nova.compute_nodes WHERE {reported}"))
    once(STATE / "hosts.mapped", partial(manage, "nova", "nova-manage cell_v2 discover_hosts"))
