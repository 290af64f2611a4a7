"""A table's changes out to a real subscriber; see docs/tables.md."""

import json
import math
import signal
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from typing import Any

import pytest

from ..drill.process import free_port, listening
from ..drill.proxy import Proxy
from ..drill.subscriber import Subscriber
from .site import Site, eventually

SCHEMA = """
CREATE DOMAIN percent AS integer;
CREATE TABLE pumps (id int PRIMARY KEY, name text);
CREATE TABLE typed (big bigint, exact numeric, odd float8, flag bool, doc jsonb,
    at timestamptz, list int[], nothing text, fill percent);
CREATE TABLE commands (district text, asset_id text, action text, argument jsonb);
CREATE TABLE states (id text PRIMARY KEY, level int, manual text);
ALTER TABLE states ALTER manual SET STORAGE EXTERNAL;
CREATE TABLE keyless (id int, twice int GENERATED ALWAYS AS (2 * id) STORED);
CREATE TABLE parted (id int) PARTITION BY RANGE (id);
CREATE TABLE part PARTITION OF parted DEFAULT;
ALTER TABLE parted REPLICA IDENTITY FULL;
CREATE TABLE mother (id int PRIMARY KEY);
CREATE TABLE child () INHERITS (mother);
CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY);
CREATE TABLE remade (id int PRIMARY KEY);
"""
INSERTS = 'operations = ["insert"]'
COMMAND = "city/manholes/{district}/{asset_id}/command"
COMMAND_PAYLOAD = """
payload = { do = "{action}", with = "{argument}", note = "to {asset_id}!", v = 1 }"""
PUMPS = "CREATE TABLE pumps (id int PRIMARY KEY, name text)"


def section(table: str, topic: str, *more: str) -> str:
    lines = [f"[outbound.{table}]", f'table = "{table}"', f'topic = "{topic}"', *more]
    return "\n".join([*lines, ""])


class Listener(Subscriber):
    def __init__(self, site: Site, topics: str) -> None:
        super().__init__(site.directory, site.mqtt_port, topics)
        site.cleanup.callback(self.close)

    def wait(self, count: int) -> list[tuple[str, str]]:
        eventually(lambda: len(self.heard()) >= count, f"{count} messages")
        return self.heard()

    def changes(self, count: int) -> list[Any]:
        return [json.loads(payload) for _, payload in self.wait(count)]


def drop_slots(site: Site) -> None:
    mine = "FROM pg_replication_slots WHERE database = current_database()"
    site.expect(f"SELECT pg_drop_replication_slot(slot_name) {mine}")


def open_site(cleanup: ExitStack, *mosquitto: str) -> Site:
    site = Site(cleanup, *mosquitto)
    cleanup.callback(drop_slots, site)
    return site


@pytest.fixture
def cleanup() -> Iterator[ExitStack]:
    with ExitStack() as cleanup:
        yield cleanup


@pytest.fixture(scope="module")
def city() -> Iterator[Site]:
    sections = [
        section("pumps", "pumps/{id}/{$op}"),
        section("typed", "typed", INSERTS, 'payload = "{$row}"'),
        section("commands", COMMAND, INSERTS, COMMAND_PAYLOAD),
        section(
            "states",
            "states/{id}",
            'operations = ["insert", "update"]\nretain = true',
            'payload = "{level} mm in {$table}, {manual}"',
        ),
        section("remade", "remade"),
    ]
    with ExitStack() as cleanup:
        site = open_site(cleanup, "max_packet_size 100000", "message_size_limit 50000")
        site.sql(SCHEMA)
        site.configure("".join(sections))
        site.run("outbound")
        yield site


def slot_has_passed(site: Site, lsn: str) -> bool:
    sql = """SELECT confirmed_flush_lsn >= %s::pg_lsn FROM pg_replication_slots
             WHERE database = current_database()"""
    return site.sql(sql, lsn) == [(True,)]


