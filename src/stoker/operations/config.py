"""The operator's configuration file, for `stoker serve` and `stoker worker`."""

import re
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta, Struct

from stoker.base import times
from stoker.base.errors import BadInput
from stoker.base.masking import Secrets
from stoker.base.values import Json, present
from stoker.cloud.web import check_start
from stoker.hot.bundle import Bundle
from stoker.hot.evaluate import dig
from stoker.hot.files import DISK, Files
from stoker.hot.findings import Findings, Place, TemplateError
from stoker.hot.source import Map, load
from stoker.hot.versions import WALLABY
from stoker.schema.limits import MOST_RESOURCES

DAY = 86400
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]


class Duration(float):
    """Seconds. It is written like `90d`."""


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Quotas(Section, frozen=True):
    """What one project may have."""

    stacks: Count = 1000
    clusters: Count = 1000
    leases: Count = 1000
    documents: Count = 1000  # Of each sort: profiles, policies, receivers, configs, deployments.
    resources_per_stack: Annotated[int, Meta(ge=1, le=MOST_RESOURCES)] = MOST_RESOURCES
    stored_megabytes: Count = 1024  # The templates and values of its stacks and clusters.


class Processes(Section, frozen=True):
    """How many processes do each sort of work at most, and what each may take."""

    requests: Positive = 3
    stacks: Positive = 2
    clusters: Positive = 2
    megabytes: Annotated[int, Meta(ge=256)] = 512
    seconds: Positive = 30  # Of processor time without a break.


class Retention(Section, frozen=True):
    events: Duration = Duration(90 * DAY)
    events_per_owner: Positive = 100_000
    deleted: Duration = Duration(30 * DAY)  # Deleted stacks and clusters.
    actions: Duration = Duration(30 * DAY)
    authorities: Duration = Duration(300)  # Since their last use, once nothing needs them.
    undelivered: Duration = Duration(7 * DAY)


class Webhook(Section, frozen=True):
    url: Annotated[str, Meta(pattern=r"^https?://\S+$")]
    secret: Annotated[str, Meta(min_length=16)]


class SiteEnvironment(Struct, frozen=True):
    """An environment file that comes before each request's own, with the files that it names."""

    name: str
    texts: dict[str, str]


class Config(Section, frozen=True):
    quotas: Quotas = Quotas()
    # By a project's id, the quotas in which it differs.
    projects: dict[str, dict[str, Any]] = {}
    processes: Processes = Processes()
    retention: Retention = Retention()
    webhooks: list[Webhook] = []
    allow_urls: list[str] = []
    allow_networks: list[str] = []
    proxies: tuple[str, ...] = ("127.0.0.0/8", "::1")  # Those whose `X-Forwarded-For` is believed.
    policy_file: Path | None = None
    environment: SiteEnvironment | None = None
    websso: str = ""  # The federation protocol with which the console offers a log-in.

    def quotas_of(self, project_id: str) -> Quotas:
        own = msgspec.structs.asdict(self.quotas) | self.projects.get(project_id, {})
        return msgspec.convert(own, Quotas, strict=False, dec_hook=_decode)

    @classmethod
    def read(cls, file: Path) -> Self:
        """A relative path in it starts from its folder."""
        findings = Findings(Secrets())
        written = load(DISK.read(str(file)), str(file), findings)
        findings.check()
        given: Json = present(written)
        for name in given.keys() & {"policy_file", "environment"}:
            given[name] = str((file.parent / Path(str(given[name])).expanduser()).resolve())
        if "environment" in given:
            given["environment"] = _read_environment(given["environment"])
        config: Self = _converted(given, cls, written)
        for project_id, own in config.projects.items():
            _converted(own, Quotas, written["projects"][project_id])
        for name in ("allow_urls", "allow_networks", "proxies"):
            try:
                for each in getattr(config, name):
                    check_start(each) if name == "allow_urls" else ip_network(each)
            except ValueError as error:
                raise TemplateError(written.at(name), f"{name}: {error}") from None
        return config


def _decode(sort: type, value: Any) -> Any:
    if isinstance(value, sort):
        return value
    try:
        return Duration(times.span(str(value))) if sort is Duration else Path(value)
    except BadInput as error:
        raise ValueError(str(error)) from None


def _converted(given: Json, sort: Any, written: Map) -> Any:
    try:
        return msgspec.convert(given, sort, strict=False, dec_hook=_decode)
    except msgspec.ValidationError as error:
        problem, _, at = str(error).partition(" - at ")
        path = [int(s) if s.isdigit() else s for s in re.findall(r"\w+", at)]
        path += re.findall(r"unknown field `(.*)`", problem)
        name = ".".join(map(str, path))
        problem = "there is no such setting" if "unknown field" in problem else problem
        raise TemplateError(_place(written, path), f"{name}: {problem}") from None


def _place(written: Map, path: list[Any]) -> Place:
    while path and not isinstance(dig(written, path[:-1]), Map):
        path = path[:-1]
    place: Place = dig(written, path[:-1]).at(path[-1]) if path else written.place
    return place


def _read_environment(name: str) -> SiteEnvironment:
    empty = Files({"template": f"heat_template_version: {WALLABY}"}, local=True)
    bundle = Bundle.read("template", [name], {}, empty)
    for file in {*bundle.registry.values()} & bundle.templates.keys():
        bundle.template(file)
    bundle.findings.check()
    del bundle.templates["template"]
    return SiteEnvironment(name, bundle.templates | bundle.files | {name: DISK.read(name)})
