"""Notices, before a first apply, that the project has an owner of this name from a lost state."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from stoker.cloud.errors import NoRoute, NoSuchService
from stoker.drivers.base import Driver
from stoker.drivers.marker import Marker
from stoker.engine.preview.forecast import Forecast


async def find_namesake(forecast: Forecast, drivers: Sequence[Driver]) -> None:
    """A service that does not answer may hold the namesake, so this waits for each."""
    ours, owner = forecast.ledger.marker(), forecast.ledger.owner
    questions = (forecast.ask(partial(_survey, each), must_answer=True) for each in drivers)
    markers = [marker for survey in await asyncio.gather(*questions) for marker in survey or []]
    # An owner that this state has deleted or forgotten may have left objects on purpose.
    known = [each.id for each in forecast.context.store.owners(owner.sort, owner.name)]
    count = sum(m.name == ours.name and not any(map(m.names_owner, known)) for m in markers)
    if count:
        objects = (
            "1 object in this project is" if count == 1 else f"{count} objects in this project are"
        )
        forecast.preview.namesake = (
            f"{objects} marked for a {owner.sort} called {owner.name!r} that this state does not "
            "know. Applying would leave them alone, and build a second set"
        )
        forecast.warn(forecast.preview.namesake)


async def _survey(driver: Driver) -> list[Marker]:
    with suppress(NoSuchService):
        try:
            return await driver.survey()
        except NoRoute:
            if not driver.is_optional:
                raise
    return []
