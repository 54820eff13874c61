"""Finds a stack. To Heat's clients, each group and nested template is a stack of its own."""

from dataclasses import dataclass
from functools import cached_property

from stoker.base.errors import BadInput, Missing
from stoker.base.values import Json
from stoker.drivers.records import Group
from stoker.operations.stacks import require_staying
from stoker.server.call import Call
from stoker.stacks.proposal import STACKS
from stoker.stacks.scope import identity
from stoker.stacks.spec import StackInputs, StackSpec, id_at
from stoker.store.records import Entry, Owner, Phase

ROOT = "/v1/{project}"
STACK = "/stacks/{name}/{stack_id}"


@dataclass(frozen=True)
class Stack:
    call: Call
    owner: Owner
    path: str = ""  # Of a nested one.

    @property
    def id(self) -> str:
        return id_at(self.owner, self.path) if self.path else self.owner.id

    @property
    def name(self) -> str:
        return str(identity(self.owner.name, self.path, "")["OS::stack_name"])

    @property
    def secrets(self) -> list[str]:
        return list(self.owner.spec.secrets)

    @cached_property
    def spec(self) -> StackInputs | None:
        """A deleted stack has none."""
        return StackSpec.of(self.owner).stored_inputs

    @cached_property
    def entries(self) -> list[Entry]:
        """Of the whole owner."""
        found = self.call.store.entries(self.owner.id)
        return [each for each in found if each.phase not in (Phase.GONE, Phase.KEPT)]

    def at(self, path: str) -> "Stack":
        return Stack(self.call, self.owner, path)

    def url(self, *steps: str) -> str:
        return self.call.url("v1", self.owner.project_id, "stacks", self.name, self.id, *steps)

    def link(self, rel: str, *steps: str) -> Json:
        return {"href": self.url(*steps), "rel": rel}

    def whole(self) -> Owner:
        if self.path:
            raise BadInput(f"it is a part of stack {self.owner.name!r}: act on that")
        if self.owner.deleted_at:
            raise Missing(f"stack {self.name!r} is deleted")
        return self.owner

    def staying(self) -> Owner:
        require_staying(self.whole())
        return self.owner


def nested_in_project(call: Call) -> list[Stack]:
    groups = call.store.entries_in(call.project_id, Group.name)
    owners = {owner.id: owner for owner in call.living(STACKS.sort)} if groups else {}
    return [
        Stack(call, owners[each.owner_id], each.path)
        for each in groups
        if each.label and each.owner_id in owners and not each.retired
    ]


def find(call: Call, key: str) -> Stack:
    """By name, id or ARN. As in Heat, its id finds a deleted one too."""
    key = key.rpartition("/")[2]
    for owner in call.store.owners(STACKS.sort, key, call.project_id):
        if call.is_here(owner) and (owner.id == key or not owner.deleted_at):
            return Stack(call, owner)
    for stack in nested_in_project(call):
        if key in (stack.id, stack.name):
            return stack
    raise Missing(f"The Stack ({key}) could not be found.")
