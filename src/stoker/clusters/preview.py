"""What a change to a cluster would do, and whether the cloud has what its specs name."""

from collections.abc import Sequence
from dataclasses import replace

from stoker.cloud.errors import CloudError
from stoker.clusters import blueprints, health, rollout
from stoker.clusters.model import BALANCER, Cluster, Node, Stage
from stoker.engine.model.preview import Action, Change, Preview
from stoker.engine.preview.prediction import predict_apply
from stoker.engine.run.context import Context
from stoker.hot.findings import TemplateError
from stoker.services.nova.zones import list_zones
from stoker.services.senlin.document import Document
from stoker.services.senlin.policies import role
from stoker.store.records import Owner


async def check_names(
    context: Context, owner: Owner, cluster: Cluster, documents: Sequence[Document]
) -> list[str]:
    """It raises for a name that means nothing, and gives any warnings."""
    sample = Node("sample", 0, cluster.profile, 0)
    plan = blueprints.node_plan(owner, cluster, sample)
    if policy := cluster.policy("loadbalance"):
        blueprints.add_balancer(plan, owner.name, policy)
    for document in documents:
        plan.lookups |= document.lookups()
    blank = replace(owner, id=context.cloud.clock.new_id())  # With no entries to compare.
    warnings = (await predict_apply(context, blank, lambda: plan, wait_for_cloud=False)).warnings
    try:
        await _check_zones(context, documents)
        if health.HealthPolicy.of(cluster).needs_hosts:
            await health.read_hosts(context)
    except CloudError as error:
        warnings.append(f"zones and hosts cannot be checked ({error}); hosts need --admin-cloud")
    return warnings


async def _check_zones(context: Context, documents: Sequence[Document]) -> None:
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


def compare(before: Cluster, after: Cluster) -> Preview:
    changes = []

    def note(action: Action, path: str, kind: str, why: str = "", *, harms: bool = False) -> None:
        changes.append(Change(action, path, kind, "", why, destroys=harms))

    for name, node in after.nodes.items():
        old = before.nodes.get(name)
        if not old:
            why = f"it adopts server {node.adopted}" if node.adopted else node.zone
            note(Action.CREATE, node.scope, "node", why)
            if node.succeeds:
                scope = after.nodes[node.succeeds].scope
                note(Action.DELETE, scope, "node", f"once {name} serves", harms=True)
        elif node.stage == Stage.LEAVE:
            if old.stage != Stage.LEAVE:
                action = Action.KEEP if node.stays else Action.DELETE
                note(action, node.scope, "node", node.reason, harms=not node.stays)
        elif node.ordered != old.ordered:
            why = f"by {node.ordered}, or by a harsher action if that cannot work"
            note(Action.UPDATE, node.scope, "node", why, harms=True)
    is_new = after.profile != before.profile or (before.halted and not after.halted)
    for node in after.outdated if is_new else ():
        action, why = Action.UPDATE, "it gets the new profile, which may wipe its disks"
        if rollout.surges(after):
            action, why = Action.REPLACE, "a new node succeeds it, and its data will be lost"
        note(action, node.scope, "node", why, harms=True)
    for name in sorted(before.policies.keys() | after.policies.keys()):
        was, will = before.policies.get(name), after.policies.get(name)
        if was != will:
            action = Action.UPDATE if was and will else Action.CREATE if will else Action.DELETE
            harms = name == "loadbalance" and bool(was)
            why = f"its {BALANCER} may be deleted, and its address with it" * harms
            note(action, f"policies/{name}", "policy", why, harms=harms)
    return Preview(changes)
