"""Random templates, and what the cloud has to hold once one is applied."""

from collections import Counter

from support.parts import PUBLIC_KEY, attr, resource

from .holdings import STRANGERS

PARTS = ("firewall", "router", "volume", "server", "balancer", "group", "ipv6", "key")
PARTS += ("dns", "secret", "container", "share", "alarm")
VOLUME_KEYS = ("volume", "volume2")
KEPT_SIZE = 2  # Only a server's volume that is not deleted on termination has this size.
COLLECTIONS = {
    "OS::Neutron::Net": ["networks"],
    "OS::Neutron::Subnet": ["subnets"],
    "OS::Neutron::Router": ["routers"],
    "OS::Neutron::RouterInterface": ["ports"],
    "OS::Neutron::SecurityGroup": ["security_groups"],
    "OS::Neutron::Port": ["ports"],
    "OS::Neutron::Trunk": ["trunks"],
    "OS::Neutron::FloatingIP": ["floatingips"],
    "OS::Nova::Server": ["servers"],
    "OS::Nova::ServerGroup": ["server_groups"],
    "OS::Nova::KeyPair": ["keypairs"],
    "OS::Cinder::Volume": ["volumes"],
    "OS::Cinder::VolumeAttachment": ["attachments"],
    "OS::Octavia::LoadBalancer": ["loadbalancers", "ports"],
    "OS::Octavia::Listener": ["listeners"],
    "OS::Octavia::Pool": ["pools"],
    "OS::Octavia::HealthMonitor": ["healthmonitors"],
    "OS::Octavia::PoolMember": ["members"],
    "OS::Designate::Zone": ["designate zones"],
    "OS::Designate::RecordSet": ["designate recordsets"],
    "OS::Barbican::Secret": ["barbican secrets"],
    "OS::Barbican::GenericContainer": ["barbican containers"],
    "OS::Barbican::Order": ["barbican orders", "barbican secrets"],
    "OS::Swift::Container": ["swift containers"],
    "OS::Manila::Share": ["manila shares"],
    "OS::Aodh::EventAlarm": ["aodh alarms"],
}


def draw_theme(dice):
    """The chance of each part. Most stacks have data."""
    parts = [dice.choice(["volume", "volume", "server"]), *dice.sample(PARTS, dice.randint(0, 2))]
    return dict.fromkeys(parts, 0.85) | {"disks": dice.choice([0, 0.2, 0.9])}


