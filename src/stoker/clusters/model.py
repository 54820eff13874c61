"""A cluster and its nodes. They are stored with the owner, so their fields are a stored format."""

import hashlib
import json
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Self

import msgspec
from msgspec import Struct

from stoker.base.values import Json
from stoker.engine.model.outcome import Blocker
from stoker.services.senlin.policies import POLICIES
from stoker.store.records import Owner

MOST_NODES = 10_000
BALANCER = "balancer"
PLAIN_NAME = re.compile(r"[A-Za-z][\w.-]{0,54}", re.ASCII)  # Fit for a path and a host name.


class Stage(StrEnum):
    """What the controller is doing with a node."""

    BUILD = "build"  # Its objects are being created or updated to match its profile.
    REMEDY = "mend"  # Its server is being rebooted or rebuilt.
    VERIFY = "verify"  # It waits for a health check before it serves.
    SERVE = "serve"
    LEAVE = "leave"


class NodeStatus(StrEnum):
    """In Senlin's words."""

    CREATING = "CREATING"
    ACTIVE = "ACTIVE"
    UPDATING = "UPDATING"
    RECOVERING = "RECOVERING"
    ERROR = "ERROR"
    DELETING = "DELETING"


class ClusterStatus(StrEnum):
    """In Senlin's words. A cluster that is being deleted has a stack's statuses instead."""

    CREATING = "CREATING"
    UPDATING = "UPDATING"
    RESIZING = "RESIZING"
    RECOVERING = "RECOVERING"
    CHECKING = "CHECKING"
    ACTIVE = "ACTIVE"
    WARNING = "WARNING"
    ERROR = "ERROR"


class NodeLabels(Struct, omit_defaults=True):
    """What only Senlin's API knows of a node."""

    name: str | None = None
    user: str | None = None
    role: str = ""
    tainted: bool = False
    profiles: dict[str, str] = {}  # By a profile's digest, its id in the API.


class PolicyBinding(Struct):
    id: str
    role: str
    enabled: bool


class ClusterLabels(Struct, omit_defaults=True):
    """What only Senlin's API knows of a cluster."""

    name: str | None = None
    user: str | None = None
    timeout: int | None = None
    config: Json = {}
    lone: bool = False  # It exists only to hold one node that the API shows as in no cluster.
    profiles: dict[str, str] = {}  # By a profile's digest, its id in the API.
    policies: dict[str, PolicyBinding] = {}  # By a policy's id in the API.


@dataclass(eq=False)
class Node:
    """One server, or one stack, of a cluster. Its objects are the entries under `scope`."""

    name: str
    index: int
    profile: str  # The digest of one of the cluster's `profiles`.
    created_at: float
    zone: str = ""
    group: str = ""  # The key of its server group.
    metadata: Json = field(default_factory=dict)
    has_own_profile: bool = False  # Rolling updates skip it.
    adopted: str = ""  # The id of its server, for as long as that is one that Stoker did not make.
    uid: str = ""  # Its id, once it has moved out of the cluster that this was derived from.
    senlin: NodeLabels = field(default_factory=NodeLabels)
    heritage: Json = field(default_factory=dict)  # For a stack that Heat made: more of its inputs.

    stage: Stage = Stage.BUILD
    status: NodeStatus = NodeStatus.CREATING
    reason: str = ""
    blocker: Blocker | None = None
    round: int = 0  # How often it has been worked on.
    up_at: float = 0.0  # When that work last ended.
    is_proven: bool = False  # A health check has passed since then.
    addresses: list[Json] = field(default_factory=list)
    outputs: Json = field(default_factory=dict)

    is_stopped: bool = False  # A user has had it stopped, so that is no illness.
    keeps_data: bool = False  # The work on it may destroy nothing that holds data.
    is_recovering: bool = False  # That work is a recovery, which replaces no volume.
    # The entries, and their `erasure`s, whose loss was not in the plan that a user reviewed.
    protected: list[str] = field(default_factory=list)

    # Recovery
    ordered: str = ""  # The action that a user has asked for.
    reboot_type: str = ""
    is_forced: bool = False  # The user has named this node, so it need not be unhealthy.
    pending: str = ""  # The action that is decided on, until the cloud has accepted it.
    remedies: dict[str, Json] = field(default_factory=dict)  # By a server's path, for its driver.
    replacing: list[str] = field(default_factory=list)  # The ids of the servers to recreate.
    tried: str = ""  # The last action that was carried out since it was healthy.
    recoveries: int = 0  # In close succession.
    is_disturbed: bool = False  # A recovery is working on a server that still exists.

    # Updates
    fallback: str = ""  # Until its batch has passed, the profile to go back to.
    succeeds: str = ""  # The node that leaves once this one serves.

    # Leaving
    stays: bool = False  # Its objects are released, and not deleted.
    token: str = ""  # Set while its deletion hook has not been answered.
    leave_at: float | None = None

    @property
    def scope(self) -> str:
        return f"nodes/{self.name}"

    @property
    def member_scope(self) -> str:
        return f"members/{self.name}"

    @property
    def is_up(self) -> bool:
        """Whether it is built, so that health checks decide what happens to it."""
        return self.stage in (Stage.SERVE, Stage.VERIFY)

    def id(self, cluster_id: str) -> str:
        return self.uid or str(uuid.uuid5(uuid.UUID(cluster_id), f"{self.index}"))

    def rework(
        self, stage: Stage, status: NodeStatus, reason: str, *, keeps_data: bool = False
    ) -> None:
        """Start other work on it, in place of any recovery."""
        self.keeps_data, self.pending, self.remedies, self.replacing = keeps_data, "", {}, []
        self.stage, self.status, self.reason, self.blocker = stage, status, reason, None
        self.is_recovering = status == NodeStatus.RECOVERING
        self.round += 1
        self.is_stopped &= not self.is_recovering


