"""A cluster and its nodes. They are stored with the owner, so their fields are a stored format."""

import hashlib
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Self

from stoker.base.values import Json
from stoker.services.senlin.policies import POLICIES
from stoker.store.records import Owner

MOST_NODES = 10_000
BALANCER = "balancer"


class Stage(StrEnum):
    BUILD = "build"  # Its entries are being made what its profile says.
    REMEDY = "mend"  # Its server is being rebooted or rebuilt.
    VERIFY = "verify"  # It waits for a health check.
    SERVE = "serve"
    LEAVE = "leave"


@dataclass(eq=False)
class Node:
    name: str
    index: int
    profile: str
    created_at: float
    zone: str = ""
    group: str = ""  # The key of its server group.
    metadata: Json = field(default_factory=dict)
    has_own_profile: bool = False  # Rolling updates pass it by.
    adopted: str = ""  # The id of its server, for as long as that is one that we did not make.
    uid: str = ""  # Its id, once it has moved from the cluster that gave it that.
    senlin: Json = field(default_factory=dict)  # What only Senlin's API knows of it.

    stage: str = Stage.BUILD
    status: str = "CREATING"  # In Senlin's words.
    reason: str = ""
    blocker: Json | None = None
    round: int = 0  # Counts the times that it has been worked on.
    up_at: float = 0.0  # When that last ended.
    is_proven: bool = False  # It has been found well since.
    addresses: list[Json] = field(default_factory=list)
    outputs: Json = field(default_factory=dict)

    # Recovery. The first two are by a server's path.
    generations: dict[str, int] = field(default_factory=dict)
    remedies: dict[str, Json] = field(default_factory=dict)
    ordered: str = ""  # The action that a user has asked for.
    reboot_type: str = ""  # With that, if they have named one.
    tried: str = ""  # The last action since it was well.
    recoveries: int = 0  # In close succession.
    is_disturbed: bool = False  # A server that was there is being worked on.

    # Updates
    fallback: str = ""  # While it is on trial: the profile to go back to.
    succeeds: str = ""  # The node that goes once this one serves.

    # Leaving
    stays: bool = False  # Its objects are let go of, and not deleted.
    token: str = ""  # While its hook has not been answered.
    leave_at: float | None = None

    @property
    def scope(self) -> str:
        return f"nodes/{self.name}"

    @property
    def member_scope(self) -> str:
        return f"members/{self.name}"

    @property
    def is_up(self) -> bool:
        """Nothing is working on it, so health checks assess it."""
        return self.stage in (Stage.SERVE, Stage.VERIFY)

    def id(self, cluster_id: str) -> str:
        return self.uid or str(uuid.uuid5(uuid.UUID(cluster_id), f"{self.index}"))

    def rework(self, stage: Stage, status: str, reason: str) -> None:
        self.stage, self.status, self.reason, self.blocker = stage, status, reason, None
        self.round += 1


# Adds an event about a node, or with None about the cluster.
Say = Callable[[Node | None, str], None]


def key_of(spec: Json) -> str:
    return hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).hexdigest()[:12]


@lru_cache(256)
def _policy_fields(spec: str) -> Json:
    return POLICIES.fields(json.loads(spec))


@dataclass
class ClusterSpec:
    cluster: Json = field(default_factory=dict)


@dataclass
class Cluster:
    size: int = 0
    min: int = 0
    max: int | None = None
    profile: str = ""
    good_profile: str = ""  # The last that all nodes have served with.
    profiles: dict[str, Json] = field(default_factory=dict)  # By key, oldest first.
    policies: dict[str, Json] = field(default_factory=dict)  # By role.
    groups: dict[str, Json] = field(default_factory=dict)  # Server groups, by key.
    nodes: dict[str, Node] = field(default_factory=dict)
    next_index: int = 1
    halted: str = ""  # Why the rolling update has stopped.
    halted_by: list[Json] = field(default_factory=list)  # The blockers, if there were any.
    tripped: str = ""  # Why recovery has.
    next_batch_at: float = 0.0
    cool_at: dict[str, float] = field(default_factory=dict)  # By a scaling policy's role.
    metadata: Json = field(default_factory=dict)
    # Of the stacks' entries that stand for it, each with the policy or node that it is about.
    markers: dict[str, str] = field(default_factory=dict)
    senlin: Json = field(default_factory=dict)  # What only Senlin's API knows of it.

    @classmethod
    def of(cls, owner: Owner) -> Self:
        stored = json.loads(json.dumps(owner.spec.details_as(ClusterSpec).cluster or {"nodes": []}))
        nodes = {each["name"]: Node(**each) for each in stored.pop("nodes")}
        return cls(**stored, nodes=nodes)

    def to_json(self) -> Json:
        whole = vars(self) | {"nodes": [vars(node) for node in self.nodes.values()]}
        copy: Json = json.loads(json.dumps(whole))
        return copy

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
    def group(self) -> str:
        """The key of the server group that new nodes join."""
        return key_of(self.policies["affinity"]) if "affinity" in self.policies else ""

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
