"""Moves all that a cloud's Senlin has into the state, with the operator's credentials."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from stoker.base.errors import BadInput
from stoker.base.times import parse_iso
from stoker.base.values import Json
from stoker.cloud.service import KEYSTONE
from stoker.cloud.web import AllowList
from stoker.clusters import operations, orders
from stoker.clusters.draft import Draft
from stoker.clusters.journal import RECEIVER
from stoker.clusters.model import PLAIN_NAME, ClusterStatus
from stoker.clusters.operations import CLUSTERS
from stoker.engine.run.context import Context
from stoker.heat_migration.adoption import mark
from stoker.operations import projects
from stoker.operations.authorities import Authorities
from stoker.operations.clustering import receivers, specs
from stoker.operations.clustering.records import POLICY, PROFILE
from stoker.operations.moves import Fate, Move
from stoker.senlin_migration.matching import SenlinMatching
from stoker.senlin_migration.source import SenlinCluster, lone_id
from stoker.senlin_migration.specs import translated
from stoker.services.senlin.dialect import SENLIN
from stoker.store.documents import Document, Documents
from stoker.store.records import Owner

_LISTS = {PROFILE: "profiles", POLICY: "policies", RECEIVER: "receivers"}


async def move_all(context: Context, chosen: Sequence[str], *, is_dry: bool) -> AsyncIterator[Move]:
    """Each object is stored in one transaction, so the command can be repeated after a kill."""
    names = await projects.of_the_cloud(context)
    mover = _Mover(context, names, {projects.id_among(names, each) for each in chosen}, is_dry)
    async for move in mover.run():
        yield move


@dataclass
class _Mover:
    context: Context
    project_names: Mapping[str, str]
    chosen: set[str]  # Projects' ids. Empty for all.
    is_dry: bool
    specs: dict[str, Json] = field(default_factory=dict)  # Profiles and policies, by id.
    clusters: set[str] = field(default_factory=set)  # The ids of those that move.

    async def run(self) -> AsyncIterator[Move]:
        for sort in (PROFILE, POLICY):
            for found, move in self._each(sort, await self._listed(_LISTS[sort])):
                with move.attempt():
                    self._move_spec(sort, found, move)
                yield move
        nodes = await self._listed("nodes")
        for found, move in self._each("cluster", await self._listed("clusters")):
            own = [each for each in nodes if each["cluster_id"] == found["id"]]
            with move.attempt():
                await self._move_cluster(SenlinCluster(found["id"], found, own), move)
            yield move
        for found, move in self._each("node", [each for each in nodes if not each["cluster_id"]]):
            with move.attempt():
                await self._move_cluster(SenlinCluster(lone_id(found["id"]), found, [found]), move)
            yield move
        for found, move in self._each(RECEIVER, await self._listed(_LISTS[RECEIVER])):
            with move.attempt():
                await self._move_receiver(found, move)
            yield move

    async def _listed(self, key: str) -> list[Json]:
        """Senlin shows an admin those of all projects."""
        return await self.context.cloud.collect(SENLIN, f"/{key}", key, {})

    def _each(self, sort: str, listed: list[Json]) -> Iterator[tuple[Json, Move]]:
        for found in listed:
            project = found["project"]
            if (not self.chosen or project in self.chosen) and not self.context.stop.is_set():
                name = self.project_names.get(project, project)
                yield found, Move(found["id"], f"{sort} {found['name']}", name)

    def _conclude(self, move: Move) -> None:
        move.fate = Fate.CAN_MOVE if self.is_dry else Fate.MOVED

    def _keep(self, sort: str, found: Json, body: Json, about: str = "") -> Document:
        """One that has moved before stays as it is, as it may have been changed here since."""
        documents, at = Documents(self.context.store, sort), parse_iso(found["created_at"])
        body = body | {"user": found["user"]}
        document = Document(found["id"], sort, found["project"], found["name"], at, body, about)
        if not (self.is_dry or documents.one(id=document.id)):
            documents.save(document)
        return document

    def _move_spec(self, sort: str, found: Json, move: Move) -> None:
        spec = translated(found["spec"], self.context.cloud.identity.region)
        document = self._keep(sort, found, specs.body_of(sort, spec, found.get("metadata") or {}))
        self.specs[document.id] = specs.parse(document).spec
        self._conclude(move)

    async def _move_cluster(self, source: SenlinCluster, move: Move) -> None:
        project_id = source.shown["project"]
        context = replace(self.context, cloud=self.context.cloud.acting_on(project_id))
        if project_id not in self.project_names:
            raise BadInput("its project is deleted: purge that")
        owner = context.store.owner(source.id) or await self._take_over(context, source, move)
        self._conclude(move)
        if owner.deleted_at:
            move.reason = "it has been deleted here since"
            return
        self.clusters.add(owner.id)
        # A worker that holds the cluster would have to give way.
        if not (self.is_dry or context.store.locks.is_taken(owner.id)):
            move.warnings += await mark(context, owner)

    async def _take_over(self, context: Context, source: SenlinCluster, move: Move) -> Owner:
        shown, cloud = source.shown, context.cloud
        if not source.is_lone:
            path = f"/clusters/{source.id}/policies"
            source.bindings = await cloud.collect(SENLIN, path, "cluster_policies", {})
        needed = {each["profile_id"] for each in (shown, *source.nodes)}
        if lacking := {*needed, *(e["policy_id"] for e in source.bindings)} - self.specs.keys():
            raise BadInput(f"its profile or policy {min(lacking)} cannot move")
        owner = replace(CLUSTERS.new(context, shown["name"]), id=source.id)
        owner.project_id, owner.project_name = cloud.project_id, move.project
        owner.created_at = parse_iso(shown["init_at"])
        is_usable = PLAIN_NAME.fullmatch(owner.name) and not source.is_lone
        if not is_usable or CLUSTERS.bound(context, owner.name, only_here=True):
            owner.name = f"node-{owner.id}" if source.is_lone else f"cluster-{owner.id[:13]}"
        cluster = source.as_cluster(owner.name, self.specs, cloud.clock.now())
        await (matching := SenlinMatching(context, owner, source, cluster)).run()
        move.warnings += source.warnings
        if not (authority := await self._take_trust(shown)):
            move.warnings.append("it heals only once a member has used it through the service")
        if self.is_dry:
            return owner

        def edit(draft: Draft) -> None:
            draft.cluster = cluster

        owner.spec.secrets = sorted(matching.plan.secrets)
        with context.store.write():
            operations.submit(context, owner, ClusterStatus.CHECKING, edit, "moved from Senlin")
            context.store.set_authority(owner, authority)
            context.store.fence(owner)
            matching.ledger.flush()
        return owner

    async def _take_trust(self, found: Json) -> str:
        """Only its trustee can use a trust, so this works if Stoker logs in as Senlin's user."""
        cloud, authorities = self.context.cloud, Authorities(self.context, AllowList())
        query = {"trustee_user_id": cloud.identity.user_id}
        for trust in await cloud.collect(KEYSTONE, "/OS-TRUST/trusts", "trusts", query):
            if (trust["trustor_user_id"], trust["project_id"]) == (found["user"], found["project"]):
                api, keep = SENLIN.catalog_type, not self.is_dry
                if authority := await authorities.take_trust(trust["id"], api, keep=keep):
                    return authority
        return ""

    async def _move_receiver(self, found: Json, move: Move) -> None:
        if found["type"] != "webhook" or found["action"] not in orders.PARAMETERS:
            raise BadInput(f"Stoker has no {found['type']} receivers for {found['action']}")
        if (cluster_id := found["cluster_id"]) not in self.clusters:
            raise BadInput("its cluster has not moved")
        body = receivers.new_body(self.context.cloud.clock, found["action"], found["params"] or {})
        body |= {"authority": await self._take_trust(found), "cluster_id": cluster_id}
        self._keep(RECEIVER, found, body, cluster_id)
        self._conclude(move)
        move.warnings.append("it has a new, signed URL, which its alarms have to be given")
        if not body["authority"]:
            move.warnings.append("it works only once a member has updated it through the service")
