"""What is printed of leases and hosts."""

from collections.abc import Collection
from dataclasses import replace

from rich.console import Console

from stoker.base.times import shown, shown_span
from stoker.base.values import Json
from stoker.cli.options import ExitCode
from stoker.cli.output import report
from stoker.engine.model.outcome import Verdict
from stoker.leases import site as sites
from stoker.leases import view
from stoker.leases.site import WaitResult
from stoker.services.blazar import filters
from stoker.store.book import Book, Host, Lease, Subject
from stoker.store.store import Store

NO_WORKER = "No worker is running, so no lease starts or ends by itself. Start one: stoker worker"
_NEEDS_OPERATOR = "Only the operator can move hosts, and no worker of theirs is running."


def _warn_if_no_worker(store: Store) -> None:
    if not sites.has_controller(store):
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
        (r["id"], f"{r['min']}:{r['max']}", filters.in_words(r["where"]), " ".join(r["hosts"]))
        for r in described["reservations"]
    )
    report.line(console)
    report.table(console, ["RESERVATION", "MIN:MAX", "WHERE", "HOSTS"], rows)
    if lease.status in ("PENDING", "ACTIVE"):
        hint = f"--hint reservation={lease.reservations[0].id}"
        report.line(console)
        report.line(console, f"To use it: openstack server create {hint} ...")
    report.show_blockers(console, described["blockers"])


def _title(lease: Lease) -> str:
    return f"Lease {lease.name}: {lease.status}{', degraded' * lease.is_degraded}."


def show_lease(store: Store, lease: Lease, *, as_json: bool) -> None:
    (described,) = view.describe_leases(Book(store), [lease])
    if as_json:
        report.print_json(described)
    else:
        report.line(console := report.results(), _title(lease), "bold")
        _describe_lease(console, lease, described)
    if not lease.ended_at:
        _warn_if_no_worker(store)


def conclude_lease(store: Store, lease_id: str, ending: WaitResult, *, as_json: bool) -> int:
    (lease,) = Book(store).leases(lease_id)
    (described,) = view.describe_leases(Book(store), [lease])
    if as_json:
        report.print_json(described)
    console = report.beside_json(as_json)
    if not as_json or ending.verdict is not Verdict.DONE:
        report.headline(console, ending.verdict, _title(lease), ending.waits)
        if not lease.deleted_at:
            _describe_lease(console, lease, described)
    if not lease.ended_at:
        _advise(store, console, ending)
    return report.exit_code(ending.verdict)


def _advise(store: Store, console: Console, ending: WaitResult) -> None:
    if ending.verdict is Verdict.DONE:
        _warn_if_no_worker(store)
        return
    report.line(console)
    if ending.lacks_worker:
        report.prose(
            console, f"{_NEEDS_OPERATOR} The request is stored, and the next worker will do it."
        )
    else:
        report.prose(console, "A worker keeps trying. Without one, run the same command again.")


def list_leases(store: Store, *, as_json: bool) -> None:
    book = Book(store)
    found = view.describe_leases(book, leases := book.leases())
    for each in [] if as_json else found:
        each["hosts"] = sum(len(reservation["hosts"]) for reservation in each["reservations"])
        each["project"] = each["project_name"]
        each["status"] += " (degraded)" * each["degraded"]
    keys = ("name", "status", "project", "hosts", "start", "end", "id")
    report.listing(found, keys, f"There are no leases in {store.path}.", as_json=as_json)
    if not all(lease.ended_at for lease in leases):
        _warn_if_no_worker(store)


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


def list_hosts(store: Store, *, as_json: bool) -> None:
    found = view.describe_hosts(book := Book(store), book.hosts())
    if as_json:
        report.print_json(found)
    elif found:
        _host_table(report.results(), found)
    else:
        say_no_host(store)


def conclude_hosts(
    store: Store, names: Collection[str], ending: WaitResult, *, as_json: bool
) -> int:
    book = Book(store)
    found = view.describe_hosts(book, [host for host in book.hosts() if host.name in names])
    if as_json:
        report.print_json(found)
    console = report.beside_json(as_json)
    if ending.verdict is not Verdict.DONE:
        report.headline(console, ending.verdict, "Not every host is in its place.", ending.waits)
    elif as_json:
        return ExitCode.DONE
    if found:
        _host_table(console, found)
    else:
        report.line(console, "Withdrawn, and open to everyone again.", "bold green")
    report.show_blockers(console, [blocker for each in found for blocker in each["blockers"]])
    return report.exit_code(ending.verdict)


def show_host(store: Store, host: Host, *, as_json: bool) -> None:
    (described,) = view.describe_hosts(Book(store), [host])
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


def show_events(store: Store, subject: Subject, noun: str, *, as_json: bool) -> None:
    site = sites.site_of(store)
    assert site
    events = (
        replace(event, path=event.path.removeprefix(subject.scope).lstrip("/"))
        for event in store.events(site.id, subject.scope)
    )
    report.show_events(events, noun, as_json=as_json)
