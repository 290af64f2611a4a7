"""One installation on the local stack, with its own broker, topics and database."""

import os
import subprocess
import tempfile
import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

import psycopg
from paho.mqtt import publish

from ..drill.process import ROOT, Process, free_port, listening, serve, within

CULVERT = os.environ["STACK_CULVERT"]
SHIPPED_MOSQUITTO = (ROOT / "compose/mosquitto/central.conf").read_text()


def eventually(condition: Callable[[], object], what: str = "a condition") -> None:
    """The deadline only ends a test that has failed; it measures nothing."""
    assert within(120, condition), f"gave up waiting for {what}"


def query(url: str, sql: str, *values: object) -> list[tuple[Any, ...]]:
    with psycopg.connect(url, autocommit=True, options="-c timezone=UTC") as database:
        cursor = database.execute(sql.encode(), values or None)
        return cursor.fetchall() if cursor.description else []


class Service(Process):
    """One `culvert run`."""

    def __init__(self, log: Path, command: list[str], settings: dict[str, str]) -> None:
        self.port = free_port()
        listen = {"CULVERT_HTTP__LISTEN": f"127.0.0.1:{self.port}"}
        super().__init__(log, command, settings | listen)

    def get(self, path: str) -> str:
        """The body, or nothing while it is not listening."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request("GET", path)
            return connection.getresponse().read().decode()
        except (OSError, HTTPException):
            return ""
        finally:
            connection.close()

    def ready(self) -> "Service":
        self.await_ready(lambda: self.get("/readyz") == "ok\n")
        return self

    def waits_for(self, words: str) -> None:
        self.await_ready(lambda: words in self.get("/readyz"))

    def metric(self, prefix: str) -> float:
        """The sum of the samples whose name and labels begin so."""
        lines = self.get("/metrics").splitlines()
        return sum(float(it.split()[-1]) for it in lines if it.startswith(prefix))

    def stop(self) -> None:
        self.terminate()
        self.await_exit()


class Site:
    def __init__(self, cleanup: ExitStack, *mosquitto: str, postgres: str = "") -> None:
        self.cleanup = cleanup
        self.name = f"test_{uuid.uuid4().hex[:12]}"
        self.directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        # PostgreSQL may run as another user.
        self.directory.chmod(0o711)
        self.mqtt_port = free_port()
        self.mosquitto = self.serve(
            "mosquitto", self.mqtt_port, SHIPPED_MOSQUITTO, *mosquitto
        )
        server = postgres or os.environ["STACK_DATABASE_URL"]
        self.database_url = f"{server.rpartition('/')[0]}/{self.name}"
        query(server, f"CREATE DATABASE {self.name}")
        cleanup.callback(query, server, f"DROP DATABASE {self.name} WITH (FORCE)")
        self.configure("")
        self.settings = {
            "CULVERT_CONFIG": str(self.directory / "culvert.toml"),
            "CULVERT_MQTT__URL": f"mqtt://127.0.0.1:{self.mqtt_port}",
            "CULVERT_KAFKA__BROKERS": os.environ["STACK_KAFKA_BROKERS"],
            "CULVERT_KAFKA__PREFIX": self.name,
            "CULVERT_DATABASE__URL": self.database_url,
            "CULVERT_SPOOL__DIR": str(self.directory / "spool"),
        }

    def serve(self, kind: str, port: int, *arguments: object) -> Process:
        """A real server of the test's own; see tests/stack/serve."""
        server = serve(kind, self.directory / f"{kind}-{port}", port, *arguments)
        self.cleanup.callback(server.close)
        server.await_ready(partial(listening, port))
        return server

    def configure(self, toml: str) -> None:
        (self.directory / "culvert.toml").write_text(toml)

    def _with(self, settings: dict[str, str]) -> dict[str, str]:
        return self.settings | {f"CULVERT_{k}": v for k, v in settings.items()}

    def start(self, services: str, **settings: str) -> Service:
        """As in `start("normaliser alerts", KAFKA__TLS="true")`. It does not wait."""
        log = self.directory / f"{services.split()[0]}-{uuid.uuid4().hex[:6]}.log"
        command = [CULVERT, "run", *services.split()]
        service = Service(log, command, self._with(settings))
        self.cleanup.callback(service.close)
        return service

    def run(self, services: str, **settings: str) -> Service:
        return self.start(services, **settings).ready()

    def environment(self, **settings: str) -> dict[str, str]:
        others = {k: v for k, v in os.environ.items() if not k.startswith("CULVERT_")}
        return others | self._with(settings)

    def culvert(
        self, *arguments: object, check: bool = True, **settings: str
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [CULVERT, *map(str, arguments)],
            env=self.environment(**settings),
            cwd=self.directory,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def sql(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return query(self.database_url, sql, *values)

    def expect(self, sql: str, *rows: tuple[object, ...]) -> None:
        """Waits until the query gives these rows."""
        last: object = None

        def holds() -> bool:
            nonlocal last
            try:
                last = self.sql(sql)
            except psycopg.Error as error:
                last = error
            return last == list(rows)

        assert within(120, holds), f"{sql} last gave {last!r}"

    def publish(self, messages: Iterable[tuple[str, str | bytes]]) -> None:
        publish.multiple(
            [(topic, payload, 1, False) for topic, payload in messages],
            hostname="127.0.0.1",
            port=self.mqtt_port,
        )
