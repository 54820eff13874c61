"""A stack's pages."""

from collections import Counter

from stoker.base.errors import BadInput, Missing
from stoker.base.paths import lineage, parent_of
from stoker.base.values import Json
from stoker.operations import orchestration, refactoring, revisions, stack_actions
from stoker.operations import stacks as operations
from stoker.operations.caller import PageRequest
from stoker.operations.orchestration import StackRecord
from stoker.server.console import drawing
from stoker.server.console.page import go_to, tone, url
from stoker.server.console.visit import Visit
from stoker.server.handling import Answer
from stoker.server.routes import READ, WRITE, Routes
from stoker.stacks import view

routes = Routes("/stacks/{key}")
MOST_ROWS = 300


def find(visit: Visit, key: str) -> StackRecord:
    return orchestration.find(visit.caller, key).at("")


def _show(visit: Visit, stack: StackRecord, tab: str, **values: object) -> Answer:
    owner = stack.owner
    blockers = [{"path": e.path} | each for e in stack.entries for each in e.blockers]
    shared = {
        "blockers": stack.masked(blockers),
        "reason": stack.masked(owner.status_reason),
        "hooks": stack_actions.waiting_hooks(visit.caller.store, owner),
        "protected": view.describe_protection(owner)["protected"],
    }
    return visit.show("stack", stack=owner, tab=tab, **shared, **values)


def _rows(stack: StackRecord) -> list[Json]:
    """A group's row says how all that is in it stands."""
    entries = sorted(stack.entries, key=lambda entry: view.path_order(entry.path))
    rows, counts, ill = (
        view.resources(stack.owner, entries, groups=True),
        Counter[str](),
        Counter[str](),
    )
    for entry, row in rows:
        if not entry.public_id:
            counts.update(above := [*lineage(parent_of(entry.path))])
            ill.update(above if tone(row["status"]) == "bad" else ())
    for entry, row in rows:
        if entry.public_id:
            row["status"], row["status_reason"] = stack.status_of(entry)
        row |= {
            "is_group": bool(entry.public_id),
            "count": counts[entry.path],
            "ill": ill[entry.path],
        }
        row["tone"] = "bad" if row["ill"] else tone(row["status"])
    return stack.masked([row for _, row in rows])


@routes.on("GET", "", READ, "stacks:show")
async def resources(visit: Visit, key: str) -> Answer:
    stack, inside, only_ill = (
        find(visit, key),
        visit.query.get("in", ""),
        bool(visit.query.get("ill")),
    )
    if only_ill:
        rows = [row for row in _rows(stack) if row["tone"] != "good" and not row["is_group"]]
    else:
        rows = [row for row in _rows(stack) if parent_of(row["path"]) == inside]
    is_drawn = 0 < len(rows) <= drawing.MOST_DRAWN and not only_ill
    graph = drawing.draw(rows, drawing.edges_among(stack.entries, inside)) if is_drawn else None
    first = int(visit.query.get("from", "0")) if visit.query.get("from", "").isdecimal() else 0
    following = first + MOST_ROWS if rows[first + MOST_ROWS :] else 0
    place = {"inside": inside, "trail": [*lineage(inside)][-2::-1], "only_ill": only_ill}
    return _show(
        visit,
        stack,
        "resources",
        rows=rows[first:][:MOST_ROWS],
        graph=graph,
        following=following,
        **place,
    )


@routes.on("GET", "/resource", READ, "resource:show")
async def resource(visit: Visit, key: str) -> Answer:
    stack, path = find(visit, key), visit.query.get("path", "")
    if not (row := next((each for each in _rows(stack) if each["path"] == path), None)):
        raise Missing(f"stack {stack.name} has no resource {path!r}")
    entry = next(each for each in stack.entries if each.path == path)
    fields = stack.contents.secrets.masked(entry.fields) if stack.shows_values else {}
    events = stack.events(PageRequest(30, order=[("id", "desc")]), depth=99, paths=[{path}]).rows
    shown = {
        "fields": stack.masked(fields),
        "events": stack.masked(list(map(view.describe_event, events))),
    }
    return _show(visit, stack, "resource", row=row, **shown)


