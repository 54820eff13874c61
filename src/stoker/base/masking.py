"""Keeps hidden parameters and generated secrets out of what is shown."""

import base64
import html
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from stoker.base.values import Unknown

MASK = "******"
SHORTEST = 4  # Masking anything shorter inside a message would garble its ids and words.
SHORTEST_PIECE = 12  # A shorter piece of a secret could be any ordinary word.
_STRIDE = SHORTEST_PIECE // 2


class Secrets:
    """The secrets of one owner. It recognises them in text, also when escaped, encoded or cut."""

    def __init__(self, known: Any = None) -> None:
        self._given: set[str] = set()
        self._short: set[str] = set()
        self._by_start: dict[str, set[str]] = {}  # A stack may have thousands.
        # Evenly spaced runs of each long secret. Every piece that is worth masking holds one.
        self._runs: dict[str, tuple[str, int]] = {}
        self.add(known)

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __bool__(self) -> bool:
        return bool(self._given)

    def add(self, value: Any) -> None:
        for secret in set(_secret_texts(value)) - self._given:
            self._given.add(secret)
            if len(secret) < SHORTEST:
                self._short |= {secret, json.dumps(secret)[1:-1], repr(secret)[1:-1]}
                continue
            for form in _forms(secret):
                self._by_start.setdefault(form[:SHORTEST], set()).add(form)
            for at in range(0, len(secret) - _STRIDE + 1, _STRIDE):
                self._runs.setdefault(secret[at : at + _STRIDE], (secret, at))

    def add_derived(self, result: Any, source: Any) -> None:
        """What a function made of a secret is one too, unless it was only picked out whole."""
        self.add(list(set(_secret_texts(result, numbers=False)) - set(_texts(source))))

    def add_pieces(self, result: Any, source: Any) -> None:
        """After text was split or parsed: the parts that came out of a secret are secrets too."""
        if found := self.found_in(source):
            pieces = set(_secret_texts(result))
            forms = {piece: (piece, json.dumps(piece)[1:-1]) for piece in pieces}
            self.add([p for p in pieces if any(f in each for f in forms[p] for each in found)])

    def mask(self, text: str) -> str:
        shown, end = [], 0
        for start, stop in sorted([*self._whole(text), *self._pieces(text)]):
            if start >= end:
                shown += [text[end:start], MASK]
            end = max(end, stop)
        text = "".join([*shown, text[end:]])
        for secret in self._short:
            for mark in "'\"":
                text = text.replace(f"{mark}{secret}{mark}", f"{mark}{MASK}{mark}")
        return text

    def masked(self, value: Any) -> Any:
        """Data with the secrets in its keys and values masked."""
        if isinstance(value, dict):
            return {self.masked(key): self.masked(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self.masked(part) for part in value]
        if str(value) in self._given:
            return MASK
        return self.mask(value) if isinstance(value, str) else value

    def taint(self, value: Any) -> bool:
        """Whether any key or value holds a secret, however short."""
        return bool(self.found_in(value))

    def found_in(self, value: Any) -> set[str]:
        """The secrets in the keys and values, each as it is written there."""
        found: set[str] = set()
        for text in _texts(value) if self else ():
            found |= {text[start:stop] for start, stop in self._whole(text)}
            found |= {secret for secret in self._short if secret in text}
        return found

    def _whole(self, text: str) -> Iterator[tuple[int, int]]:
        for start in range(len(text) if self._by_start else 0):
            for form in self._by_start.get(text[start : start + SHORTEST], ()):
                if text.startswith(form, start):
                    yield start, start + len(form)

    def _pieces(self, text: str) -> Iterator[tuple[int, int]]:
        """Services cut long values short in their errors, or show one line of them."""
        end = 0
        for start in range(len(text) if self._runs else 0):
            if start >= end and (run := self._runs.get(text[start : start + _STRIDE])):
                secret, at = run
                before = _common_length(text, start - 1, secret, at - 1, -1)
                after = _common_length(text, start, secret, at, 1)
                if before + after >= SHORTEST_PIECE:
                    yield start - before, (end := start + after)


def _common_length(one: str, at: int, other: str, other_at: int, step: int) -> int:
    length = 0
    while 0 <= at < len(one) and 0 <= other_at < len(other) and one[at] == other[other_at]:
        length, at, other_at = length + 1, at + step, other_at + step
    return length


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for part in value:
            yield from _texts(part)
    elif not isinstance(value, Unknown):
        yield str(value)


def _secret_texts(value: Any, *, numbers: bool = True) -> Iterator[str]:
    """The texts in a secret value. A key counts unless it is a plain word that names a secret."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield from (below := list(_secret_texts(part, numbers=numbers)))
            if key and not (below and re.fullmatch(r"[a-z_-]+", str(key))):
                yield str(key)
    elif isinstance(value, list):
        for part in value:
            yield from _secret_texts(part, numbers=numbers)
    elif isinstance(value, str) or (numbers and type(value) in (int, float)):
        yield from filter(None, [str(value)])


def _forms(secret: str) -> set[str]:
    """How services, libraries and shells may write a value when they repeat it."""
    data = secret.encode(errors="replace")
    forms = {secret, secret.strip(), secret.lower(), " ".join(secret.split())}
    if not (secret.isascii() and secret.isalnum()):
        escaped = {json.dumps(secret, ensure_ascii=each)[1:-1] for each in (True, False)}
        escaped |= {repr(secret)[1:-1], ascii(secret)[1:-1], repr(f'{secret}"')[1:-2]}
        forms |= escaped | {json.dumps(each)[1:-1] for each in escaped}
        forms |= {quote(data, safe=""), quote(data), quote_plus(data)}
        forms |= {html.escape(secret), html.escape(secret, quote=False)}
        forms.add(secret.replace("'", "'\"'\"'"))
    # Inside user data it is in base64, and may start at any place in a group of three bytes.
    for skipped in range(3 if len(data) >= 2 * SHORTEST else 0):
        groups = data[skipped:][: (len(data) - skipped) // 3 * 3]
        forms.add(base64.b64encode(groups).decode())
    return {form for form in forms if len(form) >= SHORTEST}
