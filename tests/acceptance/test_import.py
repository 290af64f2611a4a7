"""`culvert import`, and ingress alone in the bridge's place."""

import json
import os
import subprocess
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from ..offsets import end_offsets
from .site import Site, eventually

Json = dict[str, Any]


def values(topic: str, count: int) -> list[bytes | None]:
    """All that a topic holds, once that is at least `count` records."""
    brokers = os.environ["STACK_KAFKA_BROKERS"]
    settings = {
        "bootstrap.servers": brokers,
        "group.id": topic,
        "fetch.wait.max.ms": 20,
    }
    with closing(Consumer(settings | {"enable.auto.commit": False})) as consumer:

        def size() -> int:
            return sum(it.offset for it in end_offsets(consumer, topic))

        eventually(lambda: size() >= count, f"{count} records in {topic}")
        ends = end_offsets(consumer, topic)
        starts = [TopicPartition(topic, it.partition, OFFSET_BEGINNING) for it in ends]
        consumer.assign(starts)
        total = sum(it.offset for it in ends)
        return [it.value() for it in consumer.consume(total, 120)]


@pytest.fixture(scope="module")
def site() -> Iterator[Site]:
    with ExitStack() as cleanup:
        site = Site(cleanup)
        del site.settings["CULVERT_KAFKA__BROKERS"]
        del site.settings["CULVERT_DATABASE__URL"]
        yield site


def mapping(topic: str, *filters: str) -> Json:
    return {"name": "covers", "kafkaTopic": topic, "mqttTopics": filters}


def entry(*mappings: Json, name: str = "city", **connection: object) -> Json:
    brokers = [os.environ["STACK_KAFKA_BROKERS"]]
    required = {"brokers": brokers, "clientId": "bridge", "queueSize": 100}
    return {
        "name": name,
        "connection": required | connection,
        "topicMappings": mappings or [mapping("covers", "city/#")],
    }


def run_import(
    site: Site, entries: list[Json], *options: str
) -> subprocess.CompletedProcess[str]:
    (site.directory / "kafka-bridge.json").write_text(json.dumps(entries, indent=2))
    return site.culvert("import", "kafka-bridge.json", *options, check=False)


def imported(site: Site, entries: list[Json], *options: str) -> str:
    """The settings, which the site then has, and which are valid."""
    done = run_import(site, entries, *options)
    assert done.returncode == 0, done.stderr
    site.configure(done.stdout)
    site.culvert("check", "--offline")
    return done.stdout


def test_every_key_is_honoured_or_explained(site: Site) -> None:
    password = 'quote" back\\slash\nline é'
    bridge = entry(
        mapping("covers", "city/+/cover", "town/#") | {"colour": "red"},
        brokers=["127.0.0.1:1", "127.0.0.1:2"],
        ssl={"caFile": "ca.pem", "certFile": "my.crt", "keyFile": "my.key"},
        sasl={"mechanism": "scram-sha-256", "username": "007", "password": password},
        allowAutoTopicCreation=False,
        retryPublishMinDelay=250,
        retryPublishMaxDelay=None,
    )
    text = imported(site, [bridge])
    assert tomllib.loads(text) == {
        "mqtt": {"client_id": "culvert-bridge-city"},
        "kafka": {
            "brokers": "127.0.0.1:1,127.0.0.1:2",
            "tls": True,
            "ca_file": "ca.pem",
            "cert_file": "my.crt",
            "key_file": "my.key",
            "sasl_mechanism": "scram-sha-256",
            "username": "007",
            "password": password,
            "properties": {"client.id": "bridge"},
        },
        "routes": [
            {"name": "1 covers", "filter": "city/+/cover", "kafka_topics": ["covers"]},
            {"name": "2 covers", "filter": "town/#", "kafka_topics": ["covers"]},
        ],
    }
    retries = ["retryPublishMinDelay", "retryPublishMaxDelay"]
    for key in ["queueSize", "allowAutoTopicCreation", *retries, "colour"]:
        assert f"# {key}: " in text


@pytest.mark.parametrize(
    ("ssl", "is_tls"),
    [(True, True), (False, False), (None, False), ({"caFile": None}, True)],
)
def test_each_form_of_ssl(site: Site, ssl: object, is_tls: bool) -> None:
    sasl = {"mechanism": "plain", "username": "bridge", "password": "secret"}
    kafka = tomllib.loads(imported(site, [entry(ssl=ssl, sasl=sasl)]))["kafka"]
    assert kafka["tls"] is is_tls


def test_two_clusters_are_imported_one_at_a_time(site: Site) -> None:
    entries = [entry(), entry(name="cloud", brokers=["127.0.0.1:1"])]
    assert "--connection" in run_import(site, entries).stderr
    config = tomllib.loads(imported(site, entries, "--connection", "cloud"))
    assert config["kafka"]["brokers"] == "127.0.0.1:1"
    assert config["mqtt"]["client_id"] == "culvert-bridge-cloud"


@pytest.mark.parametrize(
    ("bridge", "why"),
    [
        (entry(brokers=[]), "brokers is empty"),
        (entry(ssl="yes"), "connection.ssl"),
        (entry(mapping("covers")), "no topic mapping"),
        (entry(mapping("covers", "city/#/cover")), "covers"),
        (entry(mapping("covers", "city/{id}")), "braces"),
        (entry(mapping("two words", "city/#")), "two words"),
        (entry(sasl={"username": "bridge", "password": "hush"}), "mechanism"),
        (
            entry(sasl={"mechanism": "aws", "username": "a", "password": "hush"}),
            "PLAIN",
        ),
        (entry(sasl="bridge:hush"), "line"),
    ],
)
def test_what_cannot_work_is_refused(site: Site, bridge: Json, why: str) -> None:
    done = run_import(site, [bridge])
    assert (done.returncode, done.stdout) == (1, "")
    assert why in done.stderr and "hush" not in done.stderr


def test_ingress_alone_forwards_the_same_bytes(site: Site) -> None:
    everything, covers, north = (
        f"{site.name}-{it}" for it in ["all", "covers", "north"]
    )
    first = entry(
        mapping(everything, "city/#", "city/north/+"),
        mapping(covers, "city/+/cover", "+/north/cover"),
    )
    second = entry(mapping(north, "+/north/#"), mapping(covers, "city/south/cover"))
    imported(site, [first, second | {"name": "second"}])
    ingress = site.run("mqtt-ingress")

    binary, spaced, latin = bytes(range(256)), b'{ "a" : 1.0 }\r\n', b"caf\xe9"
    site.publish(
        [
            ("town/south/cover", b"unmapped"),
            ("city/south/cover", spaced),
            ("town/north/cover", latin),
            ("city", b""),
            ("city/north/cover", binary),
        ]
    )
    for topic, expected in [
        (everything, [spaced, b"", binary]),
        (covers, [spaced, latin, binary]),
        (north, [latin, binary]),
    ]:
        assert Counter(values(topic, len(expected))) == Counter(expected)
    ingress.stop()
    assert values(f"{site.name}.raw", 0) == []
