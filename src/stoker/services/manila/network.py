"""Share networks, security services and share types."""

from collections.abc import Sequence

from stoker.base.values import NETWORK_OF_SUBNET, Json, Named, shaping
from stoker.cloud.service import Query
from stoker.drivers.base import READY, Condition, Item, Reading, State
from stoker.drivers.collection import DescribedDriver
from stoker.drivers.compare import metadata_changes
from stoker.drivers.hot_type import Expansion, ResourceType, same, with_name
from stoker.drivers.lookup import Lookup
from stoker.drivers.obstacle import Nature, Obstacle, openstack
from stoker.drivers.purge_rules import Delete, NotPurged
from stoker.schema import coerce
from stoker.schema.properties import Prop, PropertyError, flag, link, one_of, text_mapping
from stoker.schema.samples import example_of
from stoker.services.manila.dialect import MANILA
from stoker.services.manila.share import Share
from stoker.services.neutron.base import where

_NAME, _DESCRIPTION = Prop(doc="Its name."), Prop(unset="", doc="Free text about it.")


def _network(fields: Json, expansion: Expansion) -> Json:
    if "neutron_subnet_id" not in fields and "neutron_net_id" in fields:
        raise PropertyError(["neutron_subnet"], "is required with neutron_network")
    if subnet := fields.get("neutron_subnet_id"):
        of_subnet = Named(NETWORK_OF_SUBNET, subnet.name) if isinstance(subnet, Named) else subnet
        fields.setdefault("neutron_net_id", of_subnet)
    return with_name(fields, expansion)


class ShareNetwork(DescribedDriver):
    name, path, key, service = "share network", "/share-networks", "share_network", MANILA
    list_suffix, synchronous = "/detail", True
    hot_types = (
        ResourceType(
            "OS::Manila::ShareNetwork",
            {
                "name": _NAME,
                "description": _DESCRIPTION,
                "neutron_network": link(
                    "network",
                    api="neutron_net_id",
                    fixed=True,
                    untested="it follows from the subnet",
                    doc="The network that shares are served on.",
                ),
                "neutron_subnet": link(
                    "subnet", api="neutron_subnet_id", fixed=True, doc="Its subnet there."
                ),
                "security_services": Prop(
                    items=link("security service"), default=[], doc="What its shares log in with."
                ),
            },
            same("segmentation_id", "cidr", "ip_version", "network_type"),
            _network,
            doc="The place on a network where a project's shares are served.",
            example={"neutron_subnet": example_of("subnet")},
            can_be_external=True,
        ),
    )
    lookup = Lookup(("manila.share_network",))
    purge = Delete()

    def body(self, item: Item) -> Json:
        return {k: v for k, v in super().body(item).items() if k != "security_services"}

    async def _with_services(self, network: Json) -> Json:
        query = {"share_network_id": network["id"]}
        listed = await self.cloud.collect(MANILA, SecurityService.path, "security_services", query)
        return network | {"security_services": [each["id"] for each in listed]}

    async def with_parts(self, found: list[Json]) -> list[Json]:
        return [await self._with_services(each) for each in found]

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return [
            await self._with_services(found)
            if isinstance(found, dict)
            else found or await self._rest_of(item)
            for item, found in zip(items, await super().read(items), strict=True)
        ]

    async def _rest_of(self, item: Item) -> Json | None:
        """Its row goes at once. Its servers' ports go later, and would block their subnet."""
        if not (item.deleting and (subnet := item.seen.get("neutron_subnet_id"))):
            return None
        others = await self.listing(self.project_query())
        if any(each["neutron_subnet_id"] == subnet for each in others):
            return None
        ports = await where(self.cloud, "/ports", "network_id", [item.seen["neutron_net_id"]])
        is_left = any(port["device_owner"] == "manila:share" for port in ports)
        return item.seen | {"is_going": True} if is_left else None

    def condition(self, seen: Json) -> Condition:
        return (
            Condition(State.GOING, "Manila is removing its ports")
            if seen.get("is_going")
            else READY
        )

    async def update(self, item: Item, changes: Json) -> None:
        has = set(item.seen.get("security_services", ()))
        wanted = set(changes.get("security_services", has))
        for action, ids in (("remove", has - wanted), ("add", wanted - has)):
            for each in sorted(ids):
                body = {f"{action}_security_service": {"security_service_id": each}}
                await self.cloud.send(self.call("POST", item.id, "/action", body))
        if fields := {k: v for k, v in changes.items() if k != "security_services"}:
            await super().update(item, fields)

    async def obstacles(self, items: Sequence[Item]) -> list[list[Obstacle]]:
        shares = await self.peer(Share.name, Share).owned()
        return [
            [
                Obstacle.about(
                    each,
                    Nature.FOREIGN,
                    Share.name,
                    relation="is on the share network",
                    command=openstack("share delete", each["id"]),
                    leaving=each["status"] == "deleting",
                )
                for each in shares
                if each["share_network_id"] == item.id
            ]
            for item in items
        ]


