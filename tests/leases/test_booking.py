"""Booking never overlaps, and a refusal says when the request would fit."""

import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.leases import HOSTS, iso

from stoker.base import times
from stoker.engine.run.context import Context
from stoker.leases import operations
from stoker.leases import site as sites
from stoker.leases.booking import NoRoom
from stoker.leases.operations import Terms
from stoker.services.blazar import filters
from stoker.store.book import Book, Host, Reservation
from stoker.store.store import Store

NOW = 1_800_000_000


@pytest.mark.parametrize(
    ("written", "passes"),
    [
        ("", True),
        ("[]", True),
        ('[">", "$gpus", "9"]', True),
        ('["==", "$gpus", "10.0"]', True),
        ('["<", "$vcpus", 16]', True),
        ("vcpus >= 8", True),
        ("rack=a 1", True),
        ("rack>8", False),
        ("rack<b", True),
        ("spare!=yes", False),
        ('["not", ["=", "$spare", "yes"]]', True),
        ('["or", ["=", "$gpus", "1"], ["=", "$vcpus", "8"]]', True),
        ('["and", ["and", ["=", "$vcpus", "8"], ["=", "$gpus", "1"]], [">", "$gpus", "1"]]', False),
    ],
)
def test_a_filter(written, passes):
    host = {"vcpus": 8, "gpus": "10", "rack": "a 1"}
    assert filters.matches(filters.parse(written), host) == passes


@pytest.mark.parametrize(
    ("written", "after", "note"),
    [
        ("now", 0, ""),
        ("+1h30m", 5400, ""),
        ("in 2d", 172800, ""),
        ("2027-01-15 09:00", 3600, "taken as UTC"),
        ("2027-01-15T09:00:00Z", 3600, ""),
        ("2027-01-15T09:00+01:00", 0, "is 2027-01-15 08:00:00 UTC"),
        (times.shown(NOW + 7), 7, ""),
    ],
)
def test_a_time(written, after, note):
    moment = times.moment(written, NOW)
    assert moment.at == NOW + after
    assert note in moment.understood and bool(note) == bool(moment.understood)


REQUESTS = st.lists(
    st.tuples(
        st.sampled_from(["create"] * 4 + ["move", "resize", "delete"]),
        st.integers(1, 12),
        st.integers(1, 6),
        st.lists(
            st.tuples(st.integers(1, 2), st.integers(0, 1), st.sampled_from(["", "n<2", "n>0"])),
            min_size=1,
            max_size=2,
        ),
    ),
    max_size=14,
)


def fits(book, reservations, start, end):
    """By brute force."""
    taken = book.bookings_between(0, 2 * NOW)
    free = [
        host
        for host in book.hosts()
        if not any(
            b.host_id == host.id and b.start < end + host.cleaning and start < b.end + host.cleaning
            for b in taken
        )
    ]
    places = [each.where for each in reservations for _ in range(each.min)]
    return any(
        all(filters.matches(where, host.traits) for where, host in zip(places, chosen, strict=True))
        for chosen in itertools.permutations(free, len(places))
    )


def test_whatever_is_wished_no_host_is_booked_twice_and_no_refusal_is_needless(sim):
    async def play(requests):
        async with sim.simulation.connect("admin") as cloud:
            with Store(str(sim.state), create=False) as store:
                context, book = Context(store, cloud, 0), Book(store)
                sites.ensure_site(context)
                for n in range(4):
                    ages = {"created_at": 0, "updated_at": 0}
                    book.add(
                        Host(name=str(n), facts={"n": n}, cleaning=n % 2, status="FREE", **ages)
                    )
                for number, request in enumerate(requests):
                    await grant(context, book, str(number), *request)
                    check(book)

    async def grant(context, book, name, action, start, length, asked):
        start, leases = NOW + 1000 + start, book.leases()
        wished = [Reservation(n, n + more, filters.parse(where)) for n, more, where in asked]
        try:
            if action == "create" or not leases:
                terms = Terms(name, start, start + length, reservations=wished)
                operations.create(context, ("p", "p"), terms, name)
            elif action == "delete":
                operations.delete(context, leases[length % len(leases)].id)
            else:
                terms = (
                    Terms(None, start, start + length)
                    if action == "move"
                    else Terms(reservations=wished)
                )
                await operations.change(context, leases[0].id, lambda _, terms=terms: terms)
        except NoRoom as refusal:
            assert [vars(each) for each in book.leases()] == [vars(each) for each in leases]
            if action == "create":
                starts = (t for t in range(start, start + 30) if fits(book, wished, t, t + length))
                assert refusal.earliest == next(starts, None) != start

    def check(book):
        hosts, bookings = (
            {host.id: host for host in book.hosts()},
            book.bookings_between(0, 2 * NOW),
        )
        for one, other in itertools.combinations(bookings, 2):
            if one.host_id == other.host_id:
                assert one.end + hosts[one.host_id].cleaning <= other.start
        for lease in book.leases():
            for each in lease.reservations:
                own = [b for b in bookings if b.reservation_id == each.id]
                assert each.min <= len(own) <= each.max
                assert {(b.start, b.end) for b in own} == {(lease.start, lease.end)}
                assert all(filters.matches(each.where, hosts[b.host_id].traits) for b in own)

    @settings(max_examples=40)
    @given(REQUESTS)
    def run(requests):
        sim.simulation.loop.run_until_complete(play(requests))

    run()


