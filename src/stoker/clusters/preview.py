"""What a change to a cluster would do, and whether the cloud has what its specs name."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stoker.cloud.errors import CloudError
from stoker.clusters import health, rollout
from stoker.clusters.balancer import balancer_plan
from stoker.clusters.check import ClusterCheck
from stoker.clusters.health import Finding, HealthPolicy
from stoker.clusters.model import BALANCER, Cluster, Node, Stage, scope_of
from stoker.clusters.node_plan import node_plan, to_replace
from stoker.engine.model.decision import is_irreplaceable
from stoker.engine.model.plan import Plan, erasure
from stoker.engine.model.preview import Action, Change, Preview
from stoker.engine.preview.prediction import predict_apply
from stoker.engine.run.context import Context
from stoker.hot.findings import TemplateError
from stoker.services.nova.zones import list_zones
from stoker.services.senlin.document import SpecFile
from stoker.services.senlin.policies import REBOOT, RECREATE, role
from stoker.store.records import Owner

NODE = "node"


async def check_names(
    context: Context, owner: Owner, cluster: Cluster, documents: Sequence[SpecFile]
) -> Preview:
    """Raise for a name that the cloud does not know. It returns only warnings and any namesake."""
    blank = replace(owner, id=context.cloud.clock.new_id())  # It has no entries to compare with.
    ledger = context.ledger(blank)

    def sample() -> Plan:
        plan = node_plan(ledger, cluster, Node("sample", 0, cluster.profile, 0))
        if policy := cluster.policy("loadbalance"):
            balancer_plan(ledger, policy, plan)
        for document in documents:
            plan.lookups |= document.lookups()
        return plan

    predicted = await predict_apply(context, blank, sample, wait_for_cloud=False)
    warnings = predicted.warnings
    try:
        await _check_zones(context, documents)
        if health.HealthPolicy.of(cluster).needs_hosts:
            await health.read_hosts(context)
    except CloudError as error:
        warnings.append(f"zones and hosts cannot be checked ({error}); hosts need --admin-cloud")
    return Preview(warnings=warnings, namesake=predicted.namesake)


async def _check_zones(context: Context, documents: Sequence[SpecFile]) -> None:
    known: list[str] | None = None
    for document in documents:
        fields = document.fields
        zones = [zone["name"] for zone in fields.get("zones", [])]
        if "availability_zone" in fields and role(document.spec) != "loadbalance":
            zones.append(fields["availability_zone"])
        for zone in zones:
            known = known or await list_zones(context.cloud)
            if zone.partition(":")[0] not in known:
                message = f"the cloud has no zone {zone!r}: it has {', '.join(known)}"
                raise TemplateError(document.place_of(zone), message)


def _of_node(action: Action, node: Node, why: str, *, wipes: bool = False) -> Change:
    return Change(action, node.scope, NODE, "", why, destroys=wipes, loses_data=wipes)


def compare(before: Cluster, after: Cluster) -> list[Change]:
    """What an edit does, as far as that can be told without reading the cloud."""
    changes = [*_node_changes(before, after), *_policy_changes(before, after)]
    if before.profile and (before.min, before.max) != (after.min, after.max):
        most = "no maximum" if after.max is None else f"at most {after.max}"
        changes.append(Change(Action.UPDATE, "size", "limits", "", f"at least {after.min}, {most}"))
    if before.profile not in ("", after.profile):
        changes.append(Change(Action.UPDATE, "profile", "profile", ""))
    return changes


def _node_changes(before: Cluster, after: Cluster) -> Iterator[Change]:
    keeps = not after.policy("deletion").get("destroy_after_deletion", True)
    for name, node in after.nodes.items():
        if not (old := before.nodes.get(name)):
            why = f"it adopts server {node.adopted}" if node.adopted else node.zone
            yield _of_node(Action.CREATE, node, why)
            if node.succeeds:
                action, outgoing = (
                    Action.KEEP if keeps else Action.DELETE,
                    after.nodes[node.succeeds],
                )
                yield _of_node(action, outgoing, f"it leaves once {name} serves", wipes=not keeps)
        elif node.stage == Stage.LEAVE:
            is_new = old.stage != Stage.LEAVE
            why = node.reason if is_new else "it is leaving already"
            action = Action.KEEP if node.stays else Action.DELETE
            yield _of_node(action, node, why, wipes=is_new and not node.stays)
        elif node.ordered:
            why = f"it is recovered by {node.ordered}"
            if node.ordered != RECREATE:
                why += f", or by up to {RECREATE} if that does not help"
            yield _of_node(Action.UPDATE, node, why, wipes=True)
    is_new = bool(before.halted) or before.profile != after.profile
    is_new = is_new or "loadbalance" not in before.policies
    for node in [] if after.halted else after.outdated:
        if rollout.surges(after):
            why = "a new node with the new profile takes its place"
            yield _of_node(Action.REPLACE, node, why, wipes=is_new and not keeps)
        else:
            yield _of_node(Action.UPDATE, node, "it gets the new profile")


def _policy_changes(before: Cluster, after: Cluster) -> Iterator[Change]:
    for name in sorted(before.policies.keys() | after.policies.keys()):
        if (old := before.policies.get(name)) != (new := after.policies.get(name)):
            action = Action.UPDATE if old and new else Action.CREATE if new else Action.DELETE
            yield Change(action, f"policies/{name}", "policy", "")


def _updated_in_place(cluster: Cluster) -> list[Node]:
    """The nodes whose existing objects an apply works on, each as it will then be."""
    outdated = [] if rollout.surges(cluster) else cluster.outdated
    nodes = [replace(n) for n in cluster.staying if n in outdated or n.stage == Stage.BUILD]
    for node in nodes:
        if cluster.nodes[node.name] in outdated:
            rollout.switch(node, cluster.profile, node.status, "")
    return nodes


async def predict_objects(
    context: Context, owner: Owner, before: Cluster, after: Cluster
) -> tuple[Preview, dict[str, list[str]]]:
    """What a new profile or policy does to the objects that exist, by the engine's own rules.

    It also returns each node's `protected`: all that it has now, and that is not shown as lost.
    """
    ledger, policy = context.ledger(owner), after.policy("loadbalance")
    nodes = [node for node in _updated_in_place(after) if ledger.under(node.scope)]
    scopes = {node.scope for node in nodes}
    if ledger.under(BALANCER) and policy != before.policy("loadbalance"):
        scopes.add(BALANCER)
    if not scopes:
        return Preview(), {}

    def plan() -> Plan:
        whole = Plan()
        for node in nodes:
            made = ledger.current(f"groups/{node.group}", "server group")
            group_id = made.cloud_id if made else after.groups.get(node.group, {}).get("id", "")
            node_plan(ledger, after, node, group_id, within=whole)
        return balancer_plan(ledger, policy, whole) if policy and BALANCER in scopes else whole

    marked = [entry.id for node in nodes for entry in to_replace(ledger, node)]
    predicted = await predict_apply(context, owner, plan, marked, wait_for_cloud=False)
    preview = Preview(
        [change for change in predicted.changes if scope_of(change.path) in scopes],
        [each for each in predicted.encounters if scope_of(each.path) in scopes],
        predicted.warnings,
    )
    agreed = preview.consent
    protected = {
        node.name: [
            each
            for entry in ledger.under(node.scope)
            if entry.proven and entry.id not in agreed
            for each in (entry.id, erasure(entry.id))
            if each not in agreed
        ]
        for node in nodes
    }
    return preview, protected


def predict_healing(context: Context, found: ClusterCheck, after: Cluster) -> Iterator[Change]:
    """What the controller will put right by itself while a command waits for it."""
    policy, drivers = HealthPolicy.of(after), context.drivers()
    faults = list(found.shared_faults)
    for each in found.nodes:
        node, reason = after.nodes[each.node.name], each.of_server.reason
        if node.stage == Stage.LEAVE:
            continue
        faults += each.faults
        if each.of_server.finding is Finding.GONE:
            yield _of_node(Action.CREATE, node, f"{reason}; it gets a new one")
        elif each.of_server.finding is Finding.ILL and not node.ordered and not node.fallback:
            if node.pending or (policy.heals and each.of_server.servers):
                is_reboot = (node.pending or policy.action) == REBOOT and not node.tried
                how = "it is rebooted" if is_reboot else "it is rebuilt or recreated"
                yield _of_node(Action.UPDATE, node, f"{reason}; {how}", wipes=not is_reboot)
    for fault in faults:
        entry, action = fault.entry, Action.CREATE if fault.is_gone else Action.UPDATE
        asks = fault.is_gone and is_irreplaceable(entry, drivers[entry.kind])
        yield Change(action, entry.path, entry.kind, "", fault.reason, drift=True, asks=asks)
