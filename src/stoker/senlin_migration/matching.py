"""Gives each entry of a cluster the object that Senlin has made for it. It writes nothing."""

from dataclasses import replace

from stoker.base.errors import BadInput
from stoker.base.values import Json, is_known
from stoker.clusters import balancer
from stoker.clusters.model import BALANCER, Cluster, Node, NodeStatus, Stage, scope_of
from stoker.clusters.node_plan import node_plan, stack_of
from stoker.drivers.base import Located
from stoker.engine.model.plan import DesiredResource, Plan
from stoker.engine.preview.matching import Matching
from stoker.engine.run.context import Context
from stoker.heat_migration.matching import HeatMatching, inherit
from stoker.heat_migration.tree import HeatStack
from stoker.senlin_migration.source import SenlinCluster
from stoker.services.heat.dialect import HEAT
from stoker.services.nova.server import Server
from stoker.services.octavia.member import Member
from stoker.services.senlin.profiles import STACK
from stoker.stacks.planner import plan_stack
from stoker.store.records import Entry, Owner

# By kind, the name under which a policy's binding has the object's id.
_RECORDED = {
    "load balancer": "loadbalancer",
    "listener": "listener",
    "pool": "pool",
    "health monitor": "healthmonitor",
    "server group": "servergroup_id",
}


