"""Entries with no cloud object behind them."""

from stoker.kinds.base import Kind


class Record(Kind):
    """It is whatever was asked for."""

    name = "record"
    expendable = True


class Group(Record):
    """The point at which all the entries under a path are in place."""

    name = "group"
