"""Finds how an owner's objects differ from how Stoker left them."""

from collections.abc import Mapping

from stoker.base.errors import StokerError
from stoker.drivers.base import State
from stoker.engine.model.decision import GONE
from stoker.engine.model.plan import EVERYTHING, Plan, is_in_snapshot
from stoker.engine.model.preview import Action, Preview
from stoker.engine.preview.forecast import Forecast
from stoker.engine.run.context import Context
from stoker.store.records import Entry, Owner


async def find_drift(
    context: Context, owner: Owner, words: Mapping[str, Mapping[str, str]]
) -> Preview:
    """`words` has the user's name for each field, by the label of an entry."""
    async with Forecast(context, context.ledger(owner), Plan(), wait_for_cloud=True) as forecast:
        forecast.entries = [each for each in forecast.entries if not is_in_snapshot(each.path)]
        await forecast.read_all()
        settled = [e for e in forecast.entries if e.proven and e.cloud_id and not e.retired]
        await forecast.find_additions(settled)
    if warnings := forecast.preview.warnings:  # "No drift" must never be a guess.
        raise StokerError("\n".join(warnings))
    for entry in settled:
        _check(forecast, entry, words.get(entry.label, {}))
    return forecast.preview


def _check(forecast: Forecast, entry: Entry, words: Mapping[str, str]) -> None:
    ledger = forecast.ledger
    driver = ledger.driver(entry)
    condition = driver.condition(entry.seen)
    if EVERYTHING in entry.ignored:
        return
    if entry in forecast.gone or condition.state is State.GOING:
        forecast.note(Action.CREATE, entry, GONE, drift=True)
    elif condition.state in (State.BROKEN, State.STUCK):
        forecast.note(Action.REPLACE, entry, condition.reason, drift=True)
    elif drifted := forecast.drifted(entry):
        differences = forecast.differences(entry, entry.fields, drifted, words)
        names = ", ".join(sorted(words.get(name, name) for name in drifted))
        why = condition.reason or f"{names} changed"
        forecast.note(Action.UPDATE, entry, why, differences=differences, drift=True)
    elif condition.reason:
        forecast.warn(ledger.mask(f"{entry.path}: {condition.reason}, which apply leaves as it is"))
