"""What is printed of a rehearsal."""

from stoker.base.masking import Secrets
from stoker.base.values import Json
from stoker.cli.options import ExitCode
from stoker.cli.output import report
from stoker.demo.rehearsal import Review


def conclude(review: Review, secrets: Secrets, chaos: int | None, *, as_json: bool) -> int:
    built, console = review.create.described, report.beside_json(as_json)
    if as_json:
        report.print_json(built)
    if review.assumed:
        named = ", ".join(f"{each.kind} {each.name!r}" for each in review.assumed)
        report.prose(console, f"Taken to exist: {secrets.mask(named)}.", "dim")
    if not as_json:
        report.show_resources(console, built["resources"], ("path", "type", "status"))
        report.line(console)
    for act in (review.create, review.delete):
        shown: Json = act.described | ({"outputs": {}} if as_json else {})
        report.closing_report(console, act.result, shown, act.seconds, act.secrets)
        if shown["outputs"]:
            report.line(console)
    if chaos is not None:
        report.line(console, f"Seed {chaos} spoilt {review.faults} requests on the way.")
    if review.leftovers:
        report.prose(console, f"Left behind: {', '.join(review.leftovers)}.", "red")
    else:
        report.line(console, "Nothing was left behind. The cloud and its times were simulated.")
    return ExitCode.DONE if review.is_clean else ExitCode.FAILED
