"""What is printed of a rehearsal."""

from stoker.base.masking import Secrets
from stoker.base.values import Json
from stoker.cli.options import ExitCode
from stoker.cli.output import report
from stoker.demo.rehearsal import RehearsalResult


def conclude(
    rehearsed: RehearsalResult, secrets: Secrets, chaos: int | None, *, as_json: bool
) -> int:
    built, console = rehearsed.create.described, report.beside_json(as_json)
    if as_json:
        report.print_json(built)
    if rehearsed.assumed:
        named = ", ".join(f"{each.kind} {each.name!r}" for each in rehearsed.assumed)
        report.prose(console, f"Assumed to exist: {secrets.mask(named)}.", "dim")
    if not as_json:
        report.show_resources(console, built["resources"], ("path", "type", "status"))
        report.line(console)
    for run in (rehearsed.create, rehearsed.delete):
        shown: Json = run.described | ({"outputs": {}} if as_json else {})
        report.closing_report(console, run.result, shown, run.seconds, run.secrets)
        if shown["outputs"]:
            report.line(console)
    if chaos is not None:
        report.line(console, f"Seed {chaos} spoilt {rehearsed.faults} requests on the way.")
    if rehearsed.leftovers:
        report.prose(console, f"Left behind: {', '.join(rehearsed.leftovers)}.", "red")
    else:
        report.line(console, "Nothing was left behind. The cloud and its times were simulated.")
    return ExitCode.DONE if rehearsed.is_clean else ExitCode.FAILED
