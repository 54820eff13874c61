"""Builds the same tangled project for each tool on the lab, runs it, and prints what is left."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from support.heats import heat_of
from support.lab_world import LabWorld
from support.messes import add_owners, own_images, share, tangle

PATIENCE = 600


def stoker(world: LabWorld) -> int:
    return world.run(world.purge_words("--yes")).code


def openstack(world: LabWorld) -> int:
    command = [f"{os.environ['LAB_BIN']}/openstack", "--os-cloud", world.project]
    command += ["project", "cleanup", "--auth-project", "--auto-approve"]
    environment = os.environ | {"OS_CLIENT_CONFIG_FILE": str(world.folder / "clouds.yaml")}
    return subprocess.run(command, env=environment, stdout=sys.stderr, timeout=PATIENCE).returncode


def held(world: LabWorld) -> dict[str, int]:
    more = {"images": len(own_images(world)), "heat stacks": len(heat_of(world).stacks())}
    return world.census() | {name: count for name, count in more.items() if count}


def compare(tool: Callable[[LabWorld], int], runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder, closing(LabWorld(Path(folder))) as world:
        neighbour = world.neighbour()
        tangle(world)
        add_owners(world)
        _, port = share(world, neighbour)
        print(f"before {tool.__name__}: {held(world)}", flush=True)
        for _ in range(runs):
            began = time.monotonic()
            code = tool(world)
            took = time.monotonic() - began
            world.sleep(10)  # For deletes that were only accepted.
            print(f"{tool.__name__}: exit code {code} after {took:.0f} s, left {held(world)}")
            print(f"the neighbour has {neighbour.holds()}", flush=True)
        if neighbour.get("ports", port):
            neighbour.destroy("ports", port)
        world.purge("--yes")


if __name__ == "__main__":
    compare(openstack, runs=2)
    compare(stoker, runs=1)
