"""The collections of Neutron, Octavia and Cinder that few templates use."""

from collections.abc import Mapping

from stoker.sim.api import ApiError, Json, Reply, Request, require_admin, route
from stoker.sim.cinder import Cinder
from stoker.sim.neutron import Neutron
from stoker.sim.octavia import Octavia
from stoker.sim.service import Service
from stoker.sim.tables import Table, Tables

QOS_RULES = ("bandwidth_limit", "dscp_marking", "minimum_bandwidth", "minimum_packet_rate")


def _with_tenant(found: Json) -> Json:
    return found | {"tenant_id": found["project_id"]}


def neutron_tables(neutron: Neutron) -> Tables:
    def vpn(
        key: str, plural: str, defaults: Json, keeps: Mapping[str, Table] | None = None
    ) -> Table:
        path = f"/vpn/{plural.replace('_', '-')}"
        return Table(path, key, defaults, plural, view=_with_tenant, keeps=keeps or {})

    ends = [
        vpn("ikepolicy", "ikepolicies", {}),
        vpn("ipsecpolicy", "ipsecpolicies", {}),
        vpn("vpnservice", "vpnservices", {"status": "PENDING_CREATE"}),
    ]
    usual = {"status": "DOWN", "auth_mode": "psk", "route_mode": "static"}
    labels = Table("/metering/metering-labels", "metering_label")
    policy = "qos_policy_id", neutron.tables["policies"]
    return Tables(
        neutron.cloud.new_object,
        *ends,
        vpn(
            "ipsec_site_connection",
            "ipsec_site_connections",
            usual,
            keeps={f"{e.key}_id": e for e in ends},
        ),
        labels,
        Table(
            "/metering/metering-label-rules",
            "metering_label_rule",
            parent=("metering_label_id", labels.rows),
            unique=("metering_label_id", "direction", "excluded", "remote_ip_prefix"),
        ),
        *(
            Table(
                f"/qos/policies/*/{each}_rules",
                f"{each}_rule",
                parent=policy,
                unique=(policy[0], "direction"),
            )
            for each in QOS_RULES
        ),
        Table(
            "/floatingips/*/port_forwardings",
            "port_forwarding",
            parent=("floatingip_id", neutron.tables["floatingips"]),
            unique=("floatingip_id", "protocol", "external_port"),
        ),
    )


def octavia_tables(octavia: Octavia) -> Tables:
    flavors = Table("/lbaas/flavorprofiles", "flavorprofile", is_global=True)
    zones = Table("/lbaas/availabilityzoneprofiles", "availability_zone_profile", is_global=True)
    return Tables(
        octavia.cloud.new_object,
        flavors,
        zones,
        Table(
            "/lbaas/flavors",
            "flavor",
            is_global=True,
            unique=("name",),
            keeps={"flavor_profile_id": flavors},
        ),
        Table(
            "/lbaas/availabilityzones",
            "availability_zone",
            id_field="name",
            is_global=True,
            unique=("name",),
            keeps={"availability_zone_profile_id": zones},
            view=lambda found: {name: value for name, value in found.items() if name != "id"},
        ),
    )


class VolumeTypes(Service):
    name = "cinder"

    def __init__(self, cinder: Cinder) -> None:
        super().__init__(cinder.cloud)
        usual: Json = {
            "is_public": True,
            "description": None,
            "extra_specs": {},
            "qos_specs_id": None,
        }
        self._types = Table(
            "/types",
            "volume_type",
            usual | {"access": [], "encryption": {}},
            is_global=True,
            unique=("name",),
            built_in=lambda: (
                usual | {"id": f"type-{n}", "name": e} for n, e in enumerate(cinder.types)
            ),
            on_create=lambda made: made.update(
                is_public=made.pop("os-volume-type-access:is_public", True)
            ),
        )
        self._qos = Table(
            "/qos-specs",
            "qos_specs",
            {"consumer": "back-end"},
            "qos_specs",
            is_global=True,
            view=_as_specs,
        )
        self._types.keeps = {"qos_specs_id": self._qos}
        self.more = Tables(self.cloud.new_object, self._types, self._qos)

    def _type(self, request: Request, key: str) -> Json:
        require_admin(request, "volume_extension:types_manage")
        return self._types.get(request.user, key)

    @route("POST", "/types/*/extra_specs")
    def set_specs(self, request: Request, key: str) -> Reply:
        self._type(request, key)["extra_specs"] |= request.body["extra_specs"]
        return 200, request.body

    @route("DELETE", "/types/*/extra_specs/*")
    def unset_spec(self, request: Request, key: str, name: str) -> Reply:
        del self._type(request, key)["extra_specs"][name]
        return 202, None

    @route("GET", "/types/*/os-volume-type-access")
    def access(self, request: Request, key: str) -> Reply:
        return 200, {"volume_type_access": self._type(request, key)["access"]}

    @route("POST", "/types/*/action")
    def change_access(self, request: Request, key: str) -> Reply:
        ((action, terms),), found = request.body.items(), self._type(request, key)
        if found["is_public"]:
            raise ApiError(400, "Type access modification is not applicable to public volume type.")
        change = found["access"].append if action == "addProjectAccess" else found["access"].remove
        change({"project_id": terms["project"]})
        return 202, None

    @route("GET", "/types/*/encryption")
    def encryption(self, request: Request, key: str) -> Reply:
        return 200, self._type(request, key)["encryption"]

    @route("POST", "/types/*/encryption")
    def encrypt(self, request: Request, key: str) -> Reply:
        own = {"encryption_id": self.cloud.new_id()}
        self._type(request, key)["encryption"] = request.body["encryption"] | own
        return 200, request.body

    @route("PUT", "/types/*/encryption/*")
    def change_encryption(self, request: Request, key: str, _: str) -> Reply:
        self._type(request, key)["encryption"] |= request.body["encryption"]
        return 200, request.body

    @route("DELETE", "/types/*/encryption/*")
    def decrypt(self, request: Request, key: str, _: str) -> Reply:
        self._type(request, key)["encryption"] = {}
        return 202, None

    @route("PUT", "/qos-specs/*/delete_keys")
    def unset_limits(self, request: Request, key: str) -> Reply:
        for name in request.body["keys"]:
            del self._qos.get(request.user, key)[name]
        return 202, None

    @route("GET", "/qos-specs/*/(associate|disassociate)")
    def associate(self, request: Request, key: str, verb: str) -> Reply:
        found = self._type(request, str(request.param("vol_type_id")))
        found["qos_specs_id"] = key if verb == "associate" else None
        return 202, None


def _as_specs(found: Json) -> Json:
    own = {name: found[name] for name in ("id", "name", "consumer")}
    return own | {
        "specs": {k: v for k, v in found.items() if k not in (*own, "created_at", "made_by")}
    }
