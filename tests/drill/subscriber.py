"""mosquitto_sub, with a session that the broker keeps while it is away."""

import subprocess
from pathlib import Path
from uuid import uuid4

from .process import Process


class Subscriber(Process):
    """It has subscribed by the time that it is constructed."""

    def __init__(self, directory: Path, port: int, topics: str) -> None:
        name = f"subscriber-{uuid4().hex[:8]}"
        command = ["mosquitto_sub", "-h", "127.0.0.1", "-p", str(port)]
        command += ["-c", "-i", name, "-q", "1", "-t", topics]
        subprocess.run([*command, "-E"], check=True)
        super().__init__(directory / f"{name}.log", [*command, "-F", "%t\t%p"])

    def heard(self) -> list[tuple[str, str]]:
        """Each message's topic and payload, which must be one line of text."""
        lines = self.log.read_bytes().split(b"\n")[:-1]
        return [it.decode().partition("\t")[::2] for it in lines]
