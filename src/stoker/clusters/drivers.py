"""The drivers for a cluster, a policy binding or a node that is a resource of a stack."""

import math
from collections.abc import Collection
from dataclasses import replace

from stoker.base.errors import BadInput
from stoker.base.ref import ANY_KIND, Ref
from stoker.base.values import Json, Unknown
from stoker.clusters import operations, view
from stoker.clusters.draft import Draft, Edit
from stoker.clusters.model import Cluster, ClusterStatus, Node, NodeStatus, Stage
from stoker.clusters.operations import CLUSTERS
from stoker.drivers.base import Item
from stoker.engine.children import ChildDriver, refusing
from stoker.engine.model.outcome import Verdict
from stoker.engine.model.plan import is_under
from stoker.engine.run.context import Context
from stoker.services.senlin.policies import role
from stoker.store.records import Owner


def _trouble(owner: Owner) -> str:
    return (
        ""
        if str(owner.status) == ClusterStatus.ACTIVE
        else owner.status_reason or f"it is {owner.status}"
    )


class _OfCluster(ChildDriver):
    """Its field `uses` has the ids of what its specs name."""

    api = "clustering"
    links = {"uses": ANY_KIND, "cluster_id": "cluster"}

    async def work(self, child_id: str, context: Context) -> None:
        context = replace(context, defers=False)
        while (owner := context.store.owner(child_id)) and not owner.deleted_at:
            if context.permissions and owner.authority != context.authority:
                return  # Someone else has changed it since, and a worker uses their authority.
            if (await operations.resume(context, owner)).verdict is not Verdict.SUPERSEDED:
                return

    def erasure(self, sent: Json, wanted: Json, changed: Collection[str]) -> dict[str, str]:
        found = {"profile": "may rebuild its servers"} if "profile" in changed else {}
        for name in {"size", "max"}.intersection(changed):
            old, new = (math.inf if x == -1 else x for x in (sent[name], wanted[name]))
            if isinstance(new, Unknown) or new < old:
                found[name] = "may delete servers"
        return found

    def blockers(self, child_id: str) -> list[Json]:
        return [each for entry in self.context.store.entries(child_id) for each in entry.blockers]

    def edit(self, item: Item, edit: Edit) -> str:
        with refusing():
            owner = CLUSTERS.existing(self.context, item.fields["cluster_id"])
            return operations.submit(
                self.context, owner, ClusterStatus.UPDATING, edit, "by its stack"
            ).id

    def holder(self, item: Item) -> tuple[Owner, Cluster, str] | None:
        """The cluster that has the item, and what it knows the item as."""
        named = item.fields["cluster_id"]
        for owner in self.context.store.owners(CLUSTERS.sort, named, self.cloud.project_id):
            cluster = Cluster.of(owner)
            if name := cluster.markers.get(str(item.marker)):
                return owner, cluster, name
        return None

    def deleted_with(self, fields: Json, seen: Json) -> set[Ref]:
        return {self.ref("cluster", fields["cluster_id"])} if "cluster_id" in fields else set()

    def delete_command(self, item: Item) -> str:
        return f"stoker cluster delete {item.seen.get('cluster_id', item.id)}"


class WholeCluster(_OfCluster):
    name = "cluster"
    fixed = ("name",)
    rewritable = ("profile", "size", "min", "max", "policies", "metadata", "uses")
    holds_data = is_owner = True

    def _find(self, item: Item) -> Owner | None:
        named = self.context.store.owners(CLUSTERS.sort, item.id or item.fields["name"])
        return next((o for o in named if str(item.marker) in Cluster.of(o).markers), None)

    def read_child(self, item: Item) -> Json | None:
        if not (owner := self._find(item)):
            return None
        shown = view.describe(owner, self.context.store.entries(owner.id))
        nodes = shown["nodes"]
        return {
            "id": owner.id,
            "trouble": _trouble(owner),
            "is_going": operations.is_going(owner),
            "details": _details(nodes[0]) if nodes else {},
            "attributes": {
                "name": owner.name,
                "status": shown["status"],
                "status_reason": owner.status_reason,
                "desired_capacity": shown["size"],
                "min_size": shown["min"],
                "max_size": -1 if shown["max"] is None else shown["max"],
                "nodes": [node["id"] for node in nodes],
                "policies": shown["policies"],
            },
        }

    def claims(self, fields: Json) -> set[str]:
        return {f"cluster:{fields['name']}"}

    async def put(self, item: Item) -> str:
        fields, changes, owner = item.fields, item.prepared, self._find(item)
        with refusing():
            if not owner and CLUSTERS.bound(self.context, fields["name"]):
                raise BadInput(f"there is a cluster called {fields['name']!r} already")
            profile = operations.whole_profile(fields["profile"], None)
            policies = fields.get("policies", [])
            groups = [await operations.server_group(self.context, each) for each in policies]

            def edit(draft: Draft) -> None:
                cluster = draft.cluster
                # Those that bindings have attached stay.
                bound = set(cluster.markers.values())
                cluster.policies = {k: v for k, v in cluster.policies.items() if k in bound}
                for policy, group in zip(policies, groups, strict=True):
                    draft.attach(policy, group)
                cluster.markers[str(item.marker)] = ""
                if cluster.metadata != (metadata := fields.get("metadata", {})):
                    cluster.metadata = metadata
                    draft.update_metadata(cluster.staying)
                draft.set_profile(profile)
                own = sum(node.has_own_profile for node in cluster.counted)
                size = fields["size"] + own if not owner or "size" in changes else None
                draft.resize(size, fields["min"], fields["max"])

            status = ClusterStatus.UPDATING if owner else ClusterStatus.CREATING
            child = owner or CLUSTERS.new(self.context, fields["name"])
            return operations.submit(self.context, child, status, edit, "by its stack").id

    def remove(self, item: Item) -> str:
        owner = self._find(item)
        assert owner
        return operations.submit_delete(self.context, owner).id


