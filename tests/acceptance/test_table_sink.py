"""Messages into the user's own tables; see docs/tables.md."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from random import Random
from uuid import uuid4

import psycopg
import pytest
from confluent_kafka import Consumer, TopicPartition
from paho.mqtt import publish

from .site import Site, eventually

# A column's type, the JSON sent, and the text that the column should then hold.
TYPES = [
    ("bigint", "9007199254740993", "9007199254740993"),
    ("numeric", "123456789012345678901.000000001", "123456789012345678901.000000001"),
    ("integer", "21.0", "21"),
    ("integer", "1e3", "1000"),
    ("smallint", '"-7"', "-7"),
    ("float8", "1.5e-7", "1.5e-07"),
    ("boolean", "1", "true"),
    ("text", "0.10", "0.10"),
    ("text", '{"a": 1}', '{"a": 1}'),
    ("text", '"\\u00c5 \\ud83d\\udca7"', "Å 💧"),
    ("text", "null", None),
    ("integer[]", "[[1,2],[3,null]]", "{{1,2},{3,NULL}}"),
    ("text[]", '["a,b","}"]', '{"a,b","}"}'),
    ("timestamptz", "1738364400", "2025-01-31 23:00:00+00"),
    ("timestamptz", "1738364400123", "2025-01-31 23:00:00.123+00"),
    ("timestamptz", '"2025-02-01T00:00:00+01:00"', "2025-01-31 23:00:00+00"),
    ("timestamptz", '"01.02.2025 08:15"', "2025-02-01 08:15:00+00"),
    ("date", '"2025-01-31"', "2025-01-31"),
    ("interval", '"PT90S"', "00:01:30"),
    ("bytea", '"\\\\x00ff"', "\\x00ff"),
    ("jsonb", '{"n":9007199254740993}', '{"n": 9007199254740993}'),
    ("mood", '"dry"', "dry"),
    ("percent", "55.0", "55"),
    ("fill", "56.0", "56"),
    (
        "geometry(Point, 4326)",
        '{"type":"Point","coordinates":[0,0]}',
        "0101000020E6100000" + "0" * 32,
    ),
]

SCHEMA = f"""
CREATE EXTENSION postgis;
CREATE TYPE mood AS ENUM ('dry', 'wet');
CREATE DOMAIN percent AS integer CHECK (VALUE BETWEEN 0 AND 100);
CREATE DOMAIN fill AS percent;
CREATE DOMAIN utm AS geometry(Point, 25832);
CREATE TABLE marks (mark text);
CREATE TABLE typed ({", ".join(f"c{n} {it[0]}" for n, it in enumerate(TYPES))});
CREATE TABLE parts (site text, deep int, item int, dotted int, absent int DEFAULT 7,
    topic text, received timestamptz, whole jsonb);
CREATE TABLE bodies (kind text, body text, bytes bytea);
CREATE TABLE pumps (id text PRIMARY KEY, a int, b int, c int DEFAULT -1);
CREATE TABLE named (id text PRIMARY KEY, name text NOT NULL, level int);
CREATE TABLE seats (id text PRIMARY KEY, seat int UNIQUE, note text);
CREATE TABLE firsts (id int PRIMARY KEY, n int);
CREATE TABLE places (id text, utm geometry(Point, 25832), globe geography, own utm);
CREATE TABLE picky (n int, small int CHECK (small < 10), short varchar(3), mood mood,
    day timestamptz, shape geometry, search tsquery, doc jsonb);
CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN IF NEW.small = 7 THEN RAISE 'not seven'; END IF; RETURN NEW; END $$;
CREATE TRIGGER veto BEFORE INSERT ON picky FOR EACH ROW EXECUTE FUNCTION veto();
CREATE TABLE parents (id int PRIMARY KEY);
CREATE TABLE children (id int PRIMARY KEY, parent int REFERENCES parents);
CREATE SCHEMA "Odd; one";
CREATE TABLE "Odd; one"."it's ""x"" --" ("select" text, "a""); --" text, "Größe" text);
CREATE TABLE areas (id int, shape geometry(Polygon), many geometry(GeometryCollection));
"""


def section(name: str, table: str, columns: dict[str, str], more: str = "") -> str:
    """It takes the topics NAME/ID."""
    pairs = ", ".join(f"{json.dumps(k)} = '{v}'" for k, v in columns.items())
    return f"""[tables.{name}]\nfilter = "{name}/{{id}}"\ntable = {json.dumps(table)}
               columns = {{ {pairs} }}\n{more}\n"""


def fields(*names: str) -> dict[str, str]:
    return {name: f"$.{name}" for name in names}


ID = {"id": "{id}"}
UPSERT, DELETE = (f'operation = "{it}"\nkey = ["id"]' for it in ("upsert", "delete"))
POINT = 'geometry = {{ column = "{}", x = "$.x", y = "$.y"{} }}'
PARTS = {
    "site": "{id}",
    "deep": "$.a.b",
    "item": "$.list[1]",
    "dotted": "$.x.y",
    "absent": "$.absent",
    "topic": "$topic",
    "received": "$received_at",
    "whole": "$payload",
}
ODD = {"select": "{id}", 'a"); --': "$.v", "Größe": "$topic"}
PICKY = {"n": "{id}"} | fields(
    "small", "short", "mood", "day", "shape", "search", "doc"
)
SECTIONS = [
    section("mark", "marks", {"mark": "{id}"}),
    section("typed", "typed", fields(*(f"c{n}" for n in range(len(TYPES))))),
    section("parts", "parts", PARTS),
    section("text", "bodies", {"kind": "{id}", "body": "$payload"}),
    section("bytes", "bodies", {"kind": "{id}", "bytes": "$payload"}),
    section("set", "pumps", ID | fields("a", "b", "c"), UPSERT),
    section("add", "pumps", ID | fields("a", "b", "c"), 'key = ["id"]'),
    section("drop", "pumps", ID, DELETE),
    section("named", "named", ID | fields("name", "level"), UPSERT),
    section("seat", "seats", ID | fields("seat", "note"), UPSERT),
    section("first", "firsts", fields("id", "n"), 'key = ["id"]'),
    section("utm", "places", ID, POINT.format("utm", "")),
    section("own", "places", ID, POINT.format("own", "")),
    section("globe", "places", ID, POINT.format("globe", ', crs = "EPSG:25832"')),
    section("picky", "picky", PICKY),
    section("parent", "parents", ID),
    section("unparent", "parents", ID, DELETE),
    section("child", "children", ID | fields("parent")),
    section("unchild", "children", ID, DELETE),
    section("odd", '"Odd; one"."it\'s ""x"" --"', ODD),
]


def retain(site: Site, topic: str) -> None:
    publish.single(topic, "x", 1, True, "127.0.0.1", site.mqtt_port)


@pytest.fixture(scope="module")
def city() -> Iterator[Site]:
    with ExitStack() as cleanup:
        site = Site(cleanup)
        site.sql(SCHEMA)
        site.configure("".join(SECTIONS))
        retain(site, "mark/retained-before")
        site.run("mqtt-ingress table-sink")
        yield site


def write(site: Site, *messages: tuple[str, str | bytes]) -> dict[str, str]:
    """Returns, once all are dealt with, the code and reason of each rejected topic."""
    [(since,)], mark = site.sql("SELECT now()"), uuid4().hex
    site.publish([*messages, (f"mark/{mark}", "")])
    site.expect(f"SELECT count(*) FROM marks WHERE mark = '{mark}'", (1,))
    rejects = "SELECT mqtt_topic, code || ': ' || reason FROM culvert.rejects"
    return dict(site.sql(f"{rejects} WHERE received_at >= %s", since))


def test_values_reach_their_types_exactly(city: Site) -> None:
    sent = [(f"typed/{n}", f'{{"c{n}":{it[1]}}}') for n, it in enumerate(TYPES)]
    assert write(city, *sent) == {}
    held = ", ".join(f"max(c{n}::text)" for n in range(len(TYPES)))
    assert city.sql(f"SELECT {held} FROM typed") == [tuple(it[2] for it in TYPES)]


def test_columns_come_from_any_part_of_a_message(city: Site) -> None:
    payload = {"A": {"b": 1}, "list": [0, 2], "x.y": 3}
    [(before,)] = city.sql("SELECT now()")
    refused = write(
        city,
        ("parts/north", json.dumps(payload)),
        ("parts/other", '{"other":1}'),
        ("parts/broken", '{"a":'),
        ("text/good", "21,5 °C"),
        ("text/bad", b"\xff"),
        ("bytes/any", b"\x00\xff"),
    )
    [(*row, received, whole)] = city.sql("SELECT * FROM parts")
    assert (row, whole) == (["north", 1, 2, 3, 7, "parts/north"], payload)
    assert received >= before
    bodies = [("any", None, b"\x00\xff"), ("good", "21,5 °C", None)]
    assert city.sql("SELECT * FROM bodies ORDER BY 1") == bodies
    assert {topic: why.split(":")[0] for topic, why in refused.items()} == {
        "parts/other": "incomplete",
        "parts/broken": "malformed",
        "text/bad": "malformed",
    }


def test_a_partial_upsert_leaves_the_other_columns(city: Site) -> None:
    refused = write(
        city,
        ("named/a", '{"name":"Weir","level":1}'),
        ("named/a", '{"level":2}'),
        ("named/b", '{"name":"Sump","level":3}'),
        ("named/b", '{"level":null}'),
        ("named/new", '{"level":4}'),
    )
    rows = [("a", "Weir", 2), ("b", "Sump", None)]
    assert city.sql("SELECT * FROM named ORDER BY 1") == rows
    assert list(refused) == ["named/new"] and "not-null" in refused["named/new"]


def test_an_insert_with_a_key_keeps_the_first_row(city: Site) -> None:
    sent = ['{"id":1,"n":1}', '{"id":"01","n":2}', '{"n":3}']
    refused = write(city, *((f"first/{n}", it) for n, it in enumerate(sent)))
    assert city.sql("SELECT * FROM firsts") == [(1, 1)]
    assert refused == {"first/2": "incomplete: there is no value for the key `id`"}
    for key in (2, 3, 4):
        sent = [json.dumps({"id": it, "n": key}) for it in (key, key - key % 2)]
        assert write(city, *(("first/again", it) for it in sent)) == {}
    assert city.sql("SELECT * FROM firsts ORDER BY 1") == [(n, n) for n in range(1, 5)]


def test_a_random_mix_ends_as_one_message_at_a_time_would(city: Site) -> None:
    random, sent = Random(1), []
    model: dict[str, dict[str, int | None]] = {}
    for n in range(3000):
        key = f"p{random.randrange(300)}"
        [operation] = random.choices(["set", "add", "drop"], [6, 2, 1])
        names = random.sample("abc", random.randint(1, 3))
        values = {it: None if random.random() < 0.1 else n for it in names}
        sent.append((f"{operation}/{key}", json.dumps(values)))
        if operation == "drop":
            model.pop(key, None)
        elif operation == "set" or key not in model:
            model[key] = model.get(key, {"a": None, "b": None, "c": -1}) | values
    assert write(city, *sent) == {}
    assert dict(city.sql("SELECT id, to_jsonb(p) - 'id' FROM pumps p")) == model


def test_rows_that_depend_on_each_other_keep_their_order(city: Site) -> None:
    sent = []
    for n in range(1, 50):
        sent += [(f"parent/{n}", ""), (f"child/{n}", f'{{"parent":{n}}}')]
        sent += [(f"unchild/{n - 1}", ""), (f"unparent/{n - 1}", "")]
        # The seat is free only once its last holder has left it.
        sent += [(f"seat/{n}", '{"seat":1}'), (f"seat/{n}", '{"seat":null,"note":""}')]
        sent += [(f"seat/{n}-late", '{"seat":1,"note":""}')]
        sent += [(f"seat/{n}-late", '{"seat":null}')]
    assert write(city, *sent) == {}
    assert city.sql("SELECT * FROM parents, children") == [(49, 49, 49)]


def test_a_position_is_projected_to_its_column(city: Site) -> None:
    degrees = '{"x":9.99,"y":"53.55"}'
    refused = write(
        city,
        ("utm/a", degrees),
        ("own/b", degrees),
        ("globe/c", '{"x":565587.5,"y":5933917.5}'),
        ("utm/half", '{"x":9.99}'),
        ("utm/off", '{"x":9.99,"y":91}'),
        ("utm/nan", '{"x":"NaN","y":1}'),
    )
    assert sorted(refused) == ["utm/half", "utm/nan", "utm/off"], refused
    assert city.sql("""
        SELECT id, coalesce(
            ST_Distance(coalesce(utm, own), ST_Transform(ST_Point(9.99, 53.55, 4326), 25832)),
            ST_Distance(globe, ST_Transform(ST_Point(565587.5, 5933917.5, 25832), 4326))
        ) < 0.01 FROM places ORDER BY 1""") == [("a", True), ("b", True), ("c", True)]


def test_names_and_values_stay_text(city: Site) -> None:
    texts = ["'); DROP TABLE marks; --", '","c0":"x', "\\", "$1 {a} %s", " null "]
    assert write(city, *((f"odd/{it}", json.dumps({"v": it})) for it in texts)) == {}
    rows = city.sql('SELECT * FROM "Odd; one"."it\'s ""x"" --"')
    assert rows == [(it, it, f"odd/{it}") for it in texts]


def test_a_retained_message_is_written_but_not_its_replay(city: Site) -> None:
    retain(city, "mark/retained-now")
    write(city)
    marks = city.sql("SELECT mark FROM marks WHERE mark LIKE 'retained%'")
    assert marks == [("retained-now",)]


@pytest.mark.parametrize(
    ("toml", "words"),
    [
        (section("t", "nowhere", ID), "table nowhere: it does not exist"),
        (section("t", "pumps", ID | fields("d")), 'no column "d"; it has id, a, b, c'),
        (section("t", "pumps", ID | {"a": "$topic"}), "cannot hold a topic"),
        (section("t", "pumps", ID | {"a": "$received_at"}), "cannot hold a time"),
        (section("t", "pumps", ID, POINT.format("a", "")), "takes no point"),
        (section("t", "areas", ID, POINT.format("shape", "")), "takes no point"),
        (section("t", "areas", ID, POINT.format("many", "")), "takes no point"),
        (section("t", "places", ID, UPSERT), "no unique or exclusion constraint"),
        (section("t", "named", ID), "name is NOT NULL with no default"),
        (section("t", "pumps", ID, 'operation = "upsert"'), "needs `key`"),
        (section("t", "pumps", fields("a"), DELETE), "id is not in `columns`"),
        (section("t", "pumps", {"id": "{pump}"}), "{pump} is no level of"),
        (section("t", "pumps", {"id": "$topics"}), "is not $payload, $topic or"),
    ],
    ids=lambda it: "" if "\n" in it else it,
)
def test_check_refuses_a_mapping_that_does_not_fit(
    city: Site, toml: str, words: str
) -> None:
    file = city.directory / "unfit.toml"
    file.write_text(toml)
    done = city.culvert("check", check=False, CONFIG=str(file))
    assert done.returncode != 0 and words in done.stdout + done.stderr


def test_a_kill_in_mid_burst_or_a_rewind_repeats_no_insert(site: Site) -> None:
    site.configure(section("event", "events", ID))
    ingress, sink = site.start("mqtt-ingress"), site.start("table-sink")
    sink.waits_for("table events: it does not exist")
    ingress.ready()
    site.publish((f"event/{n}", "") for n in range(12_000))
    with psycopg.connect(site.database_url, autocommit=True) as gate:
        # The first batch commits, and the kill finds a later one half written.
        gate.execute("""
            SELECT pg_advisory_lock(11500);
            CREATE TABLE events (id int CHECK (id <> 11500 OR pg_advisory_xact_lock(id) IS NOT NULL))""")
        waiting = """SELECT 1 FROM pg_stat_activity
                     WHERE wait_event = 'advisory' AND datname = current_database()"""
        eventually(lambda: site.sql(waiting), "the sink to reach the gate")
        sink.crash()
    assert 0 < len(site.sql("SELECT id FROM events")) < 12_000
    sink.start()
    counts = "SELECT count(*), count(DISTINCT id) FROM events"
    site.expect(counts, (12_000, 12_000))

    sink.stop()
    brokers, name = site.settings["CULVERT_KAFKA__BROKERS"], f"{site.name}.table-sink"
    with closing(Consumer({"bootstrap.servers": brokers, "group.id": name})) as group:
        start = [TopicPartition(f"{site.name}.tables", 0, 0)]
        group.commit(offsets=start, asynchronous=False)
    sink.start()
    site.publish([("event/-1", "")])
    site.expect(counts, (12_001, 12_001))
    assert sink.metric("culvert_records_received_total") == 12_001


def test_a_refused_row_costs_only_itself(city: Site) -> None:
    bad = {
        '{"small":10}': "check constraint",
        '{"small":7}': "not seven",
        '{"small":1.5}': "invalid input syntax",
        '{"small":3000000000}': "out of range",
        '{"short":"four"}': "too long",
        '{"short":"\\u0000"}': "Unicode",
        '{"mood":"damp"}': "enum",
        '{"day":"03/04/2025 08:15"}': "03/04/2025",
        '{"shape":"POINT(1"}': "geometry",
        '{"search":"a & & b"}': "tsquery",
        '{"doc":' + "[" * 100_000 + "]" * 100_000 + "}": "",
    }
    sent = [it for payload in bad for it in (payload, '{"small":1}')]
    refused = write(city, *((f"picky/{n}", it) for n, it in enumerate(sent)))
    assert city.sql("SELECT n FROM picky") == [(n,) for n in range(1, len(sent), 2)]
    assert len(refused) == len(bad)
    for n, words in enumerate(bad.values()):
        assert words in refused[f"picky/{2 * n}"]
    kept = (
        "SELECT part, code, payload FROM culvert.rejects WHERE mqtt_topic = 'picky/0'"
    )
    assert city.sql(kept) == [("tables.picky", "refused_by_database", b'{"small":10}')]


def test_a_name_that_culvert_has_too_is_the_users_table(site: Site) -> None:
    site.sql("CREATE TABLE public.assets (tag text)")
    site.configure("""
        [tables.tags]
        filter = "tag/{tag}"
        table = "assets"
        columns = { tag = "{tag}" }
    """)
    site.run("mqtt-ingress table-sink")
    site.publish([("tag/a", "")])
    site.expect("SELECT tag FROM public.assets", ("a",))
