"""From a node's profile to its desired resources, and what a run on them may destroy."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from stoker.base.values import Json, present
from stoker.clusters.model import Cluster, Node, Stage
from stoker.clusters.server_plan import server_plan
from stoker.engine.model.decision import is_irreplaceable
from stoker.engine.model.embedding import embed
from stoker.engine.model.ledger import Ledger
from stoker.engine.model.plan import DesiredResource, Plan, erasure
from stoker.hot.bundle import Bundle
from stoker.services.nova.server import Server
from stoker.services.senlin.profiles import STACK
from stoker.stacks.planner import plan_stack
from stoker.stacks.spec import StackInputs
from stoker.store.records import Entry
from stoker.store.specs import RunOptions

_WORDS = {"flavorRef": "flavor", "imageRef": "image", "adminPass": "admin_pass"}


def node_plan(
    ledger: Ledger,
    cluster: Cluster,
    node: Node,
    group_id: str = "",
    running: dict[str, Json] | None = None,
    within: Plan | None = None,
) -> Plan:
    """`running` has, by path, the servers whose flavor and image are to stay as they are now.

    With `within`, the node's resources are added to that plan.
    """
    owner, profile, part = ledger.owner, cluster.profiles[node.profile], Plan()
    whole = within or Plan()
    if node.adopted and node.adopted not in node.replacing:
        path = f"{node.scope}/server"
        entry = ledger.current(path, Server.name) or ledger.claim(
            path, Server.name, "", {"id": node.adopted}, "a user has had it adopted"
        )
        part.add("server", Server.name, {"tags": ledger.item(entry).marker.in_tags(None)})
    elif profile["type"] == STACK:
        name, inputs = stack_of(cluster, node)
        part = plan_stack(inputs, name, node.id(owner.id), owner.project_id).plan
    else:
        part = server_plan(owner, cluster, node, group_id, ledger.under(node.scope))
    kept = _fields_to_keep(ledger, node, running or {})
    part.desired_resources = [_in_node(d, node, kept) for d in part.desired_resources]
    embed(whole, part, node.scope)
    whole.outputs = part.outputs
    return whole


def stack_of(cluster: Cluster, node: Node) -> tuple[str, StackInputs]:
    """The name and inputs of a node that is a stack."""
    profile = cluster.profiles[node.profile]
    prefix = profile["properties"].get("name")
    name = f"{prefix}-{node.index}" if prefix else node.name
    return name, StackInputs(Bundle(**profile["bundle"]), **node.heritage)


def _fields_to_keep(ledger: Ledger, node: Node, running: dict[str, Json]) -> dict[str, Json]:
    """By a server's path, the fields that are taken from it and not from the profile."""
    kept: dict[str, Json] = defaultdict(dict)
    for entry in ledger.under(node.scope):
        # Format 0003 counted a node's recreations in this field. Dropping it would cause another.
        if entry.kind == Server.name and "generation" in entry.fields and not entry.retired:
            kept[entry.path]["generation"] = entry.fields["generation"]
    for path, server in running.items():
        live = {
            "flavorRef": server["flavor"].get("id"),
            "imageRef": (server["image"] or {}).get("id"),
        }
        kept[path] |= present(live)
    return kept


def _in_node(desired: DesiredResource, node: Node, kept: dict[str, Json]) -> DesiredResource:
    """A node keeps its volumes when its server is replaced, and never runs two servers at once."""
    if unfold := desired.unfold:
        return replace(desired, unfold=lambda: [_in_node(d, node, kept) for d in unfold()])
    if desired.kind != Server.name:
        return replace(desired, renewed_with="")

    def fields() -> Json:
        path = f"{node.scope}/{desired.path}"
        planned = desired.fields() | present({"remedy": node.remedies.get(path)})
        return planned | {k: v for k, v in kept[path].items() if k in (*planned, "generation")}

    is_expendable = node.stage == Stage.BUILD and not (node.adopted or node.keeps_data)
    terms: Json = {"replaced_when_broken": is_expendable, "words": desired.words or _WORDS}
    return replace(desired, fields=fields, exclusive=True, **terms)


def to_replace(ledger: Ledger, node: Node) -> list[Entry]:
    """The node's servers that are to be replaced whatever their properties, and still exist."""
    return [entry for each in node.replacing for entry in ledger.with_id(Server.name, each)]


def run_options(ledger: Ledger, node: Node, lost: Collection[Entry]) -> RunOptions:
    """`lost` has the entries whose objects are known to be beyond saving."""
    consent = set()
    for entry in ledger.under(node.scope):
        driver = ledger.driver(entry)
        if node.stage != Stage.BUILD or node.keeps_data:
            allowed = [] if driver.holds_data else [entry.id]
        elif node.is_recovering:
            allowed = [] if is_irreplaceable(entry, driver) else [entry.id]
        else:
            allowed = [each for each in (entry.id, erasure(entry.id)) if each not in node.protected]
        consent.update([entry.id] if entry in lost else allowed)
    marked = frozenset(entry.id for entry in to_replace(ledger, node))
    return RunOptions(consent=frozenset(consent), replace=marked)
