"""A cluster's page."""

from collections import defaultdict
from collections.abc import Mapping

from stoker.base.values import Json
from stoker.operations import clusters, review
from stoker.schema.properties import at_least, checked
from stoker.server.console.page import go_to, url
from stoker.server.console.visit import Visit
from stoker.server.handling import Answer
from stoker.server.routes import READ, WRITE, Routes
from stoker.stacks.view import describe_event, describe_preview

routes = Routes("/clusters/{key}")
LONGEST_STORY, MOST_NODES = 8, 500


def _size(given: Mapping[str, str]) -> int:
    return int(checked({"size": at_least(0, required=True)}, dict(given), strict=False)["size"])


@routes.on("GET", "", READ, "clusters:get")
async def show(visit: Visit, key: str) -> Answer:
    owner, shown = review.cluster(visit.caller, key)
    stories = defaultdict[str, list[Json]](list)
    for event in clusters.news(visit.caller.store, owner):
        stories[event.path.removeprefix("nodes/")].append(describe_event(event))
    told = {name: visit.caller.masked(each[-LONGEST_STORY:]) for name, each in stories.items()}
    nodes = sorted(shown["nodes"], key=lambda node: node["status"] == "ACTIVE")[:MOST_NODES]
    settled = (node for node in shown["nodes"] if node["status"] != "UPDATING")
    updated = sum(node["profile"] == shown["profile"] for node in settled)
    name = owner.title or owner.name
    return visit.show(
        "cluster", cluster=shown, name=name, nodes=nodes, stories=told, updated=updated
    )


@routes.on("GET", "/scale", WRITE, "clusters:action")
async def plan_resize(visit: Visit, key: str) -> Answer:
    owner, size = review.cluster(visit.caller, key)[0], _size(visit.query)
    preview = clusters.plan_resize(visit.caller.request_context(), owner, size)
    return visit.show(
        "plan",
        title=f"Scale {owner.title or owner.name} to {size}",
        plan=describe_preview(preview),
        action=url("clusters", owner.id, "scale"),
        hidden={"size": size, "reviewed": review.digest(preview)},
        verb="Scale the cluster",
        back=url("clusters", owner.id),
    )


@routes.on("POST", "/scale", WRITE, "clusters:action")
async def resize(visit: Visit, key: str) -> Answer:
    owner, _ = review.cluster(visit.caller, key)
    await review.resize(visit.caller, owner, _size(visit.form), visit.form.get("reviewed", ""))
    return go_to(url("clusters", owner.id))
