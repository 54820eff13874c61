"""Saves what a simulated cloud holds beside a state file, and puts it back."""

from dataclasses import asdict

from stoker.sim.api import User


def _tables(cloud):
    nova = cloud.nova
    return {**cloud.neutron.tables, **cloud.cinder.tables, **cloud.octavia.tables} | {
        "servers": nova.servers,
        "flavors": nova.flavors,
        "aggregates": nova.aggregates,
        "images": cloud.glance.images,
    }


def save(sim):
    keystone = sim.cloud.keystone
    return {
        "now": sim.now(),
        "users": [asdict(user) for user in keystone.users.values()],
        "grants": [[asdict(user), terms] for user, terms in keystone.grants.values()],
        "sessions": sorted(sim.cloud.nova.sessions),
        "tables": _tables(sim.cloud),
    }


def restore(sim, saved):
    cloud = sim.cloud
    cloud.keystone.users = users = {each["name"]: User(**each) for each in saved["users"]}
    cloud.keystone.grants = {terms["id"]: (User(**user), terms) for user, terms in saved["grants"]}
    cloud.admin, sim.project_id = users["admin"], users["demo"].project_id
    sim._users = users | {"user": users["demo"]}
    for name, table in _tables(cloud).items():
        table.clear()
        table.update(saved["tables"].get(name, {}))
    cloud.nova.sessions = set(map(tuple, saved["sessions"]))
    cloud.nova._aggregates_made = len(cloud.nova.aggregates)
    ports = cloud.neutron.tables["ports"].values()
    cloud.neutron._taken = {
        (a["subnet_id"], a["ip_address"]) for p in ports for a in p["fixed_ips"]
    }
    sim.sleep(saved["now"] - sim.now())
