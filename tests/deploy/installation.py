"""A release whose containers run as local processes, and readings to send through it."""

import json
import re
from datetime import UTC, datetime, timedelta
from threading import Event, Thread

from ..acceptance.site import Site, eventually
from .chart import Manifest, Secrets, render
from .containers import Node, Running

CORE = ["mqtt-ingress", "normaliser", "alerts", "postgis-sink"]
STORED = "SELECT count(*) FROM culvert.observations"
START = datetime.now(UTC) - timedelta(days=1)


class Installation:
    def __init__(self, node: Node, secrets: Secrets, *values: Manifest) -> None:
        self.node, self.secrets = node, secrets
        self._values = [*values, {"kafka": {"prefix": node.site.name}}]
        self.upgrade({})

    def upgrade(self, change: Manifest) -> None:
        """Renders anew. What is running goes on as it was."""
        self._values.append(change)
        self.release = render(*self._values)

    def start(self, name: str, ordinal: int = 0) -> Running:
        return self.node.start(self.release.container(name, self.secrets, ordinal))

    def run(self, *names: str) -> dict[str, Running]:
        started = {name: self.start(name) for name in names}
        return {name: pod.ready() for name, pod in started.items()}

    def execute(self, name: str, *arguments: str) -> str:
        """As `kubectl exec` would."""
        container = self.release.container(name, self.secrets)
        container.arguments = list(arguments)
        return self.node.start(container).succeeds()


def login_in_role(site: Site, role: str) -> str:
    """The database's URL for a new login with just that role's rights."""
    site.sql(f"CREATE ROLE {site.name} LOGIN IN ROLE {role}")
    site.cleanup.callback(site.sql, f"DROP ROLE {site.name}")
    return re.sub("//[^@]*@", f"//{site.name}@", site.database_url)


def reading(number: int) -> tuple[str, str]:
    """Each has a time of its own, and so a row of its own."""
    district = ["north", "south"][number % 2]
    time = START + timedelta(seconds=number)
    payload = {"ts": time.isoformat(), "water_mm": number % 100}
    return f"city/manholes/{district}/MH-{number % 20}/telemetry", json.dumps(payload)


class Load:
    """Publishes without pause, and counts what the broker has acknowledged."""

    BATCH = 40

    def __init__(self, site: Site) -> None:
        self.site, self.sent, self._ending = site, 0, Event()
        self._thread = Thread(target=self._publish)
        self._thread.start()
        site.cleanup.callback(self.stop)

    def _publish(self) -> None:
        while not self._ending.wait(0.05):
            self.site.publish(map(reading, range(self.sent, self.sent + self.BATCH)))
            self.sent += self.BATCH

    def send_more(self) -> int:
        """Returns once several more batches have gone, with the count so far."""
        wanted = self.sent + 10 * self.BATCH
        eventually(lambda: self.sent >= wanted, "the publisher")
        return wanted

    def flows(self) -> None:
        wanted = self.send_more()
        self.site.expect(f"SELECT ({STORED}) >= {wanted}", (True,))

    def stop(self) -> None:
        self._ending.set()
        self._thread.join()

    def is_all_stored(self) -> None:
        self.flows()
        self.stop()
        self.site.expect(STORED, (self.sent,))
        print(f"{self.sent} readings sent and stored")
