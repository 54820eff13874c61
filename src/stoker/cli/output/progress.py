"""Shows a run from its stored rows: a live tree on a terminal, and plain lines otherwise."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from rich.console import Console, RenderableType
from rich.console import Group as Stacked
from rich.live import Live
from rich.table import Table
from rich.text import Text

from stoker.base.clock import Clock
from stoker.cli.options import printable
from stoker.drivers.records import Group, Pause
from stoker.operations.types import Entry, Event, Phase, Progress
from stoker.stacks.view import path_order

# The most urgent comes first.
_MARKS = {
    Progress.FAILED: ("✗", "red"),
    Progress.BLOCKED: ("■", "yellow"),
    Progress.WORKING: ("●", "cyan"),
    Progress.HELD: ("○", "yellow"),
    Progress.QUEUED: ("○", "dim"),
    Progress.DONE: ("✓", "green"),
}
FEW = 10  # A branch with no more children than this is shown whole or not at all.
_URGENCY = list(_MARKS)
_VERBS = {
    "CREATE": ("creating", "created"),
    "UPDATE": ("updating", "updated"),
    "DELETE": ("deleting", "deleted"),
    "ABANDON": ("forgetting", "forgotten"),
}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(seconds, 0), 60)
    return f"{minutes:.0f}m{int(seconds):02d}s" if minutes else f"{seconds:.1f}s"


def state_word(entry: Entry) -> str:
    doing, done = _VERBS.get(entry.status.action, ("working", "done"))
    if entry.phase is Phase.KEPT:
        return "kept"
    if entry.progress is Progress.DONE:
        return done if entry.started_at or entry.phase is Phase.GONE else "unchanged"
    words = {Progress.WORKING: doing, Progress.QUEUED: "waiting", Progress.HELD: "not started"}
    return words.get(entry.progress, entry.progress)


def is_shown(entry: Entry) -> bool:
    if entry.kind == Pause.name:
        return entry.progress is Progress.WORKING
    if entry.phase is Phase.GONE:
        return entry.kind != Group.name and entry.status.action in ("DELETE", "ABANDON")
    if entry.phase is Phase.KEPT:
        return entry.finished_at is not None  # Only a run that has just kept it sets this.
    return entry.kind != Group.name and entry.phase is not Phase.TOMBSTONE


@dataclass
class _Branch:
    """One step of a path, with everything below it."""

    name: str = ""
    entries: list[Entry] = field(default_factory=list)  # A replaced entry shares its path.
    children: dict[str, "_Branch"] = field(default_factory=dict)
    counts: Counter[Progress] = field(default_factory=Counter)  # Its children's entries count too.

    @classmethod
    def grow(cls, entries: Iterable[Entry]) -> Self:
        root = cls()
        for entry in entries:
            branch: _Branch = root
            root.counts[entry.progress] += 1
            for step in entry.path.split("/"):
                branch = branch.children.get(step) or branch.children.setdefault(step, cls(step))
                branch.counts[entry.progress] += 1
            branch.entries.append(entry)
        return root

    @property
    def progress(self) -> Progress:
        return min(self.counts, key=_URGENCY.index)

    @property
    def tally(self) -> str:
        return f"{self.counts[Progress.DONE]} of {self.counts.total()} done"


def _unfold(root: _Branch, room: int) -> dict[int, list[_Branch]]:
    """Choose which children of each branch fit in so many lines, the most urgent first."""
    shown: dict[int, list[_Branch]] = {}
    folded = [root]
    while folded and room > 1:
        branch = min(folded, key=lambda branch: _URGENCY.index(branch.progress))
        folded = [other for other in folded if other is not branch]
        children = list(branch.children.values())
        if room < len(children) <= FEW and branch is not root:
            continue  # Its summary line says more than some of its children would.
        if len(children) > room:
            urgent = sorted(children, key=lambda child: _URGENCY.index(child.progress))
            chosen = {id(child) for child in urgent[: room - 1]}
            children = [child for child in children if id(child) in chosen]
        shown[id(branch)] = children
        room -= min(len(branch.children), room)
        folded += [child for child in children if child.children]
    return shown


def tree(entries: Iterable[Entry], now: float, room: int) -> RenderableType:
    root = _Branch.grow(entries)
    shown = _unfold(root, room) if root.counts else {}
    table = Table.grid(padding=(0, 2), expand=True)
    table.add_column(no_wrap=True, max_width=44)
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True, justify="right", style="dim")
    table.add_column(no_wrap=True, ratio=1, style="dim")

    def row(guide: str, name: str, progress: Progress, word: str, *rest: str) -> None:
        mark, style = _MARKS[progress]
        if progress is Progress.WORKING:
            mark = _SPINNER[int(now * 4) % len(_SPINNER)]
        label = Text.assemble((guide, "dim"), (mark, style), " ", printable(name))
        table.add_row(label, Text(word, style), *(Text(printable(text)) for text in rest))

    def draw(branch: _Branch, indent: str) -> None:
        children = shown.get(id(branch), [])
        hidden = len(branch.children) - len(children) if id(branch) in shown else 0
        for child in children:
            last = child is children[-1] and not hidden
            guide = indent + ("└─" if last else "├─")
            for entry in child.entries:
                took = (entry.finished_at or now) - entry.started_at if entry.started_at else None
                name = f"{child.name} (old)" if entry.retired else child.name
                elapsed = "" if took is None else duration(took)
                row(guide, name, entry.progress, state_word(entry), elapsed, entry.reason)
            if not child.entries:
                row(guide, child.name, child.progress, "", "", child.tally)
            draw(child, indent + ("  " if last else "│ "))
        if hidden:
            table.add_row(Text(f"{indent}└─ and {hidden} more", "dim"))

    draw(root, "")
    return table


class ProgressView:
    """Prints the entries and events that a run commits."""

    def __init__(self, console: Console, clock: Clock) -> None:
        self._console = console
        self._clock = clock
        self._entries: dict[str, Entry] = {}
        self._order: list[Entry] = []
        self._started = clock.now()
        self._draw_at = 0.0
        self._live: Live | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    def end(self) -> None:
        """Leave the tree on the screen as it stands. Later updates start a new one."""
        if self._live:
            self._live.update(self._picture())
            self._live.stop()
        self._live, self._entries, self._order = None, {}, []

    def say(self, line: Text) -> None:
        self._console.print(line, soft_wrap=not self._console.is_terminal)

    def update(self, changed: Sequence[Entry], events: Sequence[Event]) -> None:
        if not self._console.is_interactive:
            kept = {(each.path, each.cloud_id) for each in changed if each.phase is Phase.KEPT}
            self._console.file.write("".join(self._line(each, kept) for each in events))
            self._console.file.flush()
            return
        self._entries |= {entry.id: entry for entry in changed}
        for event in events:
            if event.notice:
                self.say(
                    Text(printable(": ".join(filter(None, (event.path, event.reason)))), "dim")
                )
        if self._entries and self._clock.now() >= self._draw_at:
            # A large stack is slow to draw, so it is redrawn less often.
            self._draw_at = self._clock.now() + max(0.2, len(self._entries) / 5000)
            if not self._live:
                self._live = Live(console=self._console, auto_refresh=False, redirect_stdout=False)
                self._live.start()
            self._live.update(self._picture(), refresh=True)

    def _line(self, event: Event, kept: Collection[tuple[str, str]]) -> str:
        elapsed, path = duration(event.at - self._started), event.path or "(all)"
        is_skipped = event.status == "DELETE_COMPLETE" and (event.path, event.cloud_id) in kept
        status = "DELETE_SKIPPED" if is_skipped else event.status
        return printable(f"{elapsed:>7}  {status:<20} {path}  {event.reason}".rstrip()) + "\n"

    def _picture(self) -> RenderableType:
        if len(self._order) != len(self._entries):
            self._order = sorted(self._entries.values(), key=lambda e: path_order(e.path))
        entries, now = list(filter(is_shown, self._order)), self._clock.now()
        done = sum(entry.progress is Progress.DONE for entry in entries)
        title = Text(f"{done} of {len(entries)} done, {duration(now - self._started)}", "bold")
        return Stacked(title, tree(entries, now, self._console.height - 4))
