"""Traces, logs and metrics, from one process for each service."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)
from paho.mqtt.client import Client

from ..drill.process import free_port
from ..drill.proxy import Proxy
from .site import Service, Site, eventually

STAGES = ["mqtt-ingress", "normaliser", "alerts", "postgis-sink"]
READING = '{"tilt_deg":1.2,"water_mm":245}'


@dataclass
class Span:
    service: str
    attributes: dict[str, str]
    otlp: Any


class Collector(ThreadingHTTPServer):
    """Receives OTLP over HTTP, and decodes it with OpenTelemetry's own classes."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Export)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans: list[Span] = []
        Thread(target=self.serve_forever, daemon=True).start()

    def trace_of(self, topic: str) -> list[Span]:
        spans = list(self.spans)
        ids = {it.otlp.trace_id for it in spans if topic in it.attributes.values()}
        return [it for it in spans if it.otlp.trace_id in ids]


def texts(attributes: Any) -> dict[str, str]:
    return {it.key: it.value.string_value for it in attributes}


class Export(BaseHTTPRequestHandler):
    server: Collector

    def do_POST(self) -> None:
        assert self.path == "/v1/traces"
        body = self.rfile.read(int(self.headers["Content-Length"]))
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            service = texts(batch.resource.attributes)["service.name"]
            spans = (span for scope in batch.scope_spans for span in scope.spans)
            self.server.spans += [Span(service, texts(s.attributes), s) for s in spans]
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: Any, **__: Any) -> None:
        pass


class Pipeline:
    def __init__(self, cleanup: ExitStack) -> None:
        self.site = site = Site(cleanup)
        self.collector = cleanup.enter_context(Collector())
        cleanup.callback(self.collector.shutdown)
        database = urlsplit(site.database_url)
        self.database_link = Proxy(database.port or 5432)
        self.broker_link = Proxy(site.mqtt_port)
        proxied = f"{database.username}@127.0.0.1:{self.database_link.port}"
        site.settings |= {
            "CULVERT_DATABASE__URL": database._replace(netloc=proxied).geturl(),
            "CULVERT_MQTT__URL": f"mqtt://127.0.0.1:{self.broker_link.port}",
            "CULVERT_KAFKA__PARTITIONS": "2",
            "CULVERT_LOG__FORMAT": "json",
            "CULVERT_TRACES__SAMPLE": "1",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
        }
        self.ingress = site.start("mqtt-ingress", TRACES__URL=self.collector.url)
        self.normaliser = site.start("normaliser", TRACES__URL=self.collector.url)
        # The other two are told in OpenTelemetry's own way.
        site.settings["OTEL_EXPORTER_OTLP_ENDPOINT"] = self.collector.url
        self.alerts, self.sink = site.start("alerts"), site.start("postgis-sink")
        self.services = [self.ingress, self.normaliser, self.alerts, self.sink]
        for service in self.services:
            service.ready()

    def expect_readings(self, sensor: str, count: int) -> None:
        rows = f"culvert.observations WHERE sensor_id = '{sensor}'"
        self.site.expect(f"SELECT count(*) FROM {rows}", (count,))


@pytest.fixture(scope="module")
def pipeline() -> Iterator[Pipeline]:
    with ExitStack() as cleanup:
        yield Pipeline(cleanup)


def topic_of(sensor: str, leaf: str = "telemetry") -> str:
    return f"city/manholes/north/{sensor}/{leaf}"


def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    assert len(dict(pairs)) == len(pairs), f"a key is repeated in {pairs}"
    return dict(pairs)


def logged(service: Service) -> list[dict[str, Any]]:
    lines = service.log.read_text().split("\n")[:-1]
    return [json.loads(line, object_pairs_hook=distinct) for line in lines]


def test_one_trace_follows_a_message_through_four_processes(pipeline: Pipeline) -> None:
    topic, collector = topic_of("TRACED"), pipeline.collector
    pipeline.site.publish([(topic, READING), (topic_of("OTHER"), READING)])
    eventually(lambda: len(collector.trace_of(topic)) >= 4, "four spans")

    trace = collector.trace_of(topic)
    spans = {it.service.removeprefix("culvert-"): it.otlp for it in trace}
    ingress, normaliser, alerts, sink = (spans[stage] for stage in STAGES)
    assert len({it.otlp.span_id for it in trace}) == len(trace) == 4
    assert ingress.parent_span_id == b""
    assert normaliser.parent_span_id == ingress.span_id
    assert alerts.parent_span_id == sink.parent_span_id == normaliser.span_id
    assert "TRACED" not in ingress.name
    assert sink.name == f"process {pipeline.site.name}.readings"
    for span in spans.values():
        assert ingress.start_time_unix_nano <= span.start_time_unix_nano
        assert span.start_time_unix_nano <= span.end_time_unix_nano

    # The expression of docs/monitoring.md, which leads from a row to its trace.
    assert pipeline.site.sql(
        "SELECT '0063756c76657274'"
        " || lpad(to_hex((extract(epoch FROM received_at) * 1e6)::bigint), 16, '0')"
        " FROM culvert.observations WHERE sensor_id = 'TRACED'"
    ) == [(sink.trace_id.hex(),)]


