"""A PostgreSQL server, reached with its own command-line tools."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

from .process import Stuck, free_port, serve
from .proxy import Proxy


def run(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Stuck(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


class Postgres:
    def __init__(self, cleanup: ExitStack, directory: Path) -> None:
        self._port = free_port()
        self.proxy = Proxy(self._port)
        for_outbound = ["--wal_level=logical", "--max_slot_wal_keep_size=10GB"]
        self.server = serve(
            "postgres", directory / "postgres", self._port, *for_outbound
        )
        cleanup.callback(self.server.close)

    def url(self, database: str) -> str:
        return f"postgresql://culvert@127.0.0.1:{self._port}/{database}"

    def await_ready(self) -> None:
        probe = ["pg_isready", "--quiet", "--dbname", self.url("postgres")]
        self.server.await_ready(lambda: subprocess.call(probe) == 0)

    def query(self, database: str, *statements: str) -> list[str]:
        """A line for each row, with tabs between the columns."""
        options = ["-XqAt", "--field-separator=\t", "--set=ON_ERROR_STOP=1"]
        commands = [f"--command={statement}" for statement in statements]
        return run("psql", *options, *commands, self.url(database)).splitlines()

    def administer(self, *statements: str) -> None:
        self.query("postgres", *statements)
