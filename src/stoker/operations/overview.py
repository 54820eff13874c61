"""All that a project has, with what needs a person first."""

from dataclasses import dataclass

from stoker.base.times import shown_span
from stoker.clusters import view as cluster_view
from stoker.clusters.operations import CLUSTERS
from stoker.operations import leases
from stoker.operations.caller import Caller
from stoker.operations.purge import PURGES
from stoker.stacks.proposal import STACKS
from stoker.stacks.watches import Watches
from stoker.store.hooks import Hooks
from stoker.store.records import Outline, Owner

SOON = 86400


@dataclass(frozen=True)
class Thing:
    sort: str
    id: str
    name: str
    status: str
    changed_at: float
    concern: str = ""  # Why it needs a person, in one word.
    detail: str = ""


def _stack(caller: Caller, each: Outline) -> Thing:
    concern, detail = "", each.status_reason
    if each.status.is_failed:
        is_drift = each.status.action == "CHECK"
        concern = "Blocked" if "blocked: " in detail else "Drifted" if is_drift else "Failed"
    elif each.status.is_in_progress and (owner := caller.store.owner(each.id)):
        if hooks := Hooks(caller.store, owner).waiting() if owner.spec.hooks else []:
            concern, detail = "Paused", f"{hooks[0].path} waits at the hook {hooks[0].name}"
    elif (watch := Watches(caller.store).of(each.id)) and watch.findings:
        concern = "Drifted"
        detail = "; ".join(f"{e['path']}: {e['reason'] or e['state']}" for e in watch.findings[:3])
    return Thing(each.sort, each.id, each.name, each.status, each.updated_at, concern, detail)


def _cluster(owner: Owner) -> Thing:
    shown = cluster_view.summary(owner)
    detail = f"{shown['active']} of {shown['size']} nodes are active. {owner.status_reason}"
    concern = "Ill" if shown["status"] in ("WARNING", "ERROR", "RECOVERING") else ""
    name = owner.title or owner.name
    return Thing(owner.sort, owner.id, name, shown["status"], owner.updated_at, concern, detail)


def _minutes(seconds: float) -> str:
    return shown_span(max(seconds // 60 * 60, 60))


def _lease(lease: leases.Lease, now: float) -> Thing:
    concern, detail = "", ""
    if lease.status == leases.LeaseStatus.ERROR or lease.blockers or lease.is_degraded:
        concern, detail = "Blocked" if lease.blockers else "Failed", "It lacks what it has booked."
    elif lease.start <= now < lease.end:
        detail = f"It ends in {_minutes(lease.end - now)}, and its servers with it."
        concern = "Ending soon" * (lease.end - now < SOON)
    elif now < lease.start:
        detail = f"It starts in {_minutes(lease.start - now)}."
    return Thing("lease", lease.id, lease.name, lease.status, lease.updated_at, concern, detail)


def things_of(caller: Caller) -> list[Thing]:
    own = (e for e in caller.store.outlines(caller.project_id) if e.region == caller.backend.region)
    found = [_stack(caller, each) for each in own if each.sort in (STACKS.sort, PURGES.sort)]
    found += map(_cluster, caller.living(CLUSTERS.sort))
    booked = (each for each in leases.list_for(caller) if each.project_id == caller.project_id)
    found += (_lease(each, caller.clock.now()) for each in booked if not each.ended_at)
    return sorted(found, key=lambda each: (each.sort, each.name))
