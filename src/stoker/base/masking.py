"""Keeps hidden parameters and generated secrets out of what is shown."""

import json
from collections.abc import Iterator
from typing import Any

from stoker.base.values import Unknown, leaves

MASK = "******"
SHORTEST = 4  # Masking anything shorter inside a message would garble its ids and words.


class Secrets:
    def __init__(self, known: Any = None) -> None:
        self._given: set[str] = set()
        self._short: set[str] = set()
        self._by_start: dict[str, set[str]] = {}  # A stack may have thousands.
        self.add(known)

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __bool__(self) -> bool:
        return bool(self._given)

    def add(self, value: Any) -> None:
        for leaf in leaves(value):
            if leaf in (None, "") or isinstance(leaf, Unknown | bool):
                continue
            self._given.add(str(leaf))
            # Services and libraries quote a value in their errors, and escape it as they do.
            for text in {str(leaf), json.dumps(str(leaf))[1:-1], repr(str(leaf))[1:-1]}:
                if len(text) < SHORTEST:
                    self._short.add(text)
                else:
                    self._by_start.setdefault(text[:SHORTEST], set()).add(text)

    def add_derived(self, result: Any, source: Any) -> None:
        """What a function made of a secret is one too, unless it was only picked out whole."""
        plain = {leaf for leaf in leaves(source) if isinstance(leaf, str)}
        self.add([leaf for leaf in leaves(result) if isinstance(leaf, str) and leaf not in plain])

    def mask(self, text: str) -> str:
        for secret in sorted(self._within(text), key=len, reverse=True):
            text = text.replace(secret, MASK)
        for secret in self._short:
            text = text.replace(repr(secret), repr(MASK))
        return text

    def taint(self, value: Any) -> bool:
        """Whether any part of a value holds a secret, however short."""
        texts = (str(leaf) for leaf in leaves(value) if not isinstance(leaf, Unknown))
        return bool(self) and any(
            self._within(text) or any(secret in text for secret in self._short) for text in texts
        )

    def _within(self, text: str) -> set[str]:
        return {
            secret
            for start in range(len(text) if self._by_start else 0)
            for secret in self._by_start.get(text[start : start + SHORTEST], ())
            if text.startswith(secret, start)
        }
