"""What is printed of leases and hosts."""

from rich.console import Console

from stoker.base.times import shown, shown_span
from stoker.base.values import Json
from stoker.cli.options import ExitCode
from stoker.cli.output import report
from stoker.operations.leases import Host, Lease, LeaseDetails, LeaseStatus, WaitResult
from stoker.operations.types import Store, Verdict
from stoker.services.blazar import filters

NO_WORKER = "No worker is running, so no lease starts or ends by itself. Start one: stoker worker"
_NEEDS_OPERATOR = "Only the operator can move hosts, and no worker of theirs is running."


def _warn_of_no_worker(*found: LeaseDetails) -> None:
    if any(each.lacks_worker for each in found):
        report.prose(report.errors(), NO_WORKER, "yellow")


def _describe_lease(console: Console, lease: Lease, described: Json) -> None:
    saves = any(each.snapshots for each in lease.reservations)
    facts: dict[str, object] = {
        "Id": lease.id,
        "Project": f"{lease.project_name} ({lease.project_id})",
        "Start": shown(lease.start),
        "End": f"{shown(lease.end)} (after {shown_span(lease.end - lease.start)})",
        "Snapshots": f"from {shown(lease.before_end)}" * saves,
        "Reason": lease.reason,
    }
    report.show_facts(console, facts)
    rows = (
        (
            r["id"],
            f"{r['min']}:{r['max']}",
            _terms(r),
            " ".join([*r["hosts"], *r.get("addresses", ())]),
        )
        for r in described["reservations"]
    )
    report.line(console)
    report.table(console, ["RESERVATION", "MIN:MAX", "WHERE", "HOSTS"], rows)
    if lease.status in (LeaseStatus.PENDING, LeaseStatus.ACTIVE):
        hints = [f"--hint reservation={each.id}" for each in lease.of_hosts[:1]]
        for hint in hints + [f"--flavor {e.id}" for e in lease.reservations if e.is_of_slots]:
            report.line(console)
            report.line(console, f"To use it: openstack server create {hint} ...")
    report.show_blockers(console, described["blockers"])


def _terms(reservation: Json) -> str:
    size = "slots of {vcpus} vCPUs, {memory_mb} MB and {disk_gb} GB"
    what = size.format_map(reservation) if "vcpus" in reservation else ""
    what = "floating IPs" if "network_id" in reservation else what
    return ", ".join(filter(None, (what, filters.in_words(reservation["where"]))))


def _title(lease: Lease) -> str:
    return f"Lease {lease.name}: {lease.status}{', degraded' * lease.is_degraded}."


def show_lease(details: LeaseDetails, *, as_json: bool) -> None:
    lease, described = details.lease, details.described
    if as_json:
        report.print_json(described)
    else:
        report.line(console := report.results(), _title(lease), "bold")
        _describe_lease(console, lease, described)
    _warn_of_no_worker(details)


def conclude_lease(result: WaitResult, details: LeaseDetails, *, as_json: bool) -> int:
    lease, described = details.lease, details.described
    if as_json:
        report.print_json(described)
    console = report.beside_json(as_json)
    if not as_json or result.verdict is not Verdict.DONE:
        report.headline(console, result.verdict, _title(lease), result.waits)
        if not lease.deleted_at:
            _describe_lease(console, lease, described)
    if result.verdict is Verdict.DONE:
        _warn_of_no_worker(details)
    elif not lease.ended_at:
        _advise(console, result, lease)
    return report.exit_code(result.verdict)


def _advise(console: Console, result: WaitResult, lease: Lease) -> None:
    report.line(console)
    if result.lacks_worker:
        report.prose(
            console, f"{_NEEDS_OPERATOR} The request is stored, and the next worker will do it."
        )
    else:
        # Repeating the command itself could extend the lease a second time.
        again = f"stoker lease {'delete' if lease.is_going else 'set'} {lease.id}"
        report.prose(console, f"A worker keeps trying. To try again without one: {again}")


def list_leases(leases: list[LeaseDetails], store: Store, *, as_json: bool) -> None:
    found = [each.described for each in leases]
    for each in [] if as_json else found:
        each["hosts"] = sum(len(reservation["hosts"]) for reservation in each["reservations"])
        each["project"] = each["project_name"]
        each["status"] += " (degraded)" * each["degraded"]
    keys = ("name", "status", "project", "hosts", "start", "end", "id")
    report.listing(found, keys, f"There are no leases in {store.path}.", as_json=as_json)
    _warn_of_no_worker(*leases)


def _pairs(properties: Json) -> str:
    return " ".join(f"{key}={value}" for key, value in sorted(properties.items()))


def _host_table(console: Console, found: list[Json]) -> None:
    rows = (
        (
            *(each[key] for key in ("name", "status")),
            next((booking["lease"] for booking in each["bookings"] if booking["held"]), ""),
            *(each[key] for key in ("vcpus", "memory_mb")),
            _pairs(each["properties"]),
            each["status_reason"],
        )
        for each in found
    )
    heading = ["HOST", "STATUS", "LEASE", "VCPUS", "MEMORY_MB", "PROPERTIES", "REASON"]
    report.table(console, heading, rows)


def say_no_host(store: Store) -> None:
    report.line(report.errors(), f"No host is enrolled in {store.path}.")


def list_hosts(found: list[Json], store: Store, *, as_json: bool) -> None:
    if as_json:
        report.print_json(found)
    elif found:
        _host_table(report.results(), found)
    else:
        say_no_host(store)


def conclude_hosts(result: WaitResult, found: list[Json], *, as_json: bool) -> int:
    if as_json:
        report.print_json(found)
    console = report.beside_json(as_json)
    if result.verdict is not Verdict.DONE:
        report.headline(console, result.verdict, "Not every host is in its place.", result.waits)
    elif as_json:
        return ExitCode.DONE
    if found:
        _host_table(console, found)
    else:
        report.line(console, "Withdrawn, and open to everyone again.", "bold green")
    report.show_blockers(console, [blocker for each in found for blocker in each["blockers"]])
    return report.exit_code(result.verdict)


def show_host(host: Host, described: Json, *, as_json: bool) -> None:
    if as_json:
        report.print_json(described)
        return
    console = report.results()
    facts: dict[str, object] = {
        "Host": f"{host.name} ({host.id})",
        "Status": host.status + ", not reservable" * (not host.is_reservable),
        "Reason": host.reason,
        "From Nova": _pairs({k: v for k, v in host.facts.items() if k != "cpu_info"}),
        "Properties": _pairs(host.properties),
        "Cleaning": shown_span(host.cleaning) * bool(host.cleaning),
    }
    report.show_facts(console, facts)
    if described["bookings"]:
        report.line(console)
        rows = ((each["lease"], each["start"], each["end"]) for each in described["bookings"])
        report.table(console, ["LEASE", "START", "END"], rows)
    report.show_blockers(console, described["blockers"])
