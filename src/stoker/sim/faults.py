"""Rules that make requests go wrong, in the words of the lab's proxy."""

import random
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal


@dataclass
class Rule:
    """`reject` and `swallow` answer without doing the work. `lose_reply` does it and answers 504,
    `drop` does it and cuts the connection, and `delay` does it late, even if the client has gone.
    Only here is there `stale`, which answers a list as it was up to `seconds` ago.
    """

    action: Literal["reject", "swallow", "lose_reply", "drop", "delay", "stale"]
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
        self.landings: list[float] = []  # Of the requests that were delayed.
        self._dice = dice

    def take(
        self, at: float, service: str, project: str, method: str, path: str, body: str = ""
    ) -> Rule | None:
        """Log a request, and give the rule that fires for it."""
        rule = next(
            (r for r in self.rules if self._fires(r, service, project, method, path, body)), None
        )
        self.log.append(Logged(at, service, project, method, path, rule.action if rule else None))
        if rule and rule.action == "delay":
            self.landings.append(at + rule.seconds)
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


def bad_luck(dice: random.Random, project: str | None) -> list[Rule]:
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


class Replica:
    """A copy of the services' databases that lags, and that lists are sometimes read from."""

    def __init__(self) -> None:
        self._answers: dict[str, tuple[float, dict[str, Any]]] = {}

    def answer(self, question: str, fresh: dict[str, Any], at: float, lag: float) -> dict[str, Any]:
        """What was answered a moment ago, or else the list without its youngest."""
        lists = [key for key, value in fresh.items() if isinstance(value, list)]
        if not lists or "id" in fresh:
            return fresh
        then, earlier = self._answers.get(question, (0.0, fresh))
        self._answers[question] = at, fresh
        if not lag or at - then <= lag:
            return earlier if lag else fresh
        edge = datetime.fromtimestamp(at - lag, UTC).isoformat()
        return fresh | {lists[0]: [o for o in fresh[lists[0]] if o.get("created_at", "") < edge]}
