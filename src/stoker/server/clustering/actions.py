"""What can be asked of a cluster by its `actions` and `ops`."""

from collections.abc import Awaitable, Callable
from functools import partial

from stoker.base.errors import BadInput, Conflict
from stoker.base.values import Json
from stoker.clusters import journal, moves, operations, orders, preview
from stoker.clusters.draft import Draft
from stoker.clusters.model import MOST_NODES
from stoker.engine.run.context import Context
from stoker.schema.properties import FLAG, MAPPING, REQUIRED, TEXT, Prop, checked, text_mapping
from stoker.server.call import Call
from stoker.server.clustering import lookup, nodes, specs
from stoker.server.clustering.lookup import POLICY, Held, Member
from stoker.server.routes import WRITE, Reply, Routes
from stoker.services.senlin.policies import SCALE_IN, SCALE_OUT, role

routes = Routes("/v1/clusters/{key}")
_Handler = Callable[[Call, Context, Held, Json], Awaitable[Reply]]
_NODES = Prop(items=TEXT, required=True)


async def _plain(action: str, call: Call, context: Context, held: Held, given: Json) -> Reply:
    status, edit = await orders.prepare(context, held.owner, action, given)
    return lookup.order(call, context, held.owner, status, edit, action)


def _named(call: Call, keys: list[str], within: Held | None) -> list[Member]:
    """Nodes of that cluster, or with None those of none."""
    among = lookup.members(call)
    found = [lookup.referred("node", key, among) for key in keys]
    if not found or len({member.id for member in found}) < len(found):
        raise BadInput("it needs at least one node, and none twice")
    for member in found:
        if within and member.held.id != within.id:
            raise BadInput(f"node {member.name!r} is not in cluster {within.name!r}")
        if not (within or member.held.is_lone):
            raise BadInput(f"node {member.name!r} is in cluster {member.held.name!r} already")
    return found


def _join(context: Context, member: Member, held: Held) -> None:
    def note(draft: Draft) -> None:
        nodes.remember_profile(member.held.cluster, draft.cluster.nodes[member.node.name])

    moves.move(context, member.node.name, member.held.owner, held.owner, note)
    operations.submit_delete(context, lookup.afresh(held.call, member.held.owner).owner)


def _release(context: Context, member: Member) -> None:
    def make_lone(draft: Draft) -> None:
        draft.cluster.senlin = {"lone": True}
        nodes.remember_profile(member.held.cluster, draft.cluster.nodes[member.node.name])

    lone = nodes.new_lone(member.held.call, context)
    moves.move(context, member.node.name, member.held.owner, lone, make_lone)


def _done(call: Call, context: Context, held: Held, action: str) -> Reply:
    return lookup.accepted(call, context, lookup.afresh(call, held.owner).owner, action)


async def _add_nodes(call: Call, context: Context, held: Held, given: Json) -> Reply:
    with call.store.write():
        for member in _named(call, checked({"nodes": _NODES}, given)["nodes"], None):
            _join(context, member, held)
        return _done(call, context, held, "CLUSTER_ADD_NODES")


async def _del_nodes(call: Call, context: Context, held: Held, given: Json) -> Reply:
    said = checked({"nodes": _NODES, "destroy_after_deletion": FLAG}, given)
    with call.store.write():
        for member in _named(call, said["nodes"], held):
            if said.get("destroy_after_deletion"):
                operations.submit(context, held.owner, "RESIZING", nodes.removal(member))
            else:
                _release(context, member)
        return _done(call, context, held, "CLUSTER_DEL_NODES")


async def _replace_nodes(call: Call, context: Context, held: Held, given: Json) -> Reply:
    pairs = checked({"nodes": Prop(text_mapping, required=True)}, given)["nodes"]
    with call.store.write():
        most = lookup.afresh(call, held.owner).cluster.max
        # Its size is the same at the end, so it may pass its maximum meanwhile.
        operations.submit(
            context, held.owner, "RESIZING", lambda d: d.resize(None, most=MOST_NODES)
        )
        old, new = _named(call, list(pairs), held), _named(call, list(pairs.values()), None)
        for member in new:
            _join(context, member, held)
        for member in old:
            _release(context, member)
        limit = -1 if most is None else most
        operations.submit(context, held.owner, "RESIZING", lambda d: d.resize(None, most=limit))
        return _done(call, context, held, "CLUSTER_REPLACE_NODES")


