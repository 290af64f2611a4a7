"""Runs what a container of the image would run, as a local process.

Arguments, variables and files are used as given, but for two substitutions: a mount's
path becomes a directory here, and a server's address becomes that of a local one.
"""

import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from ..acceptance.site import CULVERT, Service, Site, eventually
from ..drill.process import ROOT, free_port

LAST_STAGE = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
IMAGE_ENVIRONMENT = dict(re.findall(r"^ENV (\w+)=(.*)$", LAST_STAGE, re.MULTILINE))
CONSOLE_ADDRESS = "0.0.0.0:8080"


@dataclass
class Container:
    name: str
    arguments: list[str]
    """What follows the image's entry point."""
    environment: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """Text, by its path in the container."""
    volumes: dict[str, str] = field(default_factory=dict)
    """The name of a volume that outlives the container, by its path there."""


class Running(Service):
    console_port: int

    def succeeds(self) -> str:
        """Waits for it to end by itself with status 0, and returns its output."""
        eventually(lambda: self._child.poll() is not None, f"{self.log.stem} to end")
        if self._child.returncode != 0:
            raise self.stuck(f"exited with status {self._child.returncode}")
        return self.log.read_text()


class Node:
    def __init__(self, site: Site, addresses: dict[str, str]) -> None:
        """`addresses` says what stands in for what: `{"kafka:9092": "127.0.0.1:14258"}`."""
        self.site = site
        self.addresses = addresses

    def start(self, container: Container) -> Running:
        """It does not wait: follow it with `ready()` or `succeeds()`."""
        root = Path(tempfile.mkdtemp("", f"{container.name}-", self.site.directory))
        console_port = free_port()
        local = self.addresses | {CONSOLE_ADDRESS: f"127.0.0.1:{console_port}"}
        # Without a volume, a spool is lost with its container.
        local[IMAGE_ENVIRONMENT["CULVERT_SPOOL__DIR"]] = str(root / "spool")
        local |= {path: f"{root}{path}" for path in container.files}
        for path, name in container.volumes.items():
            volume = self.site.directory / "volumes" / name
            volume.mkdir(parents=True, exist_ok=True)
            local[path] = str(volume)
        longest_first = sorted(local, key=len, reverse=True)
        pattern = re.compile("|".join(map(re.escape, longest_first)))

        def here(text: str) -> str:
            return pattern.sub(lambda found: local[found[0]], text)

        for path, text in container.files.items():
            file = Path(local[path])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(here(text))
        environment = IMAGE_ENVIRONMENT | container.environment
        running = Running(
            root / f"{container.name}.log",
            [CULVERT, *map(here, container.arguments)],
            {name: here(value) for name, value in environment.items()},
        )
        running.console_port = console_port
        self.site.cleanup.callback(running.close)
        return running
