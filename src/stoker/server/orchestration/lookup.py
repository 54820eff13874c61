"""The addresses of stacks."""

from dataclasses import dataclass, field
from typing import Self

from stoker.base.values import Json
from stoker.operations import orchestration
from stoker.server.call import ApiRequest

ROOT = "/v1/{project}"
STACK = "/stacks/{name}/{stack_id}"


@dataclass(frozen=True)
class RequestedStack(orchestration.StackRecord):
    """A stack, with the links to it that a reply gives."""

    call: ApiRequest = field(kw_only=True)

    @classmethod
    def of(cls, call: ApiRequest, stack: orchestration.StackRecord) -> Self:
        return cls(stack.caller, stack.owner, stack.path, stack.contents, call=call)

    def url(self, *steps: str) -> str:
        return self.call.url("v1", self.owner.project_id, "stacks", self.name, self.id, *steps)

    def link(self, rel: str, *steps: str) -> Json:
        return {"href": self.url(*steps), "rel": rel}


def find(call: ApiRequest, key: str) -> RequestedStack:
    return RequestedStack.of(call, orchestration.find(call.caller, key))