def test_committed_changes_are_published_in_order(city: Site) -> None:
    subscriber = Listener(city, "pumps/#")
    city.sql("BEGIN; INSERT INTO pumps VALUES (9, 'never'); ROLLBACK")
    city.sql("INSERT INTO pumps VALUES (1, 'Weir'); UPDATE pumps SET name = NULL")
    city.sql("DELETE FROM pumps")
    changes = subscriber.changes(3)
    ids = [it.pop("id") for it in changes]
    assert ids == sorted(set(ids))
    table = {"schema": "public", "table": "pumps"}
    assert changes == [
        table | {"op": "insert", "columns": {"id": 1, "name": "Weir"}},
        table | {"op": "update", "columns": {"id": 1, "name": None}},
        table | {"op": "delete", "columns": {"id": 1}},
    ]
    topics = [topic for topic, _ in subscriber.heard()]
    assert topics == ["pumps/1/insert", "pumps/1/update", "pumps/1/delete"]


def test_values_keep_their_types_and_digits(city: Site) -> None:
    subscriber = Listener(city, "typed")
    city.sql("""INSERT INTO typed VALUES (9007199254740993, 0.100000000000000000001, 'NaN',
                true, '{"a":[1]}', '2025-02-01 00:00:00.5+01', '{1,2}', NULL, 55)""")
    [(_, payload)] = subscriber.wait(1)
    assert payload == (
        '{"big":9007199254740993,"exact":0.100000000000000000001,"odd":"NaN",'
        '"flag":true,"doc":{"a": [1]},"at":"2025-01-31T23:00:00.5Z","list":"{1,2}",'
        '"nothing":null,"fill":55}'
    )


def test_a_value_stays_within_its_level_and_its_string(city: Site) -> None:
    levels = {
        "MH-0001": "MH-0001",
        "a/b": "a%2Fb",
        "+": "%2B",
        "#": "%23",
        "$SYS": "%24SYS",
        "%2F": "%252F",
        "\n\x7f\uffff": "%0A%7F%EF%BF%BF",
        '","do":"open': '","do":"open',
        "Å {action}\\": "Å {action}\\",
    }
    subscriber = Listener(city, "city/manholes/+/+/command")
    insert = """INSERT INTO commands VALUES ('north', %s, %s, '{"s":60}')"""
    too_large = [("a", "x" * 60_000), ("a", "x" * 100_000), ("x" * 70_000, "x")]
    for unfit in [(None, "x"), ("", "x"), *too_large]:
        city.sql(insert, *unfit)
    for text in levels:
        city.sql(insert, text, text)
    assert subscriber.changes(len(levels)) == [
        {"do": it, "with": {"s": 60}, "note": f"to {it}!", "v": 1} for it in levels
    ]
    assert [topic for topic, _ in subscriber.heard()] == [
        f"city/manholes/north/{it}/command" for it in levels.values()
    ]
    city.expect(
        "SELECT code FROM culvert.rejects WHERE route LIKE '%commands' ORDER BY code",
        *[("incomplete",)] * 2,
        *[("over_limit",)] * 3,
    )


def test_text_is_retained_and_a_value_that_the_log_lacks_is_a_reject(
    city: Site,
) -> None:
    subscriber = Listener(city, "states/+")
    city.sql("""INSERT INTO states VALUES ('a', 1, repeat('x', 9000));
                UPDATE states SET level = 2;
                ALTER TABLE states REPLICA IDENTITY FULL; UPDATE states SET level = 3;
                DELETE FROM states; INSERT INTO states VALUES ('a', 4, NULL)""")
    manuals = {1: "x" * 9000, 3: "x" * 9000, 4: ""}
    expected = [("states/a", f"{n} mm in states, {it}") for n, it in manuals.items()]
    assert subscriber.wait(3) == expected
    assert Listener(city, "states/a").wait(1)[0] == expected[-1]
    reasons = "SELECT left(reason, 22) FROM culvert.rejects WHERE route LIKE '%states'"
    city.expect(reasons, ("the log lacks `manual`",))


