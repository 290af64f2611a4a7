"""The servers, and a pipeline on them with its own MQTT broker, topics and database."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path

from . import stages
from .fleet import HIGH_WATER_MM
from .frost import FakeFrost
from .kafka import Kafka
from .postgres import Postgres
from .process import ROOT, Process, free_port, listening, serve
from .proxy import Proxy
from .publisher import Publisher
from .subscriber import Subscriber

INGRESS = "mqtt-ingress"
CORE = (INGRESS, "normaliser", "alerts", "postgis-sink")


class Servers:
    def __init__(self, cleanup: ExitStack, directory: Path, brokers: int) -> None:
        self.directory = directory
        self.kafka = Kafka(cleanup, directory, brokers)
        self.postgres = Postgres(cleanup, directory)
        port = free_port()
        registry = serve("registry", directory / "registry", port)
        cleanup.callback(registry.close)
        self.registry = Proxy(port)
        self.kafka.await_ready()
        self.postgres.await_ready()
        registry.await_ready(partial(listening, port))


class Instance(Process):
    """One process of a Culvert service."""

    def __init__(self, log: Path, command: list[str], settings: dict[str, str]) -> None:
        self._port = free_port()
        listen = {"CULVERT_HTTP__LISTEN": f"127.0.0.1:{self._port}"}
        super().__init__(log, command, settings | listen)

    def is_ready(self) -> bool:
        connection = HTTPConnection("127.0.0.1", self._port, timeout=2)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()


class Site:
    def __init__(
        self,
        cleanup: ExitStack,
        servers: Servers,
        culvert: Path,
        name: str,
        services: Sequence[str],
    ) -> None:
        self.name = name
        self.kafka = servers.kafka
        self.postgres = servers.postgres
        self.directory = servers.directory / name
        self.directory.mkdir()
        self._cleanup = cleanup
        self._culvert = culvert
        self._numbers = count(1)

        self._mqtt_port = free_port()
        self.mosquitto = serve(
            "mosquitto",
            self.directory / "mosquitto",
            self._mqtt_port,
            (ROOT / "compose/mosquitto/central.conf").read_text(),
            "persistence true",
        )
        cleanup.callback(self.mosquitto.close)
        self.publisher = Publisher(self._mqtt_port)
        mqtt = Proxy(self._mqtt_port)
        self.links = {
            "MQTT": [mqtt],
            "Kafka": self.kafka.proxies,
            "PostgreSQL": [self.postgres.proxy],
            "registry": [servers.registry],
        }
        self._settings = {
            "CULVERT_CONFIG": "/dev/null",
            "CULVERT_MQTT__URL": f"mqtt://127.0.0.1:{mqtt.port}",
            "CULVERT_KAFKA__BROKERS": self.kafka.bootstrap,
            "CULVERT_KAFKA__PREFIX": name,
            "CULVERT_DATABASE__URL": f"postgresql://culvert@127.0.0.1:{self.postgres.proxy.port}/{name}",
            "CULVERT_SCHEMA_REGISTRY__URL": f"http://127.0.0.1:{servers.registry.port}/apis/ccompat/v6",
            "CULVERT_SPOOL__DIR": str(self.directory / "spool"),
            "CULVERT_ALERTS__THRESHOLDS__WATER_HIGH_MM": str(HIGH_WATER_MM),
            # Silence goes by the wall clock, which no two runs share.
            "CULVERT_ALERTS__THRESHOLDS__INTERVAL_S": "86400",
        }
        self.postgres.administer(f"CREATE DATABASE {name}")
        self.await_mosquitto()
        self.subscriber = self._set_up_tables() if stages.OUTBOUND in services else None
        self.frost = self._set_up_frost() if stages.SENSORTHINGS in services else None
        self.instances: dict[str, list[Instance]] = {it: [] for it in services}
        for service in services:
            self.add(service)
        for instance in self.running():
            instance.await_ready(instance.is_ready)

    def _set_up_tables(self) -> Subscriber:
        config = self.directory / "culvert.toml"
        config.write_text(stages.CONFIG)
        self._settings["CULVERT_CONFIG"] = str(config)
        self.query(stages.TABLES)
        subscriber = Subscriber(self.directory, self._mqtt_port, "changes/+")
        self._cleanup.callback(subscriber.close)
        return subscriber

    def _set_up_frost(self) -> FakeFrost:
        frost = FakeFrost(page_size=10_000)
        self._cleanup.callback(frost.close)
        link = Proxy(frost.port)
        self.links["SensorThings"] = [link]
        self._settings["CULVERT_SENSORTHINGS__URL"] = (
            f"http://127.0.0.1:{link.port}/v1.1"
        )
        return frost

    def await_mosquitto(self) -> None:
        self.mosquitto.await_ready(partial(listening, self._mqtt_port))

    def add(self, service: str) -> None:
        log = self.directory / f"{service}-{next(self._numbers)}.log"
        instance = Instance(log, [str(self._culvert), "run", service], self._settings)
        self._cleanup.callback(instance.close)
        self.instances[service].append(instance)

    def running(self) -> list[Instance]:
        return [it for instances in self.instances.values() for it in instances]

    def expect_alive(self) -> None:
        for process in (*self.running(), *self.kafka.brokers, self.mosquitto):
            process.expect_alive()

    def drain(self) -> None:
        for instance in self.running():
            instance.terminate()
        for instance in self.running():
            instance.await_exit()

    def query(self, *statements: str) -> list[str]:
        return self.postgres.query(self.name, *statements)