def test_a_flood_of_hostile_messages_adds_no_series_and_few_lines(
    pipeline: Pipeline,
) -> None:
    def series() -> set[str]:
        text = "".join(service.get("/metrics") for service in pipeline.services)
        return set(re.findall(r"^(culvert_.*) \S+$", text, re.MULTILINE))

    def complaints() -> list[dict[str, Any]]:
        return [it for it in logged(pipeline.normaliser) if "mqtt_topic" in it]

    names = [f'hostile{n}"}} 1\\ é{{x="{"y" * (n % 200)}' for n in range(1000)]
    started_at, earlier = time.time(), len(complaints())
    pipeline.site.publish(
        [(f"city/manholes/{it}/{it}/telemetry", b'{"a\n\x1b\xff') for it in names]
        + [(topic_of(it), json.dumps({it: 1})) for it in names[:200]]
    )
    pipeline.site.expect("SELECT count(*) FROM culvert.rejects", (1000,))
    pipeline.site.expect(
        "SELECT count(*) FROM culvert.observations WHERE sensor_id LIKE 'hostile%'",
        (200,),
    )

    assert pipeline.normaliser.metric('culvert_rejects_total{code="malformed"') == 1000
    seconds_begun = int(time.time()) - int(started_at) + 1
    assert 1 <= len(complaints()) - earlier <= seconds_begun
    assert "hostile" in complaints()[-1]["mqtt_topic"]
    assert complaints()[-1]["span"]["service"] == "normaliser"
    for service in pipeline.services:
        lines = logged(service)
        assert all({"timestamp", "level", "message"} <= it.keys() for it in lines)
        assert len(lines) < 50 + seconds_begun

    labels = set(re.findall(r'(\w+)="', "".join(series())))
    assert labels <= {"service", "stage", "topic", "broker", "code", "le"}
    assert not [it for it in series() if "hostile" in it]
    assert 50 < len(series()) < 250


def test_lag_and_latency_rise_while_the_database_is_away(pipeline: Pipeline) -> None:
    sink, topic = pipeline.sink, f"{pipeline.site.name}.readings"
    lag = f'culvert_lag_records{{service="postgis-sink",stage="postgis-sink",topic="{topic}"}}'

    pipeline.database_link.cut()
    try:
        pipeline.site.publish([(topic_of("LATE"), READING)] * 300)
        eventually(lambda: sink.metric(lag) >= 300, "the lag to rise")
        received_by = time.time()
        sink.stop()
        sink.start()
        eventually(lambda: sink.metric(lag) >= 300, "the lag after a restart")
        sink.waits_for("database")
        assert sink.metric("culvert_ready") == 0
        assert sink.get("/healthz") == "ok\n"
        assert sink.metric("culvert_authentication_failures_total") == 0
        waited = time.time() - received_by
    finally:
        pipeline.database_link.mend()

    pipeline.expect_readings("LATE", 300)
    # Ticks keep coming, so it need not be 0.
    eventually(lambda: lag in sink.get("/metrics") and sink.metric(lag) < 10, "no lag")
    assert sink.metric("culvert_latency_seconds_sum") >= waited


def test_last_wills_and_connections_are_counted(pipeline: Pipeline) -> None:
    ingress, normaliser = pipeline.ingress, pipeline.normaliser
    pipeline.site.publish([(topic_of("DYING", "status"), "online")])
    sensor = Client()
    sensor.will_set(topic_of("DYING", "status"), "offline", qos=1)
    sensor.connect("127.0.0.1", pipeline.site.mqtt_port)
    eventually(lambda: sensor.loop(0.1) == 0 and sensor.is_connected())
    sensor.socket().close()
    eventually(lambda: normaliser.metric("culvert_last_wills_total"), "the will")
    assert normaliser.metric("culvert_last_wills_total") == 1

    connected = 'culvert_mqtt_connected{broker="mqtt"'
    assert ingress.metric(connected) == 1
    assert ingress.metric("culvert_mqtt_connections_total") == 1
    pipeline.broker_link.cut()
    try:
        eventually(lambda: ingress.metric(connected) == 0, "the gauge to fall")
    finally:
        pipeline.broker_link.mend()
    eventually(lambda: ingress.metric(connected) == 1, "the gauge to rise")
    assert ingress.metric("culvert_mqtt_connections_total") == 2
    assert ingress.metric("culvert_mqtt_sessions_lost_total") == 0


def test_a_refused_login_is_counted(site: Site) -> None:
    port = free_port()
    site.serve("mosquitto", port, "allow_anonymous false")
    ingress = site.start("mqtt-ingress", MQTT__URL=f"mqtt://127.0.0.1:{port}")
    eventually(lambda: ingress.metric("culvert_authentication_failures_total"))
    assert ingress.metric("culvert_mqtt_connections_total") == 0
    assert 'culvert_mqtt_connected{broker="mqtt",service="mqtt-ingress"} 0' in (
        ingress.get("/metrics")
    )


def test_a_trace_receiver_that_is_away_is_logged(site: Site) -> None:
    site.settings["OTEL_BSP_SCHEDULE_DELAY"] = "100"
    nobody = f"http://127.0.0.1:{free_port()}"
    ingress = site.run("mqtt-ingress", TRACES__URL=nobody, TRACES__SAMPLE="1")
    site.publish([(topic_of("TRACED"), READING)])
    complaint = re.compile(r"(WARN|ERROR).*(?i:export|trace)")
    eventually(lambda: complaint.search(ingress.log.read_text()), "a complaint")
    assert ingress.metric("culvert_records_written_total") >= 1


@pytest.mark.parametrize(
    ("toml", "words"),
    [("", "nobody to tell"), ("[kafka]\nbrokerz = 1", "brokerz"), ("[", "toml:1")],
)
def test_a_fatal_error_is_json_too(site: Site, toml: str, words: str) -> None:
    site.configure(toml)
    settings = {"LOG__FORMAT": "json", "HTTP__LISTEN": "127.0.0.1:0"}
    done = site.culvert("run", "notifier", check=False, **settings)
    lines = [json.loads(line) for line in done.stderr.splitlines()]
    assert done.returncode == 1
    assert lines[-1]["level"] == "ERROR"
    assert words in lines[-1]["message"]