class SenlinMatching(Matching):
    """An object that is gone gets no entry, so the cluster's controller makes it again."""

    is_lenient = True

    def __init__(
        self, context: Context, owner: Owner, source: SenlinCluster, cluster: Cluster
    ) -> None:
        super().__init__(context, owner, Plan())
        self.source, self.cluster = source, cluster
        self._shown = dict(zip(cluster.nodes.values(), source.nodes, strict=True))
        self._made = source.made_for("loadbalance") | source.made_for("affinity")
        self._taken: set[str] = set()
        self._members: dict[str, Located | None] = {}

    async def run(self) -> None:
        cluster, ledger = self.cluster, self.ledger
        for key, group in cluster.groups.items():
            if "id" not in group:
                self.plan.add(f"groups/{key}", "server group", group)
        if policy := cluster.policy("loadbalance"):
            balancer.balancer_plan(ledger, policy, self.plan)
        for node in cluster.nodes.values():
            if cluster.profiles[node.profile]["type"] == STACK:
                await self._take_stack(node)
            else:
                group_id = self._made["servergroup_id"] if node.group else ""
                node_plan(ledger, cluster, node, group_id, within=self.plan)
        await super().run()
        for node in cluster.nodes.values():
            if not any(each.label or each.kind == Server.name for each in ledger.under(node.scope)):
                reason = "its server or stack is gone, and is made again"
                node.rework(Stage.BUILD, NodeStatus.RECOVERING, reason)
                self.source.warnings.append(f"{node.name}: {reason}")

    async def _visit(self, desired_resources: list[DesiredResource]) -> None:
        """The members come last, as they need their servers' addresses."""
        await super()._visit(desired_resources)
        members, rows = Plan(), (each["data"] or {} for each in self.source.nodes)
        if ids := [each["lb_member"] for each in rows if each.get("lb_member")]:
            self._members = await self.ledger.drivers[Member.name].locate(ids)
        for node in self.cluster.nodes.values():
            servers = (e for e in self.ledger.under(node.scope) if e.kind == Server.name)
            ports = (port for each in servers for port in each.seen.get("port_details", []))
            node.addresses = [address for port in ports for address in port["fixed_ips"]]
            for target in self.ledger.at(balancer.TARGET):
                # The address of a node whose server is gone is only for its member to tell.
                fields = balancer.member_fields(node, target.fields) or target.fields
                members.add(node.member_scope, Member.name, fields)
        await super()._visit(members.desired_resources)

    async def locate(self, desired: DesiredResource, entry: Entry) -> bool:
        if not (found := await self._find(desired)):
            if scope_of(desired.path) == BALANCER:
                self.source.warnings.append(f"its {desired.kind} is gone, and is made again")
            return False
        await self.existing.fill(entry, desired, found)
        if whose := self.existing.other_owner(entry):
            raise BadInput(f"{desired.path} cannot be taken over: {whose}")
        driver = self.ledger.driver(entry)
        if desired.kind == "server group":  # Senlin makes a name up, and that cannot change.
            self.cluster.groups[desired.path.partition("/")[2]]["name"] = entry.fields["name"]
        elif desired.kind == Member.name:
            entry.fields["address"] = entry.seen["address"]
        else:
            wanted, _ = await self.existing.wanted(desired, entry.seen)
            if forcing := driver.forcing(
                entry.fields, {k: v for k, v in wanted.items() if is_known(v)}
            ):
                differing = desired.naming(forcing)
                raise BadInput(f"{desired.path} would be replaced, as its {differing} differs")
        return True

    async def _find(self, desired: DesiredResource) -> Located | None:
        if name := _RECORDED.get(desired.kind):
            return await self._by_id(desired, self._made.get(name))
        node = self.cluster.node_of(desired.path)
        assert node
        shown, data = self._shown[node], self._shown[node]["data"] or {}
        if desired.kind == Member.name:
            return self._members.get(data.get("lb_member", ""))
        if desired.kind == Server.name:
            return await self._by_id(desired, shown["physical_id"])
        if not self.existing.has_own_id(desired):
            return await self.existing.by_natural_key(desired)
        if desired.kind == "volume":
            return await self._volume(desired, node, shown["physical_id"])
        return await self._port_or_address(desired, data.get("internal_ports", []))

    async def _by_id(self, desired: DesiredResource, object_id: str | None) -> Located | None:
        driver = self.ledger.drivers[desired.kind]
        return (await driver.locate([object_id])).get(object_id) if object_id else None

    async def _volume(
        self, desired: DesiredResource, node: Node, server_id: str | None
    ) -> Located | None:
        server = next(d for d in self.plan.desired_resources if d.path == f"{node.scope}/server")
        if not (server_id and await self._by_id(server, server_id)):
            return None
        # An empty volume would take the place of one that has been detached or grown.
        if not (found := await self.existing.helper(desired, server, server_id, self._taken)):
            raise BadInput(f"the server of {node.name} lacks a volume as its profile describes it")
        if found.seen["id"] in self._taken:  # Another item has taken it meanwhile.
            return await self._volume(desired, node, server_id)
        self._taken.add(found.seen["id"])
        return found

    async def _port_or_address(self, desired: DesiredResource, ports: list[Json]) -> Located | None:
        """Senlin notes `remove` on those that it has made. Each is the first that is left."""
        wanted, _ = await self.gateway.resolve(
            desired.fields(), self.ledger.drivers[desired.kind], {}
        )
        if desired.kind == "port":
            subnets = {each.get("subnet_id") for each in wanted.get("fixed_ips", [])} - {None}
            fitting = [
                each
                for each in ports
                if each["network_id"] == wanted["network_id"]
                and subnets <= {address["subnet_id"] for address in each["fixed_ips"]}
            ]
        else:
            fitting = [
                each.get("floating", {}) for each in ports if each["id"] == wanted["port_id"]
            ]
        for each in fitting:
            if each.get("remove") and each["id"] not in self._taken:
                self._taken.add(each["id"])
                return await self._by_id(desired, each["id"])
        return None

    async def _take_stack(self, node: Node) -> None:
        """Its stack is matched as one of its own, and the entries then go under the node."""
        cloud, stack_id = self.context.cloud, self._shown[node]["physical_id"]
        listed = (
            await cloud.collect(HEAT, "/stacks", "stacks", {"id": stack_id}) if stack_id else []
        )
        if not (shown := next((each for each in listed if each["id"] == stack_id), None)):
            return
        stack = await HeatStack.read(cloud, shown["stack_name"], stack_id)
        if stack.status.endswith("_IN_PROGRESS"):
            raise BadInput(f"the stack of {node.name} is {stack.status}: wait for that")
        name, inputs = stack_of(self.cluster, node)
        alone = replace(self.ledger.owner, id=node.uid, name=name)
        inherit(inputs, alone, stack)
        planned = plan_stack(inputs, name, alone.id, alone.project_id)
        await (matching := HeatMatching(self.context, alone, stack, planned)).run()
        node.heritage = {k: getattr(inputs, k) for k in ("adopted_values", "kept_ids", "groups")}
        node.outputs = {k: v if is_known(v) else None for k, v in planned.plan.outputs()[0].items()}
        self.plan.secrets.add(list(planned.plan.secrets))
        for each in matching.ledger.entries.values():
            moved = replace(each, owner_id=self.ledger.owner.id, path=f"{node.scope}/{each.path}")
            self.ledger.entries[moved.id] = moved
            self.ledger.save(moved)
