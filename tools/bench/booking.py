"""Times a booking among 1,000 hosts and 10,000 leases, commit included."""

import gc
import random
import statistics
import time
from contextlib import suppress

from bench.commands import heading, judged, row
from stoker.base.values import Json
from stoker.demo.simulation import EPOCH, Simulation
from stoker.engine.run.context import Context
from stoker.leases import operations
from stoker.leases import site as sites
from stoker.leases.booking import NoRoom
from stoker.services.blazar import filters
from stoker.store.book import Book, Booking, Host, HostStatus, Lease, Reservation
from stoker.store.store import Store

HOSTS, LEASES, RUNS, DAY = 1000, 10_000, 21, 86400
AIM = 100  # Milliseconds.
REQUESTS = {
    "4 hosts, with a filter": [Reservation(4, 4, filters.parse("gpus>=4"))],
    "Two reservations of 20": [Reservation(20, 20), Reservation(20, 20, filters.parse("gpus>=4"))],
    "900 hosts, refused with the earliest start": [Reservation(900, 900)],
}


def fill(book: Book) -> None:
    """Each lease has two hosts for up to three days, and all are yet to come."""
    dice, free_at = random.Random(0), [EPOCH] * (HOSTS // 2)
    ages: Json = {"created_at": 0, "updated_at": 0}
    facts = {"vcpus": 64, "memory_mb": 2**19, "cpu_info": "x" * 1000}
    book.add(
        *(
            Host(
                name=f"h{n}",
                facts=facts,
                properties={"gpus": str(n % 8)},
                status=HostStatus.FREE,
                **ages,
            )
            for n in range(HOSTS)
        )
    )
    leases, bookings = [], []
    for name in map(str, range(LEASES)):
        pair = dice.randrange(len(free_at))
        start = free_at[pair] + dice.uniform(0, 3 * DAY)
        end = free_at[pair] = start + dice.uniform(3600, 3 * DAY)
        terms: Json = ages | {"project_id": "p", "project_name": "p", "start": start, "end": end}
        leases.append(Lease(id=name, name=name, reservations=[Reservation(2, 2)], **terms))
        bookings += [Booking(2 * pair + n, name, "", start, end) for n in (1, 2)]
    book.add(*leases)
    book.add(*bookings)


async def _book(simulation: Simulation) -> None:
    async with simulation.connect("admin") as cloud:
        with Store(str(simulation.folder / "state.db")) as store:
            context = Context(store, cloud, 0)
            sites.ensure_site(context)
            fill(Book(store))
            for title, wished in REQUESTS.items():
                took = []
                for run in range(RUNS):
                    terms = operations.Terms(
                        f"{title} {run}", EPOCH + (run + 1) * DAY, None, DAY, wished
                    )
                    began = time.perf_counter()
                    with suppress(NoRoom):
                        operations.create(context, ("p", "p"), terms, "")
                    took.append(1000 * (time.perf_counter() - began))
                granted = sum(bool(Book(store).leases(f"{title} {run}")) for run in range(RUNS))
                slowest = judged(f"{max(took):.0f} ms", f"{AIM}", is_met=max(took) < AIM)
                row(title, f"{granted} of {RUNS}", f"{statistics.median(took):.0f} ms", slowest)


def measure() -> None:
    gc.set_threshold(100_000)  # As every command does.
    heading("Request", "Granted", "Median", "Slowest (aim)")
    with Simulation() as simulation:
        simulation.loop.run_until_complete(_book(simulation))