async def _bind(word: str, call: Call, context: Context, held: Held, given: Json) -> Reply:
    said = checked({"policy_id": REQUIRED, "enabled": FLAG}, given)
    policy = lookup.referred_document(call, POLICY, said["policy_id"])
    parsed = specs.spec_of(policy)
    name, group = role(parsed.spec), None
    is_enabled = word != "DETACH" and said.get("enabled", True)
    if word != "DETACH" and not is_enabled and name == "loadbalance":
        raise BadInput("a loadbalance policy cannot be disabled: detach it")
    if is_enabled:
        group = await operations.server_group(context, parsed.spec)
        (trial := Draft(held.owner, call.clock.now())).attach(parsed.spec, group)
        await preview.check_names(context, held.owner, trial.cluster, [parsed])

    def edit(draft: Draft) -> None:
        cluster, bindings = draft.cluster, Held(call, draft.owner).bindings
        binding = bindings.pop(policy.id, None)
        if not binding and word != "ATTACH":
            raise BadInput(f"policy {policy.name!r} is not attached to cluster {held.name!r}")
        if binding and binding["enabled"]:
            del cluster.policies[name]
        if word != "DETACH":
            if name in (*cluster.policies, *(each["role"] for each in bindings.values())):
                raise Conflict(f"cluster {held.name!r} has a {name} policy already")
            own = binding or {"id": call.clock.new_id(), "role": name}
            bindings[policy.id] = own | {"enabled": is_enabled}
        if is_enabled:
            draft.attach(parsed.spec, group)
        cluster.senlin["policies"] = bindings

    return lookup.order(call, context, held.owner, "UPDATING", edit, f"CLUSTER_{word}_POLICY")


async def _complete(call: Call, context: Context, held: Held, given: Json) -> Reply:
    """The token is what a hook was sent. The id of an action stands for all that are waiting."""
    token = checked({"lifecycle_action_token": REQUIRED}, given)["lifecycle_action_token"]
    is_action = call.documents(journal.SORT, id=token, about=held.id)

    def edit(draft: Draft) -> None:
        waiting = [node.name for node in draft.cluster.nodes.values() if node.token]
        for name in waiting if is_action else [token]:
            draft.complete(name)

    return lookup.order(call, context, held.owner, "RESIZING", edit, "CLUSTER_COMPLETE_LIFECYCLE")


_ACTIONS: dict[str, _Handler] = {
    "scale_in": partial(_plain, SCALE_IN),
    "scale_out": partial(_plain, SCALE_OUT),
    "resize": partial(_plain, orders.RESIZE),
    "check": partial(_plain, orders.CHECK),
    "recover": partial(_plain, orders.RECOVER),
    "add_nodes": _add_nodes,
    "del_nodes": _del_nodes,
    "replace_nodes": _replace_nodes,
    "policy_attach": partial(_bind, "ATTACH"),
    "policy_detach": partial(_bind, "DETACH"),
    "policy_update": partial(_bind, "UPDATE"),
    "complete_lifecycle": _complete,
}


@routes.on("POST", "/actions", WRITE)
async def act(call: Call, key: str) -> Reply:
    held, (word, given) = lookup.cluster(call, key), lookup.chosen(call, _ACTIONS)
    return await _ACTIONS[word](call, await call.context(), held, given)


@routes.on("POST", "/ops", WRITE)
async def operate(call: Call, key: str) -> Reply:
    held, (word, given) = lookup.cluster(call, key), nodes.chosen_operation(call)
    said = checked({"filters": MAPPING, "params": MAPPING}, given)
    wanted = said.get("filters", {})
    if unknown := wanted.keys() - {"id", "name", "role", "status", "index", "profile_id"}:
        raise BadInput(f"nodes cannot be filtered by {', '.join(sorted(unknown))}")
    found = [
        member
        for member in held.members
        if all(str(nodes.describe(member)[name]) == str(value) for name, value in wanted.items())
    ]
    if not found:
        raise BadInput("no node matches the filters")
    edit = nodes.operation(found, word, said.get("params"))
    return lookup.order(
        call, await call.context(), held.owner, "RECOVERING", edit, "CLUSTER_OPERATION"
    )