class Design:
    """A small stack. A resource's key varies too, and a new key means a new object."""

    def __init__(self, dice, theme, stack):
        """Designs of one `theme` are alike, so that an update has something to keep."""
        self.stack = stack
        self.retains = self.protects = self._moves = self._image = None
        self.resources, self.census, self._facts = {}, Counter(), []
        self._dice, self._keys = dice, {}
        has = {part for part, chance in theme.items() if dice.random() < chance}
        self._network(has)
        if "volume" in has:
            self._volume()
        if "key" in has:
            name = f"{stack}-{self._key('key')}"
            self._add("key", "OS::Nova::KeyPair", name=name, public_key=PUBLIC_KEY)
        if "server" in has:
            self._server(has)
        if "balancer" in has:
            self._balancer()
        if "group" in has:
            self._group()
        self._other_services(has)

    @property
    def volume_path(self):
        return self._keys.get("volume")

    def _key(self, base):
        return self._keys.setdefault(base, base + self._dice.choice(["", "", "", "", "2"]))

    def _ref(self, base):
        return {"get_resource": self._key(base)}

    def _add(self, base, type_name, /, **properties):
        self.resources[self._key(base)] = resource(type_name, **properties)
        self.census.update(COLLECTIONS.get(type_name, []))

    def _hint(self, base, chance, **hints):
        """It gives whether the resource has got them."""
        if is_drawn := self._dice.random() < chance:
            metadata = self.resources[self._key(base)].setdefault("metadata", {"stoker": {}})
            metadata["stoker"] |= hints
        return is_drawn

    def _expect(self, fact, check):
        """The check gets a function that finds the object with a name, or the only one."""
        self._facts.append((fact, check))

    def _network(self, has):
        dice, ref = self._dice, self._ref
        prefix = {"network": "10.1", "network2": "10.2"}[self._key("network")]
        prefix += dice.choice([".0", ".0", ".1"]) if self._key("subnet") == "subnet" else ".2"
        self._add("network", "OS::Neutron::Net", name="network")
        self._add("subnet", "OS::Neutron::Subnet", network=ref("network"), cidr=f"{prefix}.0/24")
        if "ipv6" in has:
            modes = dict.fromkeys(("ipv6_ra_mode", "ipv6_address_mode"), "slaac")
            cidr = {"ipv6": "fd00:1::/64", "ipv62": "fd00:2::/64"}[self._key("ipv6")]
            terms = {"network": ref("network"), "cidr": cidr, "ip_version": 6}
            self._add("ipv6", "OS::Neutron::Subnet", **terms, **modes)
        address = {"subnet": ref("subnet")} | dice.choice([{}, {"ip_address": f"{prefix}.50"}])
        port = {"name": "port", "network": ref("network"), "fixed_ips": [address]}
        if "firewall" in has:
            protocols = dice.sample(["tcp", "udp", "icmp"], 2)
            rules = [{"protocol": each} for each in protocols]
            self._add("firewall", "OS::Neutron::SecurityGroup", rules=rules)
            port["security_groups"] = [ref("firewall")]
            self._expect(
                "the port has the group, with its rules",
                lambda the: (
                    the("ports", "port")["security_groups"] == [the("security_groups")["id"]]
                    and sorted(each["protocol"] or "" for each in the.rules())
                    == sorted(["", "", *protocols])
                ),
            )
        self._add("port", "OS::Neutron::Port", **port)
        self._expect(
            "the port has its address",
            lambda the: the.address().startswith(address.get("ip_address", f"{prefix}.")),
        )
        if "router" in has:
            way_out = {"network": "public"}
            self._add("router", "OS::Neutron::Router", external_gateway_info=way_out)
            ends = {"router": ref("router"), "subnet": ref("subnet")}
            self._add("uplink", "OS::Neutron::RouterInterface", **ends)
            if dice.random() < 0.7:
                self._address()

    def _address(self):
        terms = {"floating_network": "public"}
        if self._dice.random() < 0.3:
            ends = {"floatingip_id": self._ref("address"), "port_id": self._ref("port")}
            self._add("association", "OS::Neutron::FloatingIPAssociation", **ends)
        else:
            terms["port_id"] = self._ref("port")
        self._add("address", "OS::Neutron::FloatingIP", **terms)
        self._expect(
            "the floating IP leads to the port",
            lambda the: the("floatingips")["port_id"] == the("ports", "port")["id"],
        )

    def _volume(self):
        self._image = self._dice.choice([None, None, None, "cirros"])
        self.retains = self._dice.random() < 0.15
        policy = {"deletion_policy": "Retain"} if self.retains else {}
        terms = {"name": "volume", "size": 1, "image": self._image}
        self._add("volume", "OS::Cinder::Volume", **terms, **policy)
        (other,) = set(VOLUME_KEYS) - {self._key("volume")}
        self._moves = self._hint("volume", 0.5, moved_from=other)
        self.protects = self._hint("volume", 0.08, protect=True)

    def _disks(self, image):
        """A root volume, and perhaps one that outlives the server and one that does not."""
        kept = {"image": "cirros", "volume_size": KEPT_SIZE, "delete_on_termination": False}
        scratch = {"image": "cirros", "volume_size": 3, "delete_on_termination": True}
        more = [each | {"boot_index": -1} for each in (kept, scratch) if self._dice.random() < 0.4]
        disks = [{"image": image, "volume_size": 1, "delete_on_termination": True}, *more]
        self.census.update(["volumes", "attachments"] * len(disks))
        return disks

    def _server(self, has):
        dice, ref = self._dice, self._ref
        flavor, image = (
            dice.choice(["m1.tiny", "m1.small"]),
            dice.choice(["cirros", "cirros", "ubuntu"]),
        )
        terms = {"flavor": flavor, "image": image, "networks": [{"port": ref("port")}]}
        if "disks" in has:
            terms["block_device_mapping_v2"] = self._disks(terms.pop("image"))
        if has_own_port := dice.random() < 0.4:
            terms["networks"] = [{"subnet": ref("subnet")}]
            self.census["ports"] += 1
        if "key" in has:
            self._add("flock", "OS::Nova::ServerGroup", policies=["affinity"])
            terms |= {"key_name": ref("key"), "scheduler_hints": {"group": ref("flock")}}
        self._add("server", "OS::Nova::Server", **terms)
        self._expect("the server runs", lambda the: the("servers")["status"] == "ACTIVE")
        if not self._hint("server", 0.1, ignore_changes=["flavor"]):
            self._expect("it has its flavor", lambda the: the.flavor() == flavor)
        self._expect(
            "it has one port, and the right one",
            lambda the: [port["name"] != "port" for port in the.ports()] == [has_own_port],
        )
        if "volume" in has:
            ends = {"instance_uuid": ref("server"), "volume_id": ref("volume")}
            self._add("attachment", "OS::Cinder::VolumeAttachment", **ends)
            self._expect(
                "the volume is attached",
                lambda the: (the("servers")["id"], the("volumes", "volume")["id"]) in the.sessions,
            )

    def _balancer(self):
        ref, protocol = self._ref, self._dice.choice(["TCP", "HTTP"])
        self._add("balancer", "OS::Octavia::LoadBalancer", vip_subnet=ref("subnet"))
        terms = {"loadbalancer": ref("balancer"), "protocol": protocol, "protocol_port": 80}
        self._add("listener", "OS::Octavia::Listener", **terms)
        terms = {"listener": ref("listener"), "protocol": protocol, "lb_algorithm": "SOURCE_IP"}
        self._add("pool", "OS::Octavia::Pool", **terms)
        address = attr(self._key("port"), "fixed_ips", 0, "ip_address")
        terms = {"pool": ref("pool"), "address": address, "subnet": ref("subnet")}
        self._add("member", "OS::Octavia::PoolMember", protocol_port=80, **terms)
        self._expect(
            "the listener leads to the port",
            lambda the: (
                the("listeners")["default_pool_id"] == the("members")["pool_id"]
                and the("members")["address"] == the.address()
            ),
        )

    def _group(self):
        address = [{"subnet": self._ref("subnet")}]
        count, member = (
            self._dice.randint(0, 3),
            self._dice.choice(
                [
                    resource("OS::Cinder::Volume", size=1),
                    resource("OS::Neutron::Port", network=self._ref("network"), fixed_ips=address),
                ]
            ),
        )
        self._add("group", "OS::Heat::ResourceGroup", count=count, resource_def=member)
        self.census.update(COLLECTIONS[member["type"]] * count)

    def _other_services(self, has):
        dice, ref = self._dice, self._ref
        if "dns" in has:
            name = f"{self._key('zone')}.{self.stack}.test."
            self._add("zone", "OS::Designate::Zone", name=name, email="hostmaster@example.org")
            address = attr(self._key("port"), "fixed_ips", 0, "ip_address")
            terms = {"name": dice.choice(["www", "www", "app"]), "type": "A", "records": [address]}
            self._add("record", "OS::Designate::RecordSet", zone=ref("zone"), **terms)
            self._expect(
                "the record leads to the port",
                lambda the: the("designate recordsets")["records"] == [the.address()],
            )
        if "secret" in has:
            word = dice.choice(["first-word", "first-word", "second-word"])
            self._add("secret", "OS::Barbican::Secret", name="secret", payload=word)
            held = [{"name": "one", "ref": ref("secret")}]
            self._add("bundle", "OS::Barbican::GenericContainer", secrets=held)
            self._expect(
                "the container has the secret",
                lambda the: the("barbican containers")["secret_refs"][0]["secret_ref"].endswith(
                    the.secret(word)["id"]
                ),
            )
            if dice.random() < 0.5:
                self._add(
                    "order", "OS::Barbican::Order", type="key", algorithm="aes", bit_length=256
                )
        if "container" in has:
            readers = dice.choice([".r:*", None])
            self._add("files", "OS::Swift::Container", **{"X-Container-Read": readers})
            self._expect(
                "the container has its readers",
                lambda the: the("swift containers")["headers"].get("x-container-read") == readers,
            )
        if "share" in has:
            note = dice.choice(["one", "two"])
            self._add("share", "OS::Manila::Share", share_protocol="NFS", size=1, description=note)
            self._expect(
                "the share has its note", lambda the: the("manila shares")["description"] == note
            )
        if "alarm" in has:
            event = dice.choice(["compute.*", "volume.*"])
            self._add("alarm", "OS::Aodh::EventAlarm", event_type=event)
            self._expect(
                "the alarm has its event",
                lambda the: the("aodh alarms")["event_rule"]["event_type"] == event,
            )

    def drop_move(self):
        self._moves = not self.resources[self._key("volume")]["metadata"]["stoker"].pop(
            "moved_from"
        )

    def keeps_volume(self, path, found, other_paths):
        """Whether this design has the volume that now stands at `path`, and need not replace it."""
        key = self._keys.get("volume")
        is_moved = self._moves and path in VOLUME_KEYS and key not in other_paths
        return (path == key or is_moved) and bool(found.get("imageRef")) == bool(self._image)

    def check(self, cloud, held, *, ignore_extras=False):
        """`held` is what the cloud has of this stack, by collection."""
        counts = Counter({name: len(found) for name, found in held.items()})
        extra, missing = counts - self.census, self.census - counts
        assert not missing, f"untrue: it lacks {dict(missing)}"
        if extra and ignore_extras:
            return
        assert not extra, f"leaked: it has extra {dict(extra)}"
        for fact, check in self._facts:
            assert check(_Finder(cloud, held)), f"untrue: it is not so that {fact}"


class _Finder:
    def __init__(self, cloud, held):
        self._cloud, self._held = cloud, held
        self.sessions = cloud.nova.sessions

    def __call__(self, collection, name=None):
        (found,) = (each for each in self._held[collection] if name in (None, each.get("name")))
        return found

    def address(self):
        addresses = (each["ip_address"] for each in self("ports", "port")["fixed_ips"])
        return next((each for each in addresses if "." in each), "")

    def secret(self, payload):
        return next(
            (e for e in self._held["barbican secrets"] if e["payload"] == payload), {"id": "none"}
        )

    def flavor(self):
        return self._cloud.nova.flavors[self("servers")["flavor"]["id"]]["name"]

    def ports(self):
        return self._cloud.neutron.where("ports", device_id=self("servers")["id"])

    def rules(self):
        group = self("security_groups")["id"]
        rules = self._cloud.neutron.where("security_group_rules", security_group_id=group)
        return [each for each in rules if each["description"] != STRANGERS]
