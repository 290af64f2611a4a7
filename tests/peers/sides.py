"""The two pipelines, each on a fresh site."""

import json
from abc import ABC, abstractmethod
from pathlib import Path

from ..acceptance.site import Service, Site
from ..drill.process import Process
from ..offsets import await_committed
from . import kafka, usage
from .work import FILTER, METRICS


class Side(ABC):
    name: str
    table: str
    """Keyed by `(sensor_id, observed_at)`."""
    time_sql: str
    """Gives an `observed_at` from seconds since 1970."""
    seconds_sql: str
    """The reverse."""
    metric_sql: str
    """Gives the metric `{name}` as a `{type}`."""

    def __init__(self, site: Site, mqtt_port: int, is_off_machine: bool) -> None:
        self.site, self.mqtt_port = site, mqtt_port
        self.is_off_machine = is_off_machine
        self.processes: list[Process] = []
        site.cleanup.callback(kafka.delete_topics, site.name)
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Makes the table."""

    @abstractmethod
    def start_without_sink(self) -> None: ...

    @abstractmethod
    def start(self) -> None:
        """Starts all that is not running, and does not wait for it."""

    @abstractmethod
    def await_rest(self) -> None:
        """Waits until all but the sink have dealt with the acknowledged messages."""

    def expect_alive(self) -> None:
        for process in self.processes:
            process.expect_alive()

    def cpu_seconds(self) -> float:
        return sum(usage.cpu_seconds(it.pid) for it in self.processes)

    def peak_mib(self) -> float:
        return sum(usage.peak_mib(it.pid) for it in self.processes)


class Culvert(Side):
    name = "Culvert"
    table = "culvert.observations"
    time_sql = "to_timestamp({})"
    seconds_sql = "date_part('epoch', observed_at)"
    metric_sql = "(metrics->'{name}')::{type}"

    def prepare(self) -> None:
        self.overrides = {"MQTT__URL": f"mqtt://127.0.0.1:{self.mqtt_port}"}
        self.site.culvert("migrate")

    def start_without_sink(self) -> None:
        self._run("mqtt-ingress normaliser alerts").ready()

    def start(self) -> None:
        self._run("all")

    def _run(self, services: str) -> Service:
        for process in self.processes:
            process.terminate()
            process.await_exit()
        self.service = self.site.start(services, **self.overrides)
        self.processes = [self.service]
        return self.service

    def await_rest(self) -> None:
        prefix, brokers = self.site.name, self.site.settings["CULVERT_KAFKA__BROKERS"]
        # Ingress also acknowledges what is only in its spool.
        service = self.service
        service.await_ready(lambda: not service.metric("culvert_spool_messages"))
        await_committed(brokers, f"{prefix}.normaliser", f"{prefix}.raw")
        await_committed(brokers, f"{prefix}.alerts", f"{prefix}.readings")


class MqBridge(Side):
    """With the best settings that were found for it, and a process for each route."""

    name = "mq-bridge"
    table = "readings"
    # Times stay numbers: given any cast or function, it inserts rows one by one.
    time_sql = "{}"
    seconds_sql = "observed_at"
    metric_sql = "{name}"

    def prepare(self) -> None:
        columns = ", ".join(f"{name} {kind}" for name, kind in METRICS.items())
        self.site.sql(
            f"""CREATE TABLE {self.table} (
                    sensor_id text COLLATE "C", observed_at bigint, {columns},
                    PRIMARY KEY (sensor_id, observed_at))"""
        )
        kafka.create_topic(self.site.name)

    def start_without_sink(self) -> None:
        mqtt = {
            "url": f"tcp://127.0.0.1:{self.mqtt_port}",
            "topic": FILTER,
            "client_id": "mq-bridge",
            "qos": 1,
            "max_inflight": 10_000,
            "queue_capacity": 10_000,
        }
        options = {
            "acks": "all",
            "enable.idempotence": "true",
            "compression.type": "lz4",
            "linger.ms": "4",
        }
        output = self._kafka(producer_options=list(options.items()))
        batch_size = 2_000 if self.is_off_machine else 1_000
        self._route("mqtt-to-kafka", {"mqtt": mqtt}, output, batch_size)

    def start(self) -> None:
        if not self.processes:
            self.start_without_sink()
        options = {
            "auto.offset.reset": "earliest",
            "fetch.min.bytes": "100000",
            "fetch.wait.max.ms": "20",
            "fetch.queue.backoff.ms": "10",
        }
        source = self._kafka(
            group_id=self.site.name, consumer_options=list(options.items())
        )
        values = ", ".join(f"${{payload:{name}}}" for name in METRICS)
        sqlx = {
            "url": self.site.database_url,
            "table": self.table,
            "insert_query": f"INSERT INTO {self.table} (sensor_id, observed_at, {', '.join(METRICS)})"
            f" VALUES (${{payload:sensor_id}}, ${{payload:ts}}, {values})"
            " ON CONFLICT DO NOTHING",
        }
        self._route("kafka-to-sqlx", source, {"sqlx": sqlx}, 8_000)

    def await_rest(self) -> None:
        """It acknowledges only what Kafka holds."""

    def expect_alive(self) -> None:
        super().expect_alive()
        for process in self.processes:
            if "iterative inserts" in process.log.read_text():
                raise process.stuck(
                    "is inserting rows one by one, which is not its best"
                )

    def _kafka(self, **settings: object) -> object:
        return {"kafka": {"url": kafka.BROKERS, "topic": self.site.name, **settings}}

    def _route(self, name: str, source: object, sink: object, batch_size: int) -> None:
        route = {
            "input": source,
            "output": sink,
            "batch_size": batch_size,
            "concurrency": 1 if self.is_off_machine else 2,
        }
        script = Path(__file__).with_name("route.py")
        process = Process(
            self.site.directory / f"{name}.log",
            [*usage.PYTHON, script, json.dumps(route)],
        )
        self.site.cleanup.callback(process.close)
        self.processes.append(process)