# Adds an event about a node, or with None about the cluster.
Say = Callable[[Node | None, str], None]


def scope_of(path: str) -> str:
    """The part of a cluster that an entry is in: the balancer, a node, a member or a group."""
    steps = path.split("/")
    return "/".join(steps[: 1 if steps[0] == BALANCER else 2])


def key_of(spec: Json) -> str:
    return hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).hexdigest()[:12]


@lru_cache(256)
def _policy_fields(spec: str) -> Json:
    return POLICIES.fields(json.loads(spec))


@dataclass
class ClusterSpec:
    """The stored form of a `Cluster`. Use `Cluster.of`, which gives a copy that can be edited."""

    cluster: Json = field(default_factory=dict)
    # If a command has submitted it: the nodes that its plan has shown as losing their disks.
    may_wipe: list[str] | None = None


@dataclass
class Cluster:
    """What a cluster should be, and how far each of its nodes has got."""

    size: int = 0
    min: int = 0
    max: int | None = None
    profile: str = ""
    good_profile: str = ""  # The last that all nodes have served with.
    profiles: dict[str, Json] = field(default_factory=dict)  # By digest, oldest first.
    policies: dict[str, Json] = field(default_factory=dict)  # By role.
    groups: dict[str, Json] = field(default_factory=dict)  # Server groups, by key.
    nodes: dict[str, Node] = field(default_factory=dict)
    next_index: int = 1
    halted: str = ""  # Why the rolling update has stopped.
    halted_by: list[Json] = field(default_factory=list)  # The blockers, if there were any.
    tripped: str = ""  # Why automatic recovery has stopped.
    next_batch_at: float = 0.0
    sized_at: float = 0.0  # Its schedule's times up to this one are done with.
    cool_at: dict[str, float] = field(default_factory=dict)  # By a scaling policy's role.
    metadata: Json = field(default_factory=dict)
    # By the marker of a stack's entry: the policy or node that it stands for, or "" for the whole.
    markers: dict[str, str] = field(default_factory=dict)
    senlin: ClusterLabels = field(default_factory=ClusterLabels)

    @classmethod
    def of(cls, owner: Owner) -> Self:
        stored = owner.spec.details_as(ClusterSpec).cluster
        nodes = {each["name"]: each for each in stored.get("nodes", [])}
        return msgspec.convert(stored | {"nodes": nodes}, cls)

    def to_json(self) -> Json:
        stored: Json = msgspec.to_builtins(self)
        return stored | {"nodes": list(stored["nodes"].values())}

    def title(self, owner_name: str) -> str:
        """Its name in the API's lists. It is empty if they leave it out."""
        return "" if self.senlin.lone else self.senlin.name or owner_name

    def policy(self, role: str) -> Json:
        """Its properties with their defaults, or nothing."""
        return _policy_fields(json.dumps(self.policies[role])) if role in self.policies else {}

    @property
    def staying(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.stage != Stage.LEAVE]

    @property
    def counted(self) -> list[Node]:
        """The nodes that make up its size. A successor stands in for its predecessor."""
        return [node for node in self.staying if not node.succeeds]

    @property
    def outdated(self) -> list[Node]:
        return [n for n in self.counted if n.profile != self.profile and not n.has_own_profile]

    @property
    def takes_members(self) -> bool:
        """A disabled loadbalance policy keeps its balancer and its members, and gets no more."""
        bindings = self.senlin.policies.values()
        is_disabled = any(each.role == "loadbalance" and not each.enabled for each in bindings)
        return "loadbalance" in self.policies and not is_disabled

    @property
    def group(self) -> str:
        """The key of the server group that new nodes join."""
        return key_of(self.policies["affinity"]) if "affinity" in self.policies else ""

    def node_of(self, path: str) -> Node | None:
        """The node that an entry at this path belongs to, as its part or its pool member."""
        sort, _, name = scope_of(path).partition("/")
        return self.nodes.get(name) if sort in ("nodes", "members") else None

    def add_profile(self, spec: Json) -> str:
        self.profiles.setdefault(key := key_of(spec), spec)
        return key

    def forget_unused(self) -> None:
        nodes = self.nodes.values()
        used = {self.profile, self.good_profile}
        used |= {key for node in nodes for key in (node.profile, node.fallback)}
        self.profiles = {key: spec for key, spec in self.profiles.items() if key in used}
        joined = {self.group, *(node.group for node in nodes)}
        self.groups = {key: group for key, group in self.groups.items() if key in joined}
