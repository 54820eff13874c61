"""The status of a stack or a resource, as Heat spells it."""

from typing import Self

IN_PROGRESS, COMPLETE, FAILED = "IN_PROGRESS", "COMPLETE", "FAILED"


class Status(str):
    """An action and its state, such as `CREATE_IN_PROGRESS`.

    Clusters and leases use Senlin's and Blazar's single words, which have no state.
    """

    __slots__ = ()

    @classmethod
    def of(cls, action: str, state: str) -> Self:
        return cls(f"{action}_{state}")

    @property
    def action(self) -> str:
        return self.partition("_")[0]

    @property
    def state(self) -> str:
        return self.partition("_")[2]

    @property
    def is_in_progress(self) -> bool:
        return self.state == IN_PROGRESS

    @property
    def is_complete(self) -> bool:
        return self.state == COMPLETE

    @property
    def is_failed(self) -> bool:
        return self.state == FAILED


INITIAL = Status.of("INIT", COMPLETE)
