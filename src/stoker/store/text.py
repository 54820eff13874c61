"""A column for any string. PostgreSQL takes no NUL, and neither database half a surrogate pair."""

import re

import sqlalchemy as sa

_ESCAPE = "\uffff"  # Unicode reserves this code point for a program's internal use.
_ODD = re.compile("[\0\ud800-\udfff\uffff]")
_ESCAPED = re.compile("\uffff(0000|d[89a-f][0-9a-f]{2}|ffff)")


class Text(sa.TypeDecorator[str]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and _ODD.sub(lambda odd: f"{_ESCAPE}{ord(odd[0]):04x}", value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if value and _ESCAPE in value:
            return _ESCAPED.sub(lambda escaped: chr(int(escaped[1], 16)), value)
        return value
