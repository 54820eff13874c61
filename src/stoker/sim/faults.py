"""Rules that make requests go wrong, in the words of the lab's proxy."""

import random
import re
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass
class Rule:
    """`reject` and `swallow` answer without doing the work. `lose_reply` does it and answers 504,
    `drop` does it and cuts the connection, and `delay` does it late, even if the client has gone.
    """

    action: Literal["reject", "swallow", "lose_reply", "drop", "delay"]
    project: str | None = None
    service: str = r"\w+"  # Nova's own calls are `nova>cinder` and `nova>neutron`.
    method: str = ".*"
    path: str = ""
    body: str = ""
    skip: int = 0
    times: int | None = None
    chance: float = 1.0
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    reply: str = "<h1>Injected fault</h1>"
    seconds: float = 0.0
    seen: int = 0
    fired: int = 0


@dataclass(frozen=True)
class Logged:
    at: float
    service: str
    project: str
    method: str
    path: str
    fault: str | None


class Faults:
    def __init__(self, dice: random.Random) -> None:
        self.rules: list[Rule] = []
        self.log: list[Logged] = []
        self._dice = dice

    def take(
        self, at: float, service: str, project: str, method: str, path: str, body: str = ""
    ) -> Rule | None:
        """Log a request, and give the rule that fires for it."""
        rule = next(
            (r for r in self.rules if self._fires(r, service, project, method, path, body)), None
        )
        self.log.append(Logged(at, service, project, method, path, rule.action if rule else None))
        return rule

    def _fires(
        self, rule: Rule, service: str, project: str, method: str, path: str, body: str
    ) -> bool:
        if not (
            re.fullmatch(rule.service, service)
            and rule.project in (None, project)
            and re.fullmatch(rule.method, method)
            and re.search(rule.path, path)
            and re.search(rule.body, body)
            and self._dice.random() < rule.chance
        ):
            return False
        rule.seen += 1
        fires = rule.seen > rule.skip and (rule.times is None or rule.fired < rule.times)
        rule.fired += fires
        return fires


def bad_luck(dice: random.Random, project: str) -> list[Rule]:
    """A few sorts of fault. Each fires only so often, so a run that insists gets through."""
    sorts: list[dict[str, Any]] = [
        {"action": "reject"},
        {"action": "reject", "status": 404},
        {"action": "reject", "status": 401},
        {"action": "reject", "status": 429, "headers": {"Retry-After": "3"}},
        {"action": "swallow", "method": "POST|GET"},
        {"action": "lose_reply"},
        {"action": "drop"},
        {"action": "delay", "seconds": dice.choice([5, 25, 70, 200])},
    ]
    return [
        Rule(
            **dice.choice(sorts),
            project=project,
            chance=dice.uniform(0.05, 0.25),
            times=dice.randint(1, 25),
        )
        for _ in range(dice.randint(2, 4))
    ]
