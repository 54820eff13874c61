"""What is printed of a repair of Blazar's pools."""

from dataclasses import asdict

from stoker.cli.output import report
from stoker.leases.booking import counted
from stoker.leases.repair import HostDiagnosis
from stoker.operations.types import Result, Verdict


def show_wait(diagnosis: HostDiagnosis) -> None:
    names = ", ".join(diagnosis.ending)
    report.prose(report.errors(), f"Blazar may still be ending {names}: waiting to see.", "dim")


def show_diagnosis(diagnosis: HostDiagnosis, *, as_result: bool, as_json: bool) -> None:
    if as_result and as_json:
        report.print_json(asdict(diagnosis))
        return
    console = report.results() if as_result else report.errors()
    for name in diagnosis.ending:
        report.prose(console, f"Blazar is still at work on {name}, which is left alone.", "yellow")
    if not diagnosis.stranded:
        report.line(console, "Blazar has stranded nothing.", "bold")
        return
    rows = (
        (e.name or "(none)", " ".join(e.hosts) or "(none)", e.reason) for e in diagnosis.stranded
    )
    report.table(console, ["AGGREGATE", "HOSTS", "WHY"], rows)
    hosts = counted(sum(len(each.hosts) for each in diagnosis.stranded))
    pools = counted(sum(bool(each.aggregate_id) for each in diagnosis.stranded), "aggregate")
    report.line(console, f"Plan: {hosts} to return to the free pool, {pools} to delete.", "bold")


def conclude(diagnosis: HostDiagnosis, result: Result, *, as_json: bool) -> int:
    blockers = [
        each | {"path": entry.path.rpartition("/")[2]}
        for entry in result.entries
        for each in entry.blockers
    ]
    is_done = result.verdict is Verdict.DONE
    if as_json:
        outcome = {"status": result.verdict.name, "status_reason": result.owner.status_reason}
        report.print_json(asdict(diagnosis) | outcome | {"blockers": blockers})
    console = report.beside_json(as_json)
    text = (
        "Every stranded host is back in the free pool."
        if is_done
        else "Some hosts are not back in the free pool."
    )
    report.headline(console, result.verdict, text, result.waits)
    if result.verdict is Verdict.FAILED:
        report.prose(console, result.owner.status_reason)
    report.show_blockers(console, blockers)
    return report.exit_code(result.verdict)
