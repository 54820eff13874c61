"""Times and durations are read as people mean them, or refused with the cause."""

import pytest

from stoker.base import times
from stoker.base.clock import backoff
from stoker.base.errors import BadInput

NOW = times.parse_iso("2027-02-28T12:00:00")
HOUR = 3600


@pytest.mark.parametrize(
    ("written", "meant"),
    {
        "2027-03-01 09.30": "2027-03-01T09:30",
        "2027-03-01T09.30.15": "2027-03-01T09:30:15",
        "2027-03-01 9:00": "2027-03-01T09:00",
        "2027-3-1 9h30": "2027-03-01T09:30",
        "2027-03-01  9": "2027-03-01T09:00",
        "2027-03-01 12am": "2027-03-01T00:00",
        "2027-03-01 9:30 PM": "2027-03-01T21:30",
        "2027-03-01 24:00": "2027-03-02T00:00",
        "2027-03-01": "2027-03-01T00:00",
        "20270301T093000Z": "2027-03-01T09:30",
        "2027-03-01T09:30:00.5-0130": "2027-03-01T11:00:00.5",
        "2027-03-01 09:30 UTC+2": "2027-03-01T07:30",
        "9:00": "2027-03-01T09:00",
        "17.30": "2027-02-28T17:30",
        "13:00+02:00": "2027-03-01T11:00",
        "NOW + 2H": "2027-02-28T14:00",
        "in 90 minutes": "2027-02-28T13:30",
    }.items(),
)
def test_a_time_is_read(written, meant):
    assert times.moment(written, NOW).at == times.parse_iso(meant)


@pytest.mark.parametrize(
    ("written", "cause"),
    {
        "01/03/2027": "either way round",
        "01.03.27": "either way round",
        "2027-03-01 09:00 CET": "offset",
        "2027-03-01+02:00": "write 2027",
        "2027-03-01 -05:00": "no time of day",
        "2027-03-01 9.5": "write 2027",
        "2027-03-01 09:30.5": "write 2027",
        "2027-03-01 09:75": "no day has",
        "2027-03-01 13pm": "from 1 to 12",
        "2027-02-30": "out of range",
        "2027": "write 2027",
        "2h": "+2h",
        "1h30": "+2h",
        "+2": "no unit",
        "9999-01-01": "too far",
    }.items(),
)
def test_a_doubtful_time_is_refused(written, cause):
    with pytest.raises(BadInput) as refusal:
        times.moment(written, NOW)
    assert cause in str(refusal.value)


def test_a_time_with_no_day_says_how_it_was_taken():
    assert "2027-03-01 09:00:00 UTC" in times.moment("9:00", NOW).understood


@pytest.mark.parametrize(
    ("written", "hours"),
    [
        *{"2H": 2, "7D": 168, "1 Week": 168, "0": 0, "1d, 2hrs": 26}.items(),
        *((each, 1.5) for each in ("90min", "1h30m", "1H30M", "1h30", "1.5h", "1 hour and 30 min")),
    ],
)
def test_a_duration_is_read(written, hours):
    assert times.span(written) == hours * HOUR


@pytest.mark.parametrize(
    ("written", "cause"),
    {
        "90": "no unit",
        "3M": "minutes or months",
        "1:30": "hours or minutes",
        "2 months": "not a unit",
        "500ms": "not a unit",
        "1h 1h": "twice",
        "1,5h": "write it like",
        "-1h": "write it like",
    }.items(),
)
def test_a_doubtful_duration_is_refused(written, cause):
    with pytest.raises(BadInput, match=cause):
        times.span(written)


def test_a_bare_number_takes_the_unit_that_its_option_documents():
    assert [times.span(each, bare_unit="m") for each in ("1.5", "90s")] == [90, 90]


def test_a_back_off_doubles_up_to_its_limit():
    assert [backoff(n, first=2, most=10) for n in (0, 1, 2, 3, 4, 10**6)] == [0, 2, 4, 8, 10, 10]
