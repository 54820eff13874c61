"""Senlin's spec files: a type, a version and properties."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from stoker.base.errors import suggestion
from stoker.base.masking import Secrets
from stoker.base.values import Json, Named, is_known, leaves
from stoker.hot.files import DISK
from stoker.hot.findings import Findings, Invalid, Place, TemplateError
from stoker.hot.source import Map, load
from stoker.schema.properties import PropertyError, PropertyErrors, Schema, translate


@dataclass(frozen=True)
class SpecType:
    versions: tuple[str, ...]
    properties: Schema
    # Gives what is wrong with properties that are each right alone.
    check: Callable[[Json], Iterator[PropertyError]] = lambda fields: iter(())


@dataclass(frozen=True)
class Family:
    """Profiles, or policies."""

    noun: str
    types: Mapping[str, SpecType]
    refused: Mapping[str, str]  # With the reason.

    def identify(self, name: Any, version: Any = None) -> Json:
        """The version may be joined to the name, as in `os.nova.server-1.0`."""
        if version is None:
            name, _, version = str(name).partition("-")
        if (name := str(name)) in self.refused:
            raise PropertyError(["type"], f"{name!r} is not supported: {self.refused[name]}")
        if name not in self.types:
            hint = suggestion(name, self.types, 0.85) or f": use one of {', '.join(self.types)}"
            raise PropertyError(["type"], f"{name!r} is no type of {self.noun}{hint}")
        versions = self.types[name].versions
        if (written := f"{version}.0" if isinstance(version, int) else str(version)) in versions:
            return {"type": name, "version": written}
        raise PropertyError(["version"], f"must be one of {', '.join(versions)} for {name}")

    def fields(self, spec: Json) -> Json:
        """The properties of a spec, checked and with their defaults. It raises `PropertyErrors`."""
        declared = self.types[spec["type"]]
        fields = translate(declared.properties, spec["properties"])
        if is_known(fields) and (errors := list(declared.check(fields))):
            raise PropertyErrors(errors)
        return fields

    def read(self, file: str) -> "SpecFile":
        return self.parse(DISK.read(file), file)

    def parse(self, text: str, file: str) -> "SpecFile":
        findings = Findings(Secrets())
        written = load(text, file, findings)
        written.allow_only(("type", "version", "description", "properties"), "key", findings)
        findings.check()
        if not written.get("type"):
            raise TemplateError(written.place, f"a {self.noun} needs a type")
        try:
            spec = self.identify(written["type"], written.get("version"))
        except PropertyError as error:
            raise TemplateError(written.at(error.path[0]), f"{error.path[0]} {error}") from None
        spec["properties"] = json.loads(json.dumps(written.section("properties")))
        document = SpecFile(self, spec, written)
        with document.blaming():
            self.fields(spec)
        return document


@dataclass(frozen=True)
class SpecFile:
    """A spec as it is stored, and where it was written."""

    family: Family
    spec: Json
    written: Map

    @property
    def fields(self) -> Json:
        return self.family.fields(self.spec)

    def place(self, path: Sequence[Any] = ()) -> Place:
        place, value = self.written.place, self.written
        for step in ("properties", *path):
            if isinstance(value, Map) and step in value:
                place, value = value.at(step), value[step]
            elif isinstance(value, list) and isinstance(step, int) and step < len(value):
                value = value[step]
        return place

    def place_of(self, text: str) -> Place:
        """Where a value first stands."""
        paths = (path for path, leaf in _walk(self.spec["properties"]) if str(leaf) == text)
        return self.place(next(paths, ()))

    def lookups(self) -> dict[Named, str]:
        """What must exist in the cloud, and where that is said."""
        named = (leaf for leaf in leaves(self.fields) if isinstance(leaf, Named))
        return {each: str(self.place_of(each.name)) for each in named}

    @contextmanager
    def blaming(self) -> Iterator[None]:
        try:
            yield
        except (PropertyError, PropertyErrors) as error:
            errors = error.errors if isinstance(error, PropertyErrors) else [error]
            raise Invalid(
                [
                    TemplateError(
                        self.place(e.path), f"property {'.'.join(map(str, e.path))!r} {e}"
                    )
                    for e in errors
                ]
            ) from None


def _walk(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if isinstance(value, dict | list):
        for step, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(part, (*path, step))
    else:
        yield path, value
