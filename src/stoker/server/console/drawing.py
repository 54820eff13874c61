"""Places the boxes of a graph and the bars of a timeline."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from stoker.base.values import Json
from stoker.operations.caller import Entry

WIDTH, HEIGHT, GAP_X, GAP_Y, IN_A_ROW = 190, 52, 24, 26, 5
MOST_DRAWN = 120  # More boxes than this say less than a table.


@dataclass
class Drawing:
    boxes: list[Json] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # Paths in SVG.
    width: int = 0
    height: int = 0


def edges_among(entries: Sequence[Entry], inside: str) -> dict[str, set[str]]:
    """By each resource just under a path, those there that it comes after."""
    prefix = f"{inside}/" * bool(inside)
    own = {e.id: e for e in entries if e.path.startswith(prefix)}
    top = {key: prefix + e.path.removeprefix(prefix).partition("/")[0] for key, e in own.items()}
    found = defaultdict[str, set[str]](set)
    for key, entry in own.items():
        found[top[key]] |= {top[each] for each in entry.after if each in top} - {top[key]}
    return found


def draw(rows: Sequence[Json], edges: dict[str, set[str]]) -> Drawing:
    """Each box stands below all that it needs, and near them."""
    by_path = {row["path"]: row for row in rows}
    needs = {path: edges.get(path, set()) & by_path.keys() for path in by_path}
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError:  # Two generations of a stack can point both ways during an update.
        order, needs = list(needs), {path: set() for path in needs}
    depth, above = dict[str, int](), dict[str, set[str]]()
    for path in order:
        depth[path] = max((depth[each] + 1 for each in needs[path]), default=0)
        implied = set[str]().union(*(above[each] for each in needs[path]))
        above[path], needs[path] = implied | needs[path], needs[path] - implied
    drawing, at = Drawing(), dict[str, tuple[int, int]]()
    drawing.width = min(max(Counter(depth.values()).values()), IN_A_ROW) * (WIDTH + GAP_X)
    for number in sorted(set(depth.values())):
        own = [path for path in by_path if depth[path] == number]
        own.sort(key=lambda path: sum(at[e][0] for e in needs[path]) / max(len(needs[path]), 1))
        for row in (own[first : first + IN_A_ROW] for first in range(0, len(own), IN_A_ROW)):
            x, y = (drawing.width - len(row) * (WIDTH + GAP_X) + GAP_X) // 2, drawing.height + 2
            for path in row:
                at[path] = x, y
                drawing.boxes.append(by_path[path] | {"x": x, "y": y})
                for left, top in sorted(at[each] for each in needs[path]):
                    a, b, bend = left + WIDTH // 2, x + WIDTH // 2, y - GAP_Y // 2
                    drawing.lines.append(f"M{a} {top + HEIGHT}C{a} {bend} {b} {bend} {b} {y}")
                x += WIDTH + GAP_X
            drawing.height += HEIGHT + GAP_Y
    return drawing


def timeline(entries: Sequence[Entry], now: float) -> list[Json]:
    """A bar for each entry that the last run has worked on, with what it waited for last."""
    by_id = {entry.id: entry for entry in entries}
    worked = sorted((e for e in entries if e.started_at), key=lambda e: (e.started_at, e.path))
    first = (worked[0].started_at or 0) if worked else 0
    length = max(((e.finished_at or now) - first for e in worked), default=0) or 1
    bars = []
    for entry in worked:
        start, end = (entry.started_at or 0) - first, (entry.finished_at or now) - first
        leaders = [by_id[key] for key in entry.after if key in by_id and by_id[key].started_at]
        last = max(leaders, key=lambda each: each.finished_at or now, default=None)
        place = {
            "left": round(100 * start / length, 1),
            "width": round(100 * (end - start) / length, 1),
        }
        about = {"path": entry.path, "status": entry.status, "seconds": round(end - start, 1)}
        bars.append(
            place | about | {"waited_for": last.path if last else "", "at": round(start, 1)}
        )
    return bars