def _security_service(fields: Json, expansion: Expansion) -> Json:
    expansion.here.secrets.add(fields.get("password"))
    return with_name(fields, expansion)


class SecurityService(DescribedDriver):
    name, path, key, service = "security service", "/security-services", "security_service", MANILA
    cli, list_suffix, synchronous, secret = "share security service", "/detail", True, ("password",)
    hot_types = (
        ResourceType(
            "OS::Manila::SecurityService",
            {
                "name": _NAME,
                "description": _DESCRIPTION,
                "type": one_of(
                    "ldap",
                    "kerberos",
                    "active_directory",
                    required=True,
                    fixed=True,
                    doc="Its sort.",
                ),
                "dns_ip": Prop(
                    unset=None, samples=["192.0.2.1", "192.0.2.2"], doc="Its DNS server."
                ),
                "server": Prop(unset=None, doc="Its host."),
                "domain": Prop(unset=None, doc="Its domain."),
                "user": Prop(unset=None, doc="The user that Manila logs in as."),
                "password": Prop(unset=None, doc="That user's password, which Stoker never shows."),
            },
            finish=_security_service,
            doc="A directory that the users of shares log in with.",
            example={"type": "ldap"},
        ),
    )
    lookup = Lookup()
    purge = Delete()


def _share_type(fields: Json, expansion: Expansion) -> Json:
    own = {
        name: str(fields.pop(name)) for name in ("driver_handles_share_servers", "snapshot_support")
    }
    return fields | {"extra_specs": shaping(fields["extra_specs"]) | own}


class ShareType(DescribedDriver):
    name, path, key, service = "share type", "/types", "share_type", MANILA
    synchronous, passing_refusals = True, ()
    hot_types = (
        ResourceType(
            "OS::Manila::ShareType",
            {
                "name": Prop(
                    required=True,
                    fixed=True,
                    samples=[
                        {"list_join": ["-", [{"get_param": "OS::stack_id"}, e]]} for e in "ab"
                    ],
                    doc="Its name, which is unique in the cloud.",
                ),
                "is_public": flag(
                    True,
                    api="share_type_access:is_public",
                    fixed=True,
                    doc="Whether all projects may use it.",
                ),
                "driver_handles_share_servers": Prop(
                    coerce.boolean, required=True, doc="Whether its shares need a share network."
                ),
                "snapshot_support": flag(True, doc="Whether its shares can have snapshots."),
                "extra_specs": Prop(text_mapping, default={}, doc="What a back end must offer."),
            },
            finish=_share_type,
            doc="A sort of share.",
            example={
                "name": {"get_param": "OS::project_id"},
                "driver_handles_share_servers": False,
            },
            is_for_admins=True,
        ),
    )
    lookup = Lookup(("manila.share_type",), filters_by_name=False)
    purge = NotPurged("it belongs to the whole cloud")

    def project_query(self) -> Query:
        return {"is_public": "all"}

    def claims(self, fields: Json) -> set[str]:
        return {f"share type:{fields['name']}"}

    def changes(self, item: Item, wanted: Json) -> Json:
        specs = metadata_changes(
            *(each["extra_specs"] for each in (item.seen, item.fields, wanted))
        )
        return {"extra_specs": specs} if specs else {}

    async def update(self, item: Item, changes: Json) -> None:
        await self.update_metadata(
            item, changes.get("extra_specs", {}), "extra_specs", "extra_specs"
        )
        if "description" in changes:
            await super().update(item, changes)