def hosts_of(site, name):
    return [each["hosts"] for each in site.show(name)["reservations"]]


def test_a_refusal_gives_a_start_that_works(sim_site):
    site = sim_site.enrol("--cleaning-time", "10m")
    site.create("first", 2, "--start", iso(NOW + 3600), "--for", "2h")
    refusal = site.create("second", 2, "--start", iso(NOW + 1800), code=2)
    assert "it needs 2 hosts, and of 3 such: 1 free, 2 booked" in refusal
    earliest = re.search("would fit is (.*)", refusal)[1]
    assert earliest == times.shown(NOW + 3 * 3600 + 600)
    site.create("second", 2, "--start", earliest)
    assert re.search(r"\nhost4  \.+A+~*B+", site.lease("calendar").out)
    assert [len(h["bookings"]) for h in site.lease("calendar", "--json").json()["hosts"]] == [
        2,
        2,
        0,
    ]


def test_a_reservation_leaves_to_another_the_only_host_that_suits_it(sim_site):
    site = sim_site.enrol()
    site.host("set", "host4", "gpu=yes")
    site.create("both", "1:3", "--where", "", "--hosts", 1, "--where", "gpu=yes")
    assert hosts_of(site, "both") == [HOSTS[1:], ["host4"]]
    assert sorted(site.pools().values()) == [["host4"], HOSTS[1:]]


def test_an_extension_stops_at_the_next_lease_and_a_pending_lease_moves_hosts(sim_site):
    site = sim_site.enrol()
    site.create("first", 1, "--end", iso(NOW + 3600))
    site.create("next", "1:3", "--start", iso(NOW + 7200))
    assert f"until {times.shown(NOW + 7200)}" in site.lease("extend", "first", "2h", code=2).err
    site.lease("extend", "first", "1h")
    site.lease("set", "next", "--start", iso(NOW + 3600))
    assert (hosts_of(site, "first"), hosts_of(site, "next")) == ([["host4"]], [HOSTS[1:]])
    assert "start cannot move" in site.lease("set", "first", "--start", "+1m", code=2).err


def test_a_host_is_withdrawn_only_if_its_leases_can_do_without_it(sim_site):
    site = sim_site.enrol()
    site.create("now", 1)
    site.create("later", 2, "--start", "+1d")
    assert "lease now has host4" in site.host("remove", "host4", code=2).err
    assert "no other host can stand in" in site.host("remove", "host5", "host6", code=2).err
    site.host("remove", "host5")
    assert hosts_of(site, "later") == [["host4", "host6"]]
    assert site.pools()["freepool"] == ["host6"]


def test_a_name_is_taken_only_while_its_lease_lasts(sim_site):
    site = sim_site.enrol()
    first = site.create("same", 1, "--for", "10s")
    assert site.create("same", 1, "--for", "10s") == first
    assert "has a lease 'same'" in site.create("same", 2, code=2)
    with site.world.worker():
        site.until("same", "TERMINATED")
    assert site.create("same", 1, "--for", "10s") != first
    assert site.show("same")["status"] == "ACTIVE"
