"""Draws the README's picture: what a terminal shows after a delete on the lab that has drifted."""

import io
import os
import pty
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import openstack
from bench.commands import CLOUD, STOKER, WORKLOADS, run
from rich.console import Console
from rich.text import Text

WIDTH = 118
ERASE_UPWARDS = "\x1b[1A\x1b[2K"
SVG = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-size: {char_height}px;
  font-family: "DejaVu Sans Mono", Menlo, monospace }}
.{unique_id}-title {{ font-size: 18px; font-family: "DejaVu Sans", sans-serif }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}<g class="{unique_id}-matrix">{matrix}</g>
</g>
</svg>
"""


def screen_after(*words: str) -> list[str]:
    """Run a command on a terminal, and return the final screen. Only erasing is emulated."""
    chunks = []

    def keep(descriptor: int) -> bytes:
        chunks.append(data := os.read(descriptor, 65536))
        return data

    pty.spawn([str(STOKER), *words], keep)
    lines = [""]
    for part in re.split(r"(\r?\n|\r\x1b\[2K|\x1b\[1A\x1b\[2K)", b"".join(chunks).decode()):
        if part == ERASE_UPWARDS:
            lines[-2:] = [""]
        elif part.endswith("\n"):
            lines.append("")
        else:
            lines[-1] = "" if part.startswith("\r") else lines[-1] + part
    return lines[:-1]


def change_by_hand(cloud: Any) -> Any:
    """Cause some drift. Return the snapshot, which is the one thing that will block the delete."""
    (server,), (balancer,) = cloud.compute.servers(), cloud.load_balancer.load_balancers()
    (volume,) = cloud.block_storage.volumes()
    stray = {"name": "by-hand", "protocol": "TCP", "lb_algorithm": "SOURCE_IP"}
    cloud.load_balancer.create_pool(loadbalancer_id=balancer.id, **stray)
    cloud.delete_server(server.id, wait=True)
    return cloud.create_volume_snapshot(volume.id, force=True, name="colleagues-backup")


def main(target: Path) -> None:
    cloud: Any = openstack.connect(CLOUD)
    with TemporaryDirectory() as folder:
        os.environ.update(OS_CLOUD=CLOUD, STOKER_STATE=f"{folder}/state.db", TERM="xterm-256color")
        os.environ.update(COLUMNS=str(WIDTH), LINES="40")
        template = WORKLOADS / "web-tier.yaml"
        run(STOKER, "stack", "apply", "web", "-t", template, "--parameter", "count=1")
        snapshot = change_by_hand(cloud)
        lines = screen_after("stack", "delete", "web", "--yes")
        cloud.delete_volume_snapshot(snapshot.id, wait=True)
        run(STOKER, "stack", "delete", "web", "--yes")
    end_of_plan = next(number for number, line in enumerate(lines) if "Plan:" in line)
    console = Console(record=True, width=WIDTH, file=io.StringIO(), force_terminal=True)
    console.print(Text.from_ansi("\n".join(lines[end_of_plan:])))
    target.write_text(console.export_svg(title="stoker stack delete web", code_format=SVG))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
