"""What is printed of a cluster."""

from rich.console import Console

from stoker.base.values import Json
from stoker.cli.options import ExitCode
from stoker.cli.output import report
from stoker.cli.output.progress import duration
from stoker.clusters import view
from stoker.clusters.check import ClusterCheck
from stoker.clusters.health import Finding
from stoker.operations.types import Owner, Result, Verdict

NO_WORKER = "No worker is running, so nothing heals this cluster. Start one: stoker worker"


def _show_nodes(console: Console, described: Json, most: int | None = None) -> None:
    nodes = described["nodes"]
    if most and len(nodes) > most:
        nodes = [node for node in nodes if node["status"] != "ACTIVE"][:most]
    if nodes:
        report.line(console)
        rows = (
            (n["name"], n["status"], n["server_id"], " ".join(n["addresses"]), n["status_reason"])
            for n in nodes
        )
        report.table(console, ["NODE", "STATUS", "SERVER", "ADDRESSES", "REASON"], rows)
    report.show_blockers(console, described["blockers"])


def conclude(result: Result, seconds: float, as_json: bool) -> int:
    owner, verdict = result.owner, result.verdict
    described = view.describe(owner, result.entries)
    if as_json:
        report.print_json(described)
    console = report.beside_json(as_json)
    if owner.deleted_at or owner.spec.options.is_removal:
        report.closing_report(console, result, described | {"outputs": {}}, seconds, ())
    elif not as_json or verdict is not Verdict.DONE:
        count = f"{described['active']} of {described['size']} nodes active"
        text = f"Cluster {owner.name}: {described['status']} after {duration(seconds)} ({count})."
        report.headline(console, verdict, text, result.waits)
        if owner.status_reason:
            report.prose(console, owner.status_reason)
        if described["vip"]:
            report.line(console, f"Its load balancer is at {described['vip']}.")
        _show_nodes(console, described, report.MOST_LINES)
        if verdict not in (Verdict.DONE, Verdict.SUPERSEDED):
            report.line(console)
            again = f"stoker cluster scale {owner.name}"
            report.prose(console, f"A worker keeps trying. To try again without one: {again}")
    return report.exit_code(verdict)


def show(owner: Owner, described: Json) -> None:
    console, most = report.results(), described["max"]
    bounds = f"from {described['min']}" + f" to {most}" * (most is not None)
    facts: dict[str, object] = {
        "Cluster": f"{owner.name} ({owner.id})",
        "Status": described["status"],
        "Reason": owner.status_reason,
        "Size": f"{described['size']} ({bounds}), {described['active']} active",
        "Policies": ", ".join(described["policies"]),
        "Balancer": described["vip"],
        "Project": f"{owner.project_name} ({owner.project_id}) in {owner.region}",
    }
    report.show_facts(console, facts)
    _show_nodes(console, described)


def show_check(found: ClusterCheck, *, as_json: bool) -> int:
    findings = [each.health.finding for each in found.nodes]
    if as_json:
        report.print_json(view.describe_check(found))
    else:
        console, well = report.results(), findings.count(Finding.WELL)
        rows = ((each.node.name, each.health.finding, each.health.reason) for each in found.nodes)
        report.table(console, ["NODE", "HEALTH", "REASON"], rows)
        for fault in found.shared_faults:
            report.prose(console, f"Its {fault.reason}.", "yellow")
        summary = f"Cluster {found.owner.name}: {well} of {len(findings)} nodes are well."
        report.line(console, summary, "bold")
    if Finding.GONE in findings or Finding.ILL in findings or found.shared_faults:
        return ExitCode.DRIFT
    return ExitCode.FAILED if Finding.UNKNOWN in findings else ExitCode.DONE
