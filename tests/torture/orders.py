"""What a user has asked Stoker for, and what they were shown and have agreed to."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from .designs import Design

_ROW = re.compile(r"^  (?:\S )?(create|update|rebuild|replace|delete|keep|move)  +(.*)$", re.M)
_CLEARED = re.compile(r"^  .*Stoker will .*$", re.M)
_LOSS = "its data will be lost"


class Plan:
    """A plan as a user reads it on the screen. An object is named by its id."""

    def __init__(self, text=""):
        rows = _ROW.findall(text)
        certain = _ROW.findall(text.partition("If it fails, the rollback")[0])

        def words(rows, *actions, saying=""):
            lines = (rest for action, rest in rows if action in actions and saying in rest)
            return {word for line in lines for word in line.split()}

        self.destroyed = words(rows, "replace", "delete", "rebuild")
        self.losses = words(rows, "replace", "delete", "rebuild", "update", saying=_LOSS)
        self.certain_losses = words(certain, "replace", "delete", saying=_LOSS)
        self.changed = words(rows, "update", "rebuild", "replace", "delete", "keep", "move")
        self.kept, self.moved = words(rows, "keep"), words(rows, "move")
        self.cleared = "\n".join(_CLEARED.findall(text))  # What it says of other people's things.
        self.is_empty = "Plan: no changes." in text and not ("Warning" in text or self.cleared)


@dataclass(eq=False)
class Order:
    """One command, or one request to the API."""

    stack: str = ""
    other_stack: str = ""  # The one that it moves a resource to.
    design: Design | None = None  # What the stack is to become.
    is_delete: bool = False
    is_purge: bool = False
    is_daemon: bool = False  # A worker, which may do only what other orders allow.
    is_unreviewed: bool = False  # It shows no plan of single objects, so any may be replaced.
    is_partial: bool = False
    may_refuse: bool = False
    plan: Plan = field(default_factory=Plan)
    is_saved: bool = False  # The plan was reviewed beforehand, and what the apply prints is not.
    spared: set = field(default_factory=set)  # What it may not destroy, whatever its plan says.
    still_spared: Callable | None = None  # A stack may let a volume go before the plan is made.
    needed: set = field(default_factory=set)  # What those needed when it began.
    on_success: Callable | None = None
    words: list = field(default_factory=list)

    # The judge fills in these.
    began_at: float = 0.0
    began_step: int = 0
    shown_at: float = math.inf
    lapsed_at: float = math.inf  # When a later order took its place.
    first_step: float = math.inf  # Its writes to the state or the cloud, among those of all orders.
    last_step: int = 0
    has_written: bool = False  # To the cloud.
    has_ended: bool = False

    def has(self, option):
        return option in self.words

    @property
    def is_agreed(self):
        return self.has("--yes") or self.is_saved

    @property
    def may_take_over(self):
        return self.is_delete or self.is_purge or self.is_unreviewed or self.has("--take-over")

    def concerns(self, stack):
        return self.is_purge or stack in (self.stack, self.other_stack)

    def __str__(self):
        return " ".join(self.words[:3])
