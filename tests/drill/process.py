"""Child processes, ports and waiting."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Below the kernel's ephemeral range, so no outgoing connection takes a stopped server's port.
# A port is not bound until its server is up, so each of pytest's four workers has its own.
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_ports = iter(random.sample(range(29_000 + _worker, 32_000, 4), 750))


class Stuck(Exception):
    """The drill cannot go on."""


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port() -> int:
    return next(port for port in _ports if not listening(port))


def within(seconds: float, condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


class Process:
    """A program that can be stopped and started again, with one log for all its lives."""

    def __init__(
        self,
        log: Path,
        command: Sequence[object],
        settings: Mapping[str, str] | None = None,
        crash_signal: signal.Signals = signal.SIGKILL,
    ) -> None:
        self.log = log
        self._command = [str(word) for word in command]
        self._settings = settings or {}
        self._crash_signal = crash_signal
        self._is_closed = False
        self.start()

    def start(self, **overrides: str) -> None:
        if self._is_closed:
            raise Stuck("the drill is ending")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name == "CULVERT_CACHE" or not name.startswith("CULVERT_")
        }
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                self._command,
                env={**inherited, **self._settings, **overrides},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._should_run = True

    @property
    def pid(self) -> int:
        return self._child.pid

    def send(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def crash(self) -> None:
        self._should_run = False
        self.send(self._crash_signal)
        self._child.wait()

    def terminate(self) -> None:
        """Asks the program to finish, without waiting for it."""
        self._should_run = False
        self.send(signal.SIGTERM)

    def await_exit(self) -> None:
        try:
            self._child.wait(60)
        except subprocess.TimeoutExpired:
            raise self.stuck("ignored SIGTERM for a minute") from None

    def close(self) -> None:
        self._is_closed = True
        self.crash()

    def expect_alive(self) -> None:
        status = self._child.poll()
        if status is not None and self._should_run:
            raise self.stuck(f"exited by itself with status {status}")

    def await_ready(self, is_ready: Callable[[], object]) -> None:
        def probe() -> object:
            self.expect_alive()
            return is_ready()

        if not within(120, probe):
            raise self.stuck("did not become ready")

    def stuck(self, what: str) -> Stuck:
        tail = self.log.read_text(errors="replace").splitlines()[-15:]
        return Stuck("\n  ".join([f"{self.log.stem} {what}:", *tail]))


def serve(kind: str, directory: Path, *arguments: object, **settings: str) -> Process:
    return Process(
        directory.with_suffix(".log"),
        [ROOT / "tests/stack/serve", kind, directory, *arguments],
        settings,
        # SIGQUIT ends PostgreSQL's children too, and still leaves it to recover from its log.
        signal.SIGQUIT if kind == "postgres" else signal.SIGKILL,
    )


def run_as_program(main: Callable[[], None]) -> None:
    """SIGTERM unwinds it as Ctrl-C does, so that what it started is stopped."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except Stuck as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