@routes.on("GET", "/timeline", READ, "resource:index")
async def timeline(visit: Visit, key: str) -> Answer:
    bars = drawing.timeline((stack := find(visit, key)).entries, visit.caller.clock.now())
    longest = sorted(bars, key=lambda bar: -bar["seconds"])[:MOST_ROWS]
    kept = {bar["path"] for bar in longest}
    return _show(
        visit, stack, "timeline", bars=[b for b in bars if b["path"] in kept], count=len(bars)
    )


@routes.on("GET", "/events", READ, "events:index")
async def events(visit: Visit, key: str) -> Answer:
    asked = PageRequest(MOST_ROWS, visit.query.get("before"), [("id", "desc")])
    page = (stack := find(visit, key)).events(asked, depth=99)
    rows = stack.masked(list(map(view.describe_event, page.rows)))
    return _show(visit, stack, "events", events=rows, before=page.has_more and page.rows[-1].id)


def _outputs(visit: Visit, stack: StackRecord, revealed: str = "") -> Answer:
    masked = stack.masked(view.describe(stack.owner, [])["outputs"])
    rows = [(k, stack.owner.outputs[k] if k == revealed else v) for k, v in masked.items()]
    secret = [k for k, v in masked.items() if v != stack.owner.outputs[k] and k != revealed]
    return _show(visit, stack, "outputs", outputs=rows, secret=secret, is_still=bool(revealed))


@routes.on("GET", "/outputs", READ, "stacks:list_outputs")
async def outputs(visit: Visit, key: str) -> Answer:
    return _outputs(visit, find(visit, key))


@routes.on("POST", "/outputs", WRITE, "stacks:show_output")
async def reveal(visit: Visit, key: str) -> Answer:
    return _outputs(visit, find(visit, key), visit.form.get("name", ""))


@routes.on("GET", "/history", READ, "stacks:template")
async def history(visit: Visit, key: str) -> Answer:
    stack, store, chosen = find(visit, key), visit.caller.store, visit.query.get("revision", "")
    rows, diffs = (
        stack.masked(revisions.list_revisions(store, stack.id)),
        dict[str, tuple[str, ...]](),
    )
    numbers = [str(row["revision"]) for row in rows]
    if chosen in numbers[1:] and not stack.owner.deleted_at:
        diffs = revisions.diff(
            store, stack.id, int(numbers[numbers.index(chosen) - 1]), int(chosen)
        )
    return _show(
        visit, stack, "history", revisions=rows[::-1][:MOST_ROWS], chosen=chosen, diffs=diffs
    )


@routes.on("GET", "/drift", WRITE, "actions:check")
async def drift(visit: Visit, key: str) -> Answer:
    visit.caller.require_writable((stack := find(visit, key)).whole())
    found = await operations.check(visit.caller.request_context(), stack.id)
    return _show(
        visit, stack, "drift", drift=view.describe_drift(stack.name, found)["drift"], is_still=True
    )


@routes.on("POST", "/protection", WRITE, "stacks:update")
async def protect(visit: Visit, key: str) -> Answer:
    caller, path = visit.caller, visit.form.get("path", "")
    caller.require_writable(owner := find(visit, key).whole())
    place, is_on = (caller.store, caller.clock, caller.user_name), bool(visit.form.get("on"))
    await refactoring.set_protection(*place, owner.id, [path] * bool(path), to=is_on)
    return go_to(url("stacks", owner.id))


@routes.on("POST", "/hooks", WRITE, "resource:signal")
async def clear_hook(visit: Visit, key: str) -> Answer:
    stack, path = find(visit, key), visit.form.get("path", "")
    if not (entry := next((each for each in stack.entries if each.path == path), None)):
        raise BadInput(f"{path!r} is not waiting at a hook")
    orchestration.clear_hook(stack, entry, visit.form.get("hook", ""))
    return go_to(url("stacks", stack.id))