def test_a_table_that_is_made_again_is_published_again(city: Site) -> None:
    subscriber = Listener(city, "remade")
    city.sql("DROP TABLE remade; CREATE TABLE public.remade (id int PRIMARY KEY)")
    published = "SELECT count(*) FROM pg_publication_tables WHERE tablename = 'remade'"
    city.expect(published, (1,))
    city.sql("INSERT INTO remade VALUES (1)")
    assert subscriber.changes(1)[0]["columns"] == {"id": 1}


OTHER_LOGIN = 'broker = "out"\n[brokers.out]\nurl = "tcp://out:secret@127.0.0.1:PORT"'
TABLE_BACK_IN = (
    '[tables.back]\nfilter = "p/{id}"\ntable = "pumps"\ncolumns.id = "{id}"\n'
)


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        (section("pumps", "city/manholes/a/{id}/telemetry"), "it would loop"),
        (section("pumps", "city/manholes/a/b/{$op}"), "it would loop"),
        (section("pumps", "p/{id}") + TABLE_BACK_IN, 'loop: route "tables.back"'),
        (section("pumps", "city/manholes/a/b/status", OTHER_LOGIN), "it would loop"),
        (section("pumps", "p/+"), "but no +, # or $share"),
        (section("pumps", "p", "operations = []"), "it publishes no operation"),
        (section("nowhere", "p"), "table nowhere: it does not exist"),
        (section("pumps", "p/{nam}"), 'no column "nam"; it has id, name'),
        (section("pumps", "p/{name}"), "a delete would not say what column name"),
        (section("pumps", "p", "payload = '{\"a\": {id}}'"), "quote each placeholder"),
        (section("keyless", "p/{twice}", INSERTS), "column twice is generated"),
        (section("parted", "p"), "REPLICA IDENTITY FULL"),
        (section("mother", "p"), "other tables inherit from it"),
        (section("unlogged", "p"), "or unlogged"),
    ],
    ids=lambda it: "" if "\n" in it else it,
)
def test_check_refuses_a_section_that_cannot_work(
    city: Site, toml: str, words: str
) -> None:
    file = city.directory / "unfit.toml"
    file.write_text(toml.replace("PORT", str(city.mqtt_port)))
    done = city.culvert("check", check=False, CONFIG=str(file))
    assert done.returncode != 0 and words in done.stdout + done.stderr


def test_nothing_is_created_that_could_harm_the_database(site: Site) -> None:
    port = free_port()
    site.serve("postgres", port, "-c", "wal_level=logical")
    site.database_url = f"postgresql://culvert@127.0.0.1:{port}/postgres"
    site.expect("SELECT 1", (1,))
    site.sql("CREATE TABLE keyless (id int); INSERT INTO keyless VALUES (1)")
    site.configure(section("keyless", "keyless", 'payload = "{$op} {id} {$time}"'))
    subscriber = Listener(site, "keyless")
    outbound = site.start("outbound", DATABASE__URL=site.database_url)
    created = "SELECT 1 FROM pg_replication_slots UNION SELECT 1 FROM pg_publication"

    outbound.waits_for("it has no primary key")
    assert site.sql("UPDATE keyless SET id = 2 RETURNING id") == [(2,)]
    site.sql("ALTER TABLE keyless REPLICA IDENTITY FULL")
    outbound.waits_for("set max_slot_wal_keep_size")
    assert site.sql(created) == []

    site.sql("ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'")
    site.sql("SELECT pg_reload_conf()")
    outbound.ready()
    [(began,)] = site.sql("DELETE FROM keyless RETURNING now()")
    operation, key, time = subscriber.wait(1)[0][1].split()
    assert (operation, key) == ("delete", "2") and datetime.fromisoformat(time) >= began

    outbound.stop()
    for _ in range(3):
        site.sql("INSERT INTO keyless VALUES (3); SELECT pg_switch_wal(); CHECKPOINT")
    outbound.start()
    outbound.waits_for("changes were lost")


