"""Senlin's operations that are one action in Nova, such as `stop` or `lock`."""

from collections.abc import Sequence

from stoker.base.errors import BadInput, Conflict
from stoker.base.values import Json, present
from stoker.cloud.errors import Refused
from stoker.clusters import operations
from stoker.clusters.draft import Draft
from stoker.clusters.health import servers_among
from stoker.clusters.model import Cluster, ClusterStatus, scope_of
from stoker.engine.run.context import Context
from stoker.engine.run.runner import abridged
from stoker.schema.properties import REQUIRED, TEXT, Prop, Schema, checked
from stoker.services.nova.server import Server
from stoker.store.records import Owner

_PLAIN = ("start", "stop", "pause", "unpause", "suspend", "resume", "lock", "unlock", "unrescue")
PARAMETERS: dict[str, Schema] = {
    **{name: {} for name in (*_PLAIN, "migrate")},
    "rescue": {"image": Prop(api="rescue_image_ref"), "admin_pass": Prop(api="adminPass")},
    "evacuate": {"host": TEXT},
    "change_password": {"admin_pass": REQUIRED},
}
# By an operation, the status in which it has nothing left to do.
_DONE = {"stop": "SHUTOFF", "pause": "PAUSED", "suspend": "SUSPENDED", "rescue": "RESCUE"}
_DONE |= dict.fromkeys(("start", "unpause", "resume", "unrescue"), "ACTIVE")


def _action(operation: str, given: Json) -> Json:
    if operation == "change_password":
        return {"changePassword": {"adminPass": given["admin_pass"]}}
    name = f"os-{operation}" if operation in ("start", "stop") else operation
    return {name: present(given) if PARAMETERS[operation] else None}


async def operate(
    context: Context, owner: Owner, names: Sequence[str], operation: str, raw: Json | None
) -> Owner:
    """With no names it is for all nodes. One server's refusal stops no other."""
    action = _action(operation, checked(PARAMETERS[operation], raw))
    draft = Draft(owner, context.cloud.clock.now())
    nodes = [draft.node(name) for name in names] or Cluster.of(owner).staying
    for node in (each for each in nodes if not each.is_up):
        raise Conflict(f"node {node.name!r} is {node.status}: wait for that")

    def note(chosen: Sequence[str], *, is_stopped: bool | None) -> Owner:
        def edit(draft: Draft) -> None:
            for name in chosen if is_stopped is not None else ():
                draft.node(name).is_stopped = bool(is_stopped)

        why = f"{operation} {abridged(chosen)}"
        return operations.submit(context, owner, ClusterStatus.CHECKING, edit, why)

    if operation == "stop":  # This comes first, or healing could undo it.
        note([node.name for node in nodes], is_stopped=True)
    nova, refused = Server(context.cloud, {}), dict[str, str]()
    servers = servers_among(context.store.entries(owner.id))
    for node in nodes:
        for entry in (each for each in servers if scope_of(each.path) == node.scope):
            try:
                seen = await nova.one(entry.cloud_id)
                if not seen or seen["status"] != _DONE.get(operation):
                    await context.cloud.send(nova.call("POST", entry.cloud_id, "/action", action))
            except Refused as refusal:
                refused[node.name] = f"{node.name}: {refusal}"
    if operation == "stop" and refused:
        note(list(refused), is_stopped=False)
    done = [node.name for node in nodes if node.name not in refused]
    owner = note(done, is_stopped=False if operation == "start" else None)
    if refused:
        raise BadInput(
            f"{len(done)} of {len(nodes)} nodes took it. {abridged([*refused.values()])}"
        )
    return owner
