"""The versions of HOT. Each is its date, so they compare as text."""

ICEHOUSE, JUNO, KILO = "2013-05-23", "2014-10-16", "2015-04-30"
LIBERTY, MITAKA, NEWTON = "2015-10-15", "2016-04-08", "2016-10-14"
OCATA, PIKE, QUEENS = "2017-02-24", "2017-09-01", "2018-03-02"
ROCKY, WALLABY = "2018-08-31", "2021-04-16"

_NAMES = ("newton", "ocata", "pike", "queens", "rocky", "wallaby")
_NAMED = dict(zip(_NAMES, (NEWTON, OCATA, PIKE, QUEENS, ROCKY, WALLABY), strict=True))
VERSIONS = {
    date: date for date in (ICEHOUSE, JUNO, KILO, LIBERTY, MITAKA, *_NAMED.values())
} | _NAMED
