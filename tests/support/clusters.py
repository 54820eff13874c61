"""Specs, and what the tests of clusters do again and again."""

import yaml

EVERYTHING = {
    "networks": [{"network": "net", "floating_network": "public"}],
    "block_device_mapping_v2": [
        {"source_type": "blank", "destination_type": "volume", "volume_size": 1}
    ],
}
BALANCING = {"pool": {"subnet": "sub"}, "vip": {"subnet": "sub"}, "health_monitor": {}}
NETWORK = {
    "net": {"type": "OS::Neutron::Net", "properties": {"name": "net"}},
    "sub": {
        "type": "OS::Neutron::Subnet",
        "properties": {"name": "sub", "network": {"get_resource": "net"}, "cidr": "10.9.0.0/20"},
    },
    "router": {
        "type": "OS::Neutron::Router",
        "properties": {"external_gateway_info": {"network": "public"}},
    },
    "interface": {
        "type": "OS::Neutron::RouterInterface",
        "properties": {"router": {"get_resource": "router"}, "subnet": {"get_resource": "sub"}},
    },
}


def health(action="REBOOT", modes=("NODE_STATUS_POLLING",), recovery=None, **detection):
    listed = [mode if isinstance(mode, dict) else {"type": mode} for mode in modes]
    return {
        "detection": {"interval": 2, "detection_modes": listed, **detection},
        "recovery": {"actions": [{"name": action}], **(recovery or {})},
    }


class Fleet:
    """The cluster `web`, on a network of its own."""

    def __init__(self, world, *, on_own_network=True):
        self.world = world
        if on_own_network:
            world.apply(NETWORK, name="base")
        self.bare = world.holds()

    def spec(self, name, type_name, properties):
        path = self.world.folder / f"{name}.yaml"
        path.write_text(
            yaml.safe_dump({"type": type_name, "version": 1.0, "properties": properties})
        )
        return path

    def profile(self, **more):
        usual = {"flavor": "m1.tiny", "image": "cirros", "networks": [{"network": "net"}]}
        return self.spec("profile", "os.nova.server", usual | more)

    def arguments(self, size, profile=None, more=(), **policies):
        file = profile if hasattr(profile, "name") else self.profile(**profile or {})
        words = ["web", "--profile", file, "--yes", *more, *["--size", size] * (size is not None)]
        for name, properties in policies.items():
            type_name = f"senlin.policy.{name.rstrip('_')}"
            words += ["--policy", self.spec(name, type_name, properties)]
        return words

    def apply(self, *arguments, code=0, **policies):
        return self.world.cluster("apply", *self.arguments(*arguments, **policies)).expect(code)

    def do(self, command, *more, code=0):
        return self.world.cluster(command, "web", "--yes", *more).expect(code)

    def show(self):
        return self.world.cluster("show", "web", "--json").json()

    def events(self):
        return self.world.cluster("events", "web", "--json").json()

    def told(self, text):
        return [event for event in self.events() if text in event["status_reason"]]

    def servers(self):
        """By name, as Nova has them."""
        found = self.world.all("servers")
        assert len({each["name"] for each in found}) == len(found), "a node has two servers"
        return {each["name"]: each for each in sorted(found, key=lambda each: each["name"])}

    def ids(self):
        return {name: server["id"] for name, server in self.servers().items()}

    def addresses(self):
        return {
            each["addr"]
            for server in self.servers().values()
            for each in server["addresses"]["net"]
            if each["OS-EXT-IPS:type"] == "fixed"
        }

    def pooled(self):
        (pool,) = self.world.all("pools")
        return sorted(member["address"] for member in self.world.members(pool["id"]))

    def await_health(self, size, without=()):
        def is_whole():
            self.world.sleep(0.5)
            servers = self.world.all("servers")
            return (
                [each["status"] for each in servers] == ["ACTIVE"] * size
                and not {each["id"] for each in servers} & set(without)
                and self.show()["status"] == "ACTIVE"
            )

        self.world.until(is_whole)

    def assert_deletes_whole(self):
        self.do("delete")
        assert self.world.holds() == self.bare
