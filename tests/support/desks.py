"""Runs the stock clients against `stoker serve` on the lab."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml


class Desk:
    """A user whose `clouds.yaml` points the three APIs at the service."""

    def __init__(self, service, world=None):
        self.service, self.world = service, (world := world or service.world)
        self.heat = f"{service.url}/orchestration/v1/{world.project_id}"
        overrides = {
            "orchestration_endpoint_override": self.heat,
            "clustering_endpoint_override": f"{service.url}/clustering",
        }
        self.cloud = world._clouds[world.project] | overrides
        file = self.file("desk.yaml", {"clouds": {"desk": self.cloud}})
        self._environment = world._environment | {"OS_CLIENT_CONFIG_FILE": file, "OS_CLOUD": "desk"}

    def file(self, name, content):
        (path := self.world.folder / name).write_text(yaml.safe_dump(content))
        return str(path)

    def run(self, *words, code=0, **more):
        done = subprocess.run(
            list(map(str, words)),
            env=self._environment | more,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr * bool(code)

    def openstack(self, command, *more, folder=None, **options):
        program = Path(folder or os.environ["LAB_BIN"]) / "openstack"
        return self.run(program, *command.split(), *more, **options)

    @contextmanager
    def stack_command(self):
        """It ignores an endpoint override, so the service is put in the catalog."""
        region = self.world.project
        clouds = self.file("apart.yaml", {"clouds": {"desk": self.cloud | {"region_name": region}}})

        def stack(command, *more, **options):
            return self.openstack(
                f"stack {command}", *more, OS_CLIENT_CONFIG_FILE=clouds, **options
            )

        with self.world.in_catalog("orchestration", self.heat, region=region):
            yield stack