def test_the_slot_waits_for_the_brokers_acknowledgement(cleanup: ExitStack) -> None:
    site = open_site(cleanup)
    site.sql(PUMPS)
    site.configure(section("pumps", "pumps/{id}"))
    outbound = site.run("outbound")
    site.mosquitto.crash()
    site.sql("INSERT INTO pumps VALUES (1)")
    [(lsn,)] = site.sql("SELECT pg_current_wal_lsn()::text")
    outbound.waits_for(f"127.0.0.1:{site.mqtt_port}")
    site.sql("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 500000))")
    eventually(lambda: outbound.metric("culvert_slot_lag_bytes") > 500_000, "the lag")
    assert not slot_has_passed(site, lsn)

    outbound.crash()
    acl = site.directory / "acl"
    acl.write_text("topic read pumps/#\n")
    broker = site.serve("mosquitto", site.mqtt_port, f"acl_file {acl}")
    subscriber = Listener(site, "pumps/#")
    outbound.start()
    outbound.waits_for("NotAuthorized")
    assert not slot_has_passed(site, lsn) and subscriber.heard() == []

    acl.write_text("topic readwrite pumps/#\n")
    broker.send(signal.SIGHUP)
    eventually(lambda: slot_has_passed(site, lsn), "the slot to advance")
    assert [it["columns"]["id"] for it in subscriber.changes(1)] == [1]


def test_a_large_transaction_outlasts_a_kill_and_a_broker_restart(
    cleanup: ExitStack,
) -> None:
    rows = 100_000
    site = open_site(cleanup, "persistence true")
    site.sql(f"{PUMPS}; INSERT INTO pumps SELECT generate_series(1, {rows})")
    site.configure(section("pumps", "pumps/{id}", 'payload = "{$id}"'))
    subscriber, link = Listener(site, "pumps/#"), Proxy(site.mqtt_port)
    link.allow(1_000_000)
    outbound = site.run("outbound", MQTT__URL=f"mqtt://127.0.0.1:{link.port}")
    changed = site.sql("UPDATE pumps SET name = 'x' RETURNING 'pumps/' || id")
    [(lsn,)] = site.sql("SELECT pg_current_wal_lsn()::text")

    # Each life of the link carries only part of the transaction, so both faults land within it.
    eventually(link.is_spent, "the first part")
    outbound.crash()
    assert not slot_has_passed(site, lsn)
    link.allow(2_000_000)
    outbound.start()
    eventually(link.is_spent, "the second part")
    site.mosquitto.terminate()
    site.mosquitto.await_exit()
    assert not slot_has_passed(site, lsn)
    site.mosquitto.start()
    site.mosquitto.await_ready(partial(listening, site.mqtt_port))
    link.allow(math.inf)

    eventually(lambda: slot_has_passed(site, lsn), "the slot to advance")
    site.publish([("pumps/end", "")])
    eventually(lambda: subscriber.heard()[-1][0] == "pumps/end", "the last message")
    newest, kept = "", []
    for topic, change in subscriber.heard():
        if change > newest:
            newest = change
            kept.append((topic,))
    assert kept == changed and len(kept) == rows


def test_a_process_that_has_lost_the_slot_publishes_no_more(cleanup: ExitStack) -> None:
    site = open_site(cleanup)
    site.sql(PUMPS)
    site.configure(section("pumps", "pumps/{id}"))
    subscriber, link = Listener(site, "pumps/#"), Proxy(site.mqtt_port)
    link.allow(100_000)
    old = site.run("outbound", MQTT__URL=f"mqtt://127.0.0.1:{link.port}")
    site.sql("INSERT INTO pumps SELECT generate_series(1, 10000)")
    eventually(link.is_spent, "part of the round")
    old.send(signal.SIGSTOP)
    site.sql(
        """SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
           WHERE datname = current_database() AND application_name = 'culvert'"""
    )

    site.run("outbound")
    site.sql("INSERT INTO pumps VALUES (0)")
    eventually(lambda: subscriber.heard()[-1][0] == "pumps/0", "the newest change")
    link.allow(math.inf)
    old.send(signal.SIGCONT)
    old.waits_for("another process is reading it")
    site.publish([("pumps/end", "")])
    eventually(lambda: subscriber.heard()[-1][0] == "pumps/end", "the last message")
    assert subscriber.heard()[-2][0] == "pumps/0"
