"""How a cluster is to be watched, scaled, updated, placed and balanced."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from stoker.base.errors import suggestion
from stoker.base.values import Json
from stoker.schema import coerce
from stoker.schema.properties import (
    ADDRESS,
    ADMIN_STATE,
    FLAG,
    TEXT,
    Prop,
    PropertyError,
    Schema,
    Unsupported,
    at_least,
    between,
    flag,
    formatted,
    one_of,
)
from stoker.services.senlin.document import Family, SpecType

PREFIX = "senlin.policy."
BY_STATUS, BY_URL, BY_HOST = (
    "NODE_STATUS_POLLING",
    "NODE_STATUS_POLL_URL",
    "HYPERVISOR_STATUS_POLLING",
)
REBOOT, REBUILD, RECREATE = ACTIONS = ("REBOOT", "REBUILD", "RECREATE")  # Mildest first.
SCALE_IN, SCALE_OUT = "CLUSTER_SCALE_IN", "CLUSTER_SCALE_OUT"
EXACT, BY_COUNT, BY_PERCENT = ADJUSTMENTS = (
    "EXACT_CAPACITY",
    "CHANGE_IN_CAPACITY",
    "CHANGE_IN_PERCENTAGE",
)
_PROTOCOLS = ("HTTP", "HTTPS", "TCP")


def _url(value: Any) -> str:
    parts = urlsplit(text := coerce.text(value))
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an http:// or https:// address")
    return text


def _pattern(value: Any) -> str:
    return coerce.pattern(coerce.text(value)).pattern


def _supported(choices: tuple[str, ...], refused: str, why: str, **more: Any) -> Prop:
    def read(value: Any) -> str:
        if value == refused:
            raise ValueError(f"is {refused}, which is not supported: {why}")
        if value not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}{suggestion(value, choices)}")
        return str(value)

    return Prop(read, **more)


_POLL: Schema = {
    "poll_url": Prop(_url),
    "poll_url_ssl_verify": flag(True),
    "poll_url_conn_error_as_unhealthy": flag(True),
    "poll_url_healthy_response": Prop(_pattern),
    "poll_url_retry_limit": at_least(0, default=3),
    "poll_url_retry_interval": at_least(0, default=3),
}
_MODE: Schema = {
    "type": _supported(
        (BY_STATUS, BY_URL, BY_HOST),
        "LIFECYCLE_EVENTS",
        f"Stoker listens to no message bus; use {BY_STATUS}",
        required=True,
    ),
    "options": Prop(keys=_POLL, default={}),
}
_ACTION: Schema = {
    "name": one_of(*ACTIONS, required=True),
    "params": Prop(keys={"type": one_of("SOFT", "HARD")}, default={}),
}
_HEALTH: Schema = {
    "detection": Prop(
        keys={
            "interval": at_least(2, default=60),
            "node_update_timeout": at_least(0, default=300),
            "recovery_conditional": one_of("ANY_FAILED", "ALL_FAILED", default="ANY_FAILED"),
            "detection_modes": Prop(items=Prop(keys=_MODE), default=[{"type": BY_STATUS}]),
        },
        required=True,
    ),
    "recovery": Prop(
        keys={
            "actions": Prop(items=Prop(keys=_ACTION), default=[{"name": RECREATE}]),
            "fencing": Prop(items=one_of("COMPUTE"), default=[]),
            # These two change nothing: the old server is always confirmed gone, and a gone one
            # is always made again.
            "node_delete_timeout": at_least(0),
            "node_force_recreate": FLAG,
        },
        required=True,
    ),
}


def _check_health(fields: Json) -> Iterator[PropertyError]:
    modes, path = fields["detection"]["detection_modes"], ["detection", "detection_modes"]
    if not modes or len({mode["type"] for mode in modes}) < len(modes):
        yield PropertyError(path, "must list at least one type, and none twice")
    for index, mode in enumerate(modes):
        if mode["type"] == BY_URL and "poll_url" not in mode["options"]:
            yield PropertyError([*path, index, "options", "poll_url"], "is required")
    if len(fields["recovery"]["actions"]) != 1:
        yield PropertyError(["recovery", "actions"], "must list one: recovery escalates from it")


_SCALING: Schema = {
    "event": one_of(SCALE_IN, SCALE_OUT, required=True),
    "adjustment": Prop(
        keys={
            "type": one_of(*ADJUSTMENTS, default=BY_COUNT),
            "number": at_least(0, coerce.number, default=1),
            "min_step": at_least(0, default=1),
            "best_effort": flag(False),
            "cooldown": at_least(0, default=0),
        },
        default={},
    ),
}
_NO_QUEUES = "Stoker sends to no queue; use a webhook"
_DELETION: Schema = {
    "criteria": one_of(
        "OLDEST_FIRST", "OLDEST_PROFILE_FIRST", "YOUNGEST_FIRST", "RANDOM", default="RANDOM"
    ),
    "destroy_after_deletion": flag(True),
    "grace_period": at_least(0, default=0),
    "reduce_desired_capacity": flag(True),
    "hooks": Prop(
        keys={
            "type": _supported(("webhook",), "zaqar", _NO_QUEUES, default="zaqar"),
            "params": Prop(
                keys={"url": Prop(_url, required=True), "queue": Unsupported(_NO_QUEUES)},
                required=True,
            ),
            "timeout": at_least(0, default=0),
        }
    ),
}
_BATCH: Schema = {
    "min_in_service": at_least(0, default=1),
    "max_batch_size": at_least(-1, default=-1),
    "pause_time": at_least(0, default=60),
}
_PORT = between(1, 65535, default=80)
_LOADBALANCE: Schema = {
    "pool": Prop(
        keys={
            "subnet": Prop(names="subnet", required=True),
            "protocol": one_of(*_PROTOCOLS, default="HTTP"),
            "protocol_port": _PORT,
            "lb_method": one_of(
                "ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", default="ROUND_ROBIN"
            ),
            "admin_state_up": ADMIN_STATE,
            "session_persistence": Prop(
                keys={"type": one_of("SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"), "cookie_name": TEXT}
            ),
            "id": Prop(names="pool"),
        },
        required=True,
    ),
    "vip": Prop(
        keys={
            "subnet": Prop(names="subnet"),
            "network": Prop(names="network"),
            "address": ADDRESS,
            "connection_limit": at_least(-1, default=-1),
            "protocol": one_of(*_PROTOCOLS, default="HTTP"),
            "protocol_port": _PORT,
            "admin_state_up": ADMIN_STATE,
        },
        default={},
    ),
    "health_monitor": Prop(
        keys={
            "type": one_of("PING", *_PROTOCOLS, default="PING"),
            "delay": at_least(0, default=10),
            "timeout": at_least(0, default=5),
            "max_retries": between(1, 10, default=3),
            "admin_state_up": ADMIN_STATE,
            "http_method": TEXT,
            "url_path": TEXT,
            "expected_codes": TEXT,
            "id": TEXT,
        }
    ),
    "lb_status_timeout": at_least(1, default=300),
    "loadbalancer": Prop(names="load balancer"),
    "availability_zone": TEXT,
    "flavor_id": Prop(names="load balancer flavor"),
}


def _check_loadbalance(fields: Json) -> Iterator[PropertyError]:
    is_borrowed = "loadbalancer" in fields or "id" in fields["pool"]
    if not is_borrowed and not fields["vip"].keys() & {"subnet", "network"}:
        yield PropertyError(["vip"], "needs a subnet or a network")
    if "id" in fields.get("health_monitor", {}) and "id" not in fields["pool"]:
        yield PropertyError(["health_monitor", "id"], "needs the id of its pool too")


_AFFINITY: Schema = {
    "servergroup": Prop(
        keys={
            "name": TEXT,
            "policies": one_of(
                *("affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"),
                default="anti-affinity",
            ),
        },
        default={},
    ),
    "availability_zone": TEXT,
    "enable_drs_extension": Unsupported("Stoker knows nothing of vSphere"),
}
_ZONE: Schema = {"name": Prop(required=True), "weight": at_least(1, default=100)}


def _check_zones(fields: Json) -> Iterator[PropertyError]:
    names = [zone["name"] for zone in fields["zones"]]
    if not names or len(set(names)) < len(names):
        yield PropertyError(["zones"], "must list at least one zone, and none twice")


_SIZE_AT: Schema = {
    "at": formatted("cron_expression", required=True, doc="When the cluster gets this size."),
    "size": at_least(0, required=True, doc="It is kept within the cluster's bounds."),
}
_SCHEDULE: Schema = {
    "sizes": Prop(items=Prop(keys=_SIZE_AT), required=True),
    "timezone": formatted("timezone", default="UTC", doc="The zone of the times."),
}


def _check_schedule(fields: Json) -> Iterator[PropertyError]:
    from croniter import CroniterBadDateError, croniter

    if not 0 < len(fields["sizes"]) <= 100:
        yield PropertyError(["sizes"], "must list from 1 to 100 times")
        return
    for index, each in enumerate(fields["sizes"]):
        try:
            croniter(each["at"]).get_prev()
        except CroniterBadDateError:
            yield PropertyError(["sizes", index, "at"], "is a time that never comes")


_TYPES = {
    "health": SpecType(("1.0", "1.1", "1.2"), _HEALTH, _check_health),
    "scaling": SpecType(("1.0",), _SCALING),
    "deletion": SpecType(("1.0", "1.1"), _DELETION),
    "batch": SpecType(("1.0",), _BATCH),
    "loadbalance": SpecType(("1.0", "1.1", "1.2", "1.3"), _LOADBALANCE, _check_loadbalance),
    "affinity": SpecType(("1.0",), _AFFINITY),
    "zone_placement": SpecType(
        ("1.0",), {"zones": Prop(items=Prop(keys=_ZONE), required=True)}, _check_zones
    ),
}
POLICIES = Family(
    "policy",
    {PREFIX + name: declared for name, declared in _TYPES.items()}
    | {"stoker.policy.schedule": SpecType(("1.0",), _SCHEDULE, _check_schedule)},
    {PREFIX + "region_placement": "a cluster lives in one region"},
)


def role(spec: Json) -> str:
    """A cluster has one policy in each role, such as `health` or `CLUSTER_SCALE_IN`."""
    name: str = spec["type"].rpartition(".")[2]
    return spec["properties"]["event"] if name == "scaling" else name