class Binding(_OfCluster):
    name = "policy binding"
    fixed = ("cluster_id", "role")
    rewritable = ("policy", "uses")
    expendable = True

    def claims(self, fields: Json) -> set[str]:
        return {f"policy:{fields['cluster_id']}:{fields['role']}"}

    def read_child(self, item: Item) -> Json | None:
        if not (held := self.holder(item)):
            return None
        owner, cluster, name = held
        is_going = name not in cluster.policies
        if is_going and str(owner.status) in (ClusterStatus.ACTIVE, ClusterStatus.WARNING):
            return None
        shown = {"id": f"{owner.id}:{name}", "cluster_id": owner.id}
        return shown | {"trouble": _trouble(owner), "is_going": is_going}

    async def put(self, item: Item) -> str:
        policy = item.fields["policy"]
        with refusing():
            group = await operations.server_group(self.context, policy)

        def edit(draft: Draft) -> None:
            cluster, name = draft.cluster, role(policy)
            if name in cluster.policies and str(item.marker) not in cluster.markers:
                raise BadInput(f"it has a {name} policy already")
            draft.attach(policy, group)
            cluster.markers = {k: v for k, v in cluster.markers.items() if v != name}
            cluster.markers[str(item.marker)] = name

        return self.edit(item, edit)

    def remove(self, item: Item) -> str:
        return self.edit(item, lambda draft: draft.cluster.policies.pop(item.fields["role"], None))


def _details(node: Json) -> Json:
    return {"id": node["server_id"]} | {k: node[k] for k in ("name", "status", "addresses")}


class ClusterNode(_OfCluster):
    name = "cluster node"
    fixed = ("cluster_id", "name")
    rewritable = ("profile", "metadata", "uses")
    holds_data = True

    def _node(self, item: Item) -> tuple[Owner, Node] | None:
        held = self.holder(item)
        node = held[1].nodes.get(held[2]) if held else None
        return (held[0], node) if held and node else None

    def claims(self, fields: Json) -> set[str]:
        return {f"node:{fields['cluster_id']}:{fields['name']}"}

    def read_child(self, item: Item) -> Json | None:
        if not (found := self._node(item)):
            return None
        owner, node = found
        entries = [e for e in self.context.store.entries(owner.id) if is_under(e.path, node.scope)]
        return {
            "id": node.id(owner.id),
            "cluster_id": owner.id,
            "trouble": ""
            if node.status == NodeStatus.ACTIVE
            else node.reason or f"it is {node.status}",
            "is_going": node.stage == Stage.LEAVE,
            "details": _details(view.describe_node(owner, node, entries)),
        }

    async def put(self, item: Item) -> str:
        with refusing():
            profile = operations.whole_profile(item.fields["profile"], None)

        def edit(draft: Draft) -> None:
            cluster, name = draft.cluster, item.fields["name"]
            is_there = str(item.marker) in cluster.markers and name in cluster.nodes
            node = cluster.nodes[name] if is_there else draft.add(name, profile)
            draft.set_own_profile(node, profile)
            cluster.markers[str(item.marker)] = name
            if node.metadata != (metadata := item.fields.get("metadata", {})):
                node.metadata = metadata
                draft.update_metadata([node])

        return self.edit(item, edit)

    def remove(self, item: Item) -> str:
        def edit(draft: Draft) -> None:
            draft.remove(item.fields["name"], shrinks=draft.cluster.size > draft.cluster.min)

        return self.edit(item, edit)
