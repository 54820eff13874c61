"""A project's quotas in Nova, Cinder, Neutron and Octavia."""

from collections.abc import Sequence
from typing import ClassVar

from stoker.base.ref import Ref
from stoker.base.values import Json
from stoker.cloud.service import Call
from stoker.drivers.base import Item, Reading
from stoker.drivers.collection import segment
from stoker.drivers.compare import covers
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.keyed import KeyedDriver
from stoker.drivers.purge_rules import NotPurged
from stoker.schema.properties import Prop, Schema, at_least, link
from stoker.schema.samples import example_of
from stoker.services.cinder.dialect import CINDER
from stoker.services.neutron.dialect import NEUTRON
from stoker.services.nova.dialect import NOVA
from stoker.services.octavia.dialect import OCTAVIA


def _quota_type(service: str, limits: Schema) -> tuple[ResourceType]:
    project = link("project", required=True, fixed=True, doc="The project that it limits.")
    return (
        ResourceType(
            f"OS::{service}::Quota",
            {"project": project, **limits},
            finish=lambda fields, _: {k: v for k, v in fields.items() if k != "ignored"},
            doc=f"A project's quotas in {service}. Its delete resets all of them.",
            example={"project": example_of("project"), next(iter(limits)): 77},
            is_for_admins=True,
        ),
    )


def _limits(*names: str, **fields: str) -> dict[str, Prop]:
    return {
        name: at_least(
            -1,
            api=fields.get(name, ""),
            samples=[51234, 61234],
            doc=f"The limit on {name.replace('_', ' ')}, or -1 for none.",
        )
        for name in (*names, *fields)
    }


class _Quota(KeyedDriver):
    """A project always has quotas. They count as gone once a delete has made them the defaults."""

    path: ClassVar[str]
    key: ClassVar[str]
    defaults_path: ClassVar[str] = "/defaults"
    key_fields = ("project",)
    cli = "quota"
    has_natural_key = False  # To set them twice does no harm.
    purge = NotPurged("it is an operator's setting")

    def _call(self, method: str, fields: Json, tail: str = "", body: Json | None = None) -> Call:
        return Call(self.service, method, f"{self.path}/{segment(fields['project'])}{tail}", body)

    async def look(self, fields: Json) -> Json:
        live = (await self.cloud.get(self._call("GET", fields)))[self.key]
        usual = (await self.cloud.get(self._call("GET", fields, self.defaults_path)))[self.key]
        return {**live, "usual": {name: usual[name] for name in usual.keys() - {"id"}}}

    async def read(self, items: Sequence[Item]) -> list[Reading]:
        return [
            None if isinstance(found, dict) and item.deleting and _is_usual(found) else found
            for item, found in zip(items, await super().read(items), strict=True)
        ]

    async def find(self, items: Sequence[Item]) -> list[list[Json]]:
        found = zip(items, await super().find(items), strict=True)
        return [[e for e in some if covers(e, item.fields)] for item, some in found]

    def defaults_for(self, item: Item, wanted: Json) -> Json:
        return dict(item.seen["usual"])

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        return set()  # The services keep the quotas of a deleted project.

    async def put(self, fields: Json) -> None:
        if limits := {name: value for name, value in fields.items() if name != "project"}:
            await self.cloud.send(self._call("PUT", fields, body={self.key: limits}))

    async def delete(self, item: Item) -> None:
        await self.cloud.send(self._call("DELETE", item.fields))


def _is_usual(found: Json) -> bool:
    return all(found.get(name) in (value, None) for name, value in found["usual"].items())


_GONE_FROM_NOVA = (
    *("fixed_ips", "floating_ips", "security_groups", "security_group_rules", "injected_files"),
    *("injected_file_content_bytes", "injected_file_path_bytes"),
)


class NovaQuota(_Quota):
    name, service, path, key = "compute quota", NOVA, "/os-quota-sets", "quota_set"
    hot_types = _quota_type(
        "Nova",
        _limits("cores", "instances", "ram", "key_pairs", "metadata_items")
        | _limits("server_groups", "server_group_members")
        | dict.fromkeys(
            _GONE_FROM_NOVA,
            at_least(-1, api="ignored", doc="Nova no longer has it.", untested="it is ignored"),
        ),
    )


class CinderQuota(_Quota):
    name, service, path, key = "volume quota", CINDER, "/os-quota-sets", "quota_set"
    hot_types = _quota_type(
        "Cinder", _limits("volumes", "gigabytes", "snapshots", "backups", "backup_gigabytes")
    )


class NeutronQuota(_Quota):
    name, service, path, key = "network quota", NEUTRON, "/quotas", "quota"
    defaults_path = "/default"
    hot_types = _quota_type(
        "Neutron",
        _limits("network", "subnet", "subnetpool", "port", "router", "floatingip", "rbac_policy")
        | _limits("security_group", "security_group_rule"),
    )


class OctaviaQuota(_Quota):
    name, service, path, key = "load balancer quota", OCTAVIA, "/lbaas/quotas", "quota"
    defaults_path = "/default"
    hot_types = _quota_type(
        "Octavia",
        _limits("listener", "pool", "member")
        | _limits(loadbalancer="load_balancer", healthmonitor="health_monitor"),
    )
