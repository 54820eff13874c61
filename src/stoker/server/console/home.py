"""The overview, and the purge of a project."""

from stoker.base.errors import BadInput
from stoker.operations import overview, purge
from stoker.server.console.page import go_to, url
from stoker.server.console.visit import Visit
from stoker.server.handling import Answer
from stoker.server.routes import READ, WRITE, Routes
from stoker.stacks.view import describe_preview

routes = Routes()
_CONCERNS = ("Failed", "Blocked", "Ill", "Paused", "Drifted", "Ending soon")
_EVERYTHING = purge.PurgeRequest(None, purge.parse_selectors(None, (), (), ""))
MOST_LISTED = 500


@routes.on("GET", "", READ, "stacks:index")
async def home(visit: Visit) -> Answer:
    wanted = visit.query.get("q", "").strip()
    things = [
        each
        for each in overview.things_of(visit.caller)
        if wanted.lower() in f"{each.name} {each.sort} {each.status} {each.id}".lower()
    ]
    urgent = sorted((e for e in things if e.concern), key=lambda e: _CONCERNS.index(e.concern))
    rest = [each for each in things if not each.concern]
    shown = {"urgent": urgent, "rest": rest[:MOST_LISTED], "more": len(rest[MOST_LISTED:])}
    return visit.show("home", wanted=wanted, masked=visit.caller.masked, **shown)


@routes.on("GET", "/purge", WRITE, "stacks:delete")
async def plan_purge(visit: Visit) -> Answer:
    plan = await purge.plan(visit.caller.request_context(), _EVERYTHING)
    return visit.show("purge", selection=plan.selection, plan=describe_preview(plan.preview))


@routes.on("POST", "/purge", WRITE, "stacks:delete")
async def submit_purge(visit: Visit) -> Answer:
    if visit.form.get("name", "").strip() != visit.visitor.project:
        raise BadInput("that is not the project's name, so nothing was deleted")
    agreed = set(visit.form.get("agreed", "").split("\n"))
    await purge.submit(await visit.caller.work_context(), _EVERYTHING, agreed)
    return go_to(url())
