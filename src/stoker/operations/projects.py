"""Lets a command work on another project's stacks and clusters."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from stoker.base.errors import BadInput, Forbidden, suggestion
from stoker.cloud.client import Cloud
from stoker.cloud.keystone import KeystoneClient
from stoker.cloud.service import KEYSTONE
from stoker.engine.run.context import Context
from stoker.operations.access import is_admin
from stoker.store.records import Owner
from stoker.store.store import Store


def within(project: str | None, owners: Iterable[Owner]) -> list[Owner]:
    """Those of the project with this name or id. None stands for all."""
    return [each for each in owners if project in (None, each.project_id, each.project_name)]


def _find(store: Store, sort: str, name: str, project: str) -> Owner:
    found = within(project, store.owners(sort, name))
    if len(living := [each for each in found if not each.deleted_at]) > 1:
        raise BadInput(f"{name!r} is ambiguous: use one of {', '.join(o.id for o in living)}")
    if not found:
        raise BadInput(f"project {project!r} has no {sort} {name!r} in {store.path}")
    return (living or found)[-1]


def key_of(store: Store, sort: str, name: str, project: str | None) -> str:
    """What finds the owner among those of all projects."""
    return name if project is None else _find(store, sort, name, project).id


async def enter(context: Context, sort: str, name: str, project: str | None) -> tuple[Context, str]:
    """A context in which the owner's project is ours, and what finds the owner there."""
    if project is None:
        return context, name
    owner, cloud = _find(context.store, sort, name, project), context.admin or context.cloud
    if owner.project_id == context.cloud.project_id:
        return context, owner.id
    # To anyone else, all of the project's objects would read as gone.
    await require_admin(cloud, f"change a {sort} of project {owner.project_name}")
    return replace(context, cloud=cloud.acting_on(owner.project_id), admin=cloud), owner.id


async def require_admin(cloud: Cloud, purpose: str) -> None:
    token = await KeystoneClient(cloud).validate(await cloud.identity.token())
    if not (token and is_admin(token)):
        raise Forbidden(f"only an admin may {purpose}")


async def of_the_cloud(context: Context) -> dict[str, str]:
    """The names of all projects, by id."""
    await require_admin(context.cloud, "move other projects' things")
    listed = await context.cloud.collect(KEYSTONE, "/projects", "projects", {})
    return {each["id"]: each["name"] for each in listed}


def id_among(names: Mapping[str, str], given: str) -> str:
    found = [given] if given in names else [key for key, name in names.items() if name == given]
    if len(found) > 1:
        raise BadInput(f"project {given!r} is ambiguous: use one of {', '.join(found)}")
    if not found:
        raise BadInput(f"there is no project {given!r}{suggestion(given, names.values())}")
    return found[0]
