"""Collects the declarations in `stoker.services`, so that no list of them is kept by hand."""

import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from types import ModuleType

from stoker.cloud.client import Cloud
from stoker.drivers import records
from stoker.drivers.base import Driver
from stoker.drivers.collection import RestDriver
from stoker.drivers.hot_type import ResourceType
from stoker.drivers.lookup import Lookup


def _service_modules() -> Iterator[ModuleType]:
    package = import_module("stoker.services")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        yield import_module(module.name)


def _drivers_in(module: ModuleType) -> Iterator[type[Driver]]:
    """A class with no `name` of its own is only a base for others."""
    for value in vars(module).values():
        if isinstance(value, type) and issubclass(value, Driver):
            if value.__module__ == module.__name__ and "name" in vars(value):
                yield value


def _types() -> Iterator[ResourceType]:
    for driver in DRIVERS:
        yield from (replace(each, kind=driver.name) for each in vars(driver).get("hot_types", ()))
    for module in _MODULES:
        yield from vars(module).get("HOT_TYPES", ())


def _lookups() -> Iterator[Lookup]:
    for driver in DRIVERS:
        if issubclass(driver, RestDriver) and (lookup := vars(driver).get("lookup")):
            key = driver.list_key or f"{driver.key}s"
            yield replace(
                lookup, kind=driver.name, service=driver.service, path=driver.path, key=key
            )
    for module in _MODULES:
        yield from vars(module).get("LOOKUPS", ())


_MODULES = (records, *_service_modules())
DRIVERS = tuple(driver for module in _MODULES for driver in _drivers_in(module))
TYPES = {name: each for each in _types() for name in (each.name, *each.aliases)}
IN_THE_CLOUD = {driver.name for driver in DRIVERS if not issubclass(driver, records.Record)}
LOOKUPS = {each.kind: each for each in _lookups()}
# A kind whose driver is outside `stoker.services` declares its orders beside its types.
CREATED_AFTER = {driver.name: driver.created_after for driver in DRIVERS} | {
    kind: orders
    for module in _MODULES
    for kind, orders in vars(module).get("CREATED_AFTER", {}).items()
}
# The kind of object that each `custom_constraint` asks for.
CONSTRAINT_KINDS = {name: each.kind for each in LOOKUPS.values() for name in each.constraints}


def bind(cloud: Cloud) -> dict[str, Driver]:
    """Make one instance of each driver, for one run."""
    drivers: dict[str, Driver] = {}
    drivers.update((driver.name, driver(cloud, drivers)) for driver in DRIVERS)
    return drivers
