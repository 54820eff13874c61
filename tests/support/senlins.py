"""Senlin's clusters: real ones on the lab, and in the simulation objects made as Senlin would."""

import uuid

from support.lab_world import LabWorld
from support.leases import iso


def senlin_of(world):
    return (RealSenlin if isinstance(world, LabWorld) else FakedSenlin)(world)


def spec(type_name, version=1.0, **properties):
    given = {name: value for name, value in properties.items() if value is not None}
    return {"type": type_name, "version": version, "properties": given}


class RealSenlin:
    def __init__(self, world):
        self.world = world

    def api(self, method, path, body=None):
        return next(iter(self.world.api("senlin", method, path, body).values()))

    def _wait(self):
        def is_idle():
            actions = self.api("GET", "/actions")
            assert not [each for each in actions if each["status"] == "FAILED"], actions
            return all(each["status"] == "SUCCEEDED" for each in actions)

        self.world.until(is_idle)

    def add(self, sort, name, **fields):
        path = "/policies" if sort == "policy" else f"/{sort}s"
        made = self.api("POST", path, {sort: {"name": name, **fields}})["id"]
        self._wait()
        return made

    def cluster(self, name, profile, size, policies=()):
        made = self.add("cluster", name, profile_id=profile, desired_capacity=0)
        orders = [{"policy_attach": {"policy_id": each, "enabled": True}} for each in policies]
        for order in (*orders, {"scale_out": {"count": size}}):
            self.api("POST", f"/clusters/{made}/actions", order)
            self._wait()
        return made

    def nodes(self):
        return self.api("GET", "/nodes")


class FakedSenlin:
    """It knows servers with one network, and the loadbalance and affinity policies."""

    def __init__(self, world):
        self.world, self.rows = world, world.cloud.senlin.rows

    def add(self, sort, name, **fields):
        now, world = iso(self.world.now()), self.world
        row = {"id": str(uuid.uuid4()), "name": name, "metadata": {}, "status": "ACTIVE"}
        row |= {"project": world.project_id, "user": world.user_id()}
        row |= {"init_at": now, "created_at": now, "params": {}} | fields
        self.rows["policies" if sort == "policy" else f"{sort}s"].append(row)
        if sort == "node":
            self._build({"cluster_id": "", "index": -1, "role": ""}, row)
        return row["id"]

    def _spec(self, key):
        rows = (*self.rows["profiles"], *self.rows["policies"])
        return next(each["spec"] for each in rows if each["id"] == key)

    def _named(self, collection, name):
        found = self.world.call(collection, "GET", f"?name={name}")[collection]
        return found[0]["id"]

    def _build(self, defaults, node):
        node |= defaults | node
        world, given = self.world, self._spec(node["profile_id"])["properties"]
        data, (network,) = node.setdefault("data", {}), given["networks"]
        made = world.make("ports", network_id=self._named("networks", network["network"]))
        port = world.get("ports", made)
        own = {key: port[key] for key in ("id", "network_id", "fixed_ips")} | {"remove": True}
        if public := network.get("floating_network"):
            ends = {"port_id": made, "floating_network_id": self._named("networks", public)}
            own["floating"] = {"id": world.make("floatingips", **ends), "remove": True}
        server = {k: given[k] for k in given.keys() & {"key_name"}}
        for disk in given.get("block_device_mapping_v2", ()):
            volume = world.make("volumes", size=disk["volume_size"], imageRef=disk["uuid"])
            server["block_device_mapping_v2"] = [disk | {"source_type": "volume", "uuid": volume}]
        server |= {"name": node["name"], "networks": [{"port": made}]}
        server |= {"flavorRef": world.flavor_id(given["flavor"])}
        server |= {"imageRef": self._named("images", given["image"])} if "image" in given else {}
        hints = {"group": group} if (group := data.get("placement", {}).get("servergroup")) else {}
        body = {"server": server, "os:scheduler_hints": hints}
        node["physical_id"] = world.call("servers", "POST", body=body)["server"]["id"]
        world.settle("servers", node["physical_id"])
        data["internal_ports"] = [own]

    def _attach(self, cluster, policy):
        world, given, made = self.world, self._spec(policy), {}
        if given["type"].endswith("affinity"):
            group = {"name": "server_group_x", "policy": "anti-affinity"}
            reply = world.call("os-server-groups", "POST", body={"server_group": group})
            made = {"inherited_group": False, "servergroup_id": reply["server_group"]["id"]}
        elif given["type"].endswith("loadbalance"):
            subnet, http = self._named("subnets", "sub"), {"protocol": "HTTP"}
            own = made["loadbalancer"] = world.make("loadbalancers", vip_subnet_id=subnet)
            own = made["listener"] = world.make(
                "listeners", loadbalancer_id=own, protocol_port=80, **http
            )
            made["pool"] = world.make("pools", listener_id=own, lb_algorithm="ROUND_ROBIN", **http)
        binding = {"id": str(uuid.uuid4()), "cluster_id": cluster, "policy_id": policy}
        binding |= {"enabled": True, "policy_type": f"{given['type']}-{given['version']}"}
        self.rows["cluster_policies"].append(binding | {"data": {"Policy": {"data": made}}})
        return made

    def cluster(self, name, profile, size, policies=()):
        sizes = {"desired_capacity": size, "min_size": 0, "max_size": -1, "timeout": 3600}
        key = self.add("cluster", name, profile_id=profile, **sizes)
        made = {k: v for each in policies for k, v in self._attach(key, each).items()}
        for index in range(1, size + 1):
            data = {"placement": {"zone": "nova", "servergroup": made.get("servergroup_id")}}
            place = {"cluster_id": key, "index": index, "data": data}
            self.add("node", f"node-{name}{index}", profile_id=profile, **place)
            if pool := made.get("pool"):
                (address,) = data["internal_ports"][0]["fixed_ips"]
                member = {"address": address["ip_address"], "subnet_id": address["subnet_id"]}
                body = {"member": member | {"protocol_port": 80}}
                reply = self.world.api("octavia", "POST", f"/pools/{pool}/members", body)
                data["lb_member"] = reply["member"]["id"]
                self.world.settle("pools", pool)
        return key

    def nodes(self):
        return self.rows["nodes"]
