"""sensorthings-sink, on the server at STACK_FROST_URL or else on the fake.

Every id and metric begins with a tag of the test's own, and only those are deleted.
"""

import os
from collections import Counter
from contextlib import ExitStack, closing
from itertools import product
from threading import Event
from urllib.parse import quote

import pytest

from ..drill.frost import FakeFrost
from ..drill.proxy import Proxy
from .sensorthings_kit import MINUTE, START, City, Server, basic, minute
from .site import Site, eventually

REAL_URL = os.environ.get("STACK_FROST_URL")
COVERS, MINUTES = map(int, os.environ.get("STACK_FROST_BACKFILL", "10x120").split("x"))
COLLECTIONS = [
    "Datastreams",
    "Things",
    "Locations",
    "FeaturesOfInterest",
    "Sensors",
    "ObservedProperties",
]
ROUTE = '[[routes]]\nfilter = "meters"\n'


@pytest.fixture(scope="module")
def site():
    with ExitStack() as cleanup:
        site = Site(cleanup)
        site.configure(ROUTE)
        site.run("mqtt-ingress normaliser postgis-sink")
        yield site


@pytest.fixture
def fake():
    with closing(FakeFrost()) as fake:
        yield fake


@pytest.fixture
def city(site, fake):
    server = Server(REAL_URL or fake.url)
    with ExitStack() as cleanup:
        for collection in reversed(COLLECTIONS):
            cleanup.callback(server.delete, collection)
        yield City(cleanup, site, server)


@pytest.fixture
def fake_city(site, fake):
    with ExitStack() as cleanup:
        yield City(cleanup, site, Server(fake.url))


def test_a_backfill_killed_and_replayed_leaves_each_observation_once(city, fake):
    server, covers = city.server, [f"MH-{n:04}" for n in range(COVERS)]
    city.register(*(f"{it},10.{n:04},53.5,,north" for n, it in enumerate(covers)))
    messages, values = [], Counter()
    for at, (n, cover) in product(range(MINUTES), enumerate(covers)):
        metrics = {"water_mm": n + at, "tilt_deg": at / 7, "battery_v": 3.6 - n / 1e4}
        metrics["open"] = at % 9 == 0
        messages.append(city.message(cover, at, **metrics))
        values.update((cover, name, at, it) for name, it in metrics.items())
    city.site.publish(messages)
    city.expect_in_postgis(len(messages))

    # The fake is too quick to catch at work, so it holds its second lot of rows.
    is_dead = Event()
    fake.on_request = lambda _, target: (
        "Create" in target and fake.observations() and is_dead.wait()
    )
    city.start_sink()
    city.sink.await_ready(server.count)
    city.sink.crash()
    is_dead.set()
    assert server.count() < len(values)

    city.start_sink()
    city.settle()
    assert server.count() == len(values)
    assert city.replay() == 0
    assert server.values() == values
    assert server.names("Things") == server.names("Sensors") == covers
    assert len(server.own("Datastreams")) == 4 * COVERS


def test_entities_are_made_once_and_follow_the_register(city):
    server, tag = city.server, city.tag

    def features():
        found = server.own("FeaturesOfInterest")
        return {it["name"]: it["feature"].get("coordinates") for it in found}

    city.register("A,10.1,53.1,Quay Street,north", "B,10.2,53.2,,south")
    city.site.culvert("assets", "move", f"{tag}dev", "--to", f"{tag}A")
    city.start_sink()
    city.send("dev", 0, water_mm=1, frames=7)
    city.send("dev", 2, water_mm=2)
    city.send("stray", 0, water_mm=3)
    held = [("A", "water_mm", 0, 1), ("A", "frames", 0, 7), ("stray", "water_mm", 0, 3)]
    city.expect(*held, ("A", "water_mm", 2, 2), owner="asset_id")
    [thing] = (it for it in server.own("Things") if it["name"] == "A")
    assert thing["description"] == "Quay Street"
    assert thing["properties"]["district"] == "north"
    assert features() == {"A": [10.1, 53.1], "stray": None}
    assert server.locations() == {"A": [[10.1, 53.1]], "stray": []}
    units = {it["name"]: it["unitOfMeasurement"] for it in server.own("Datastreams")}
    millimetre = {"name": "millimetre", "symbol": "mm", "definition": "ucum:mm"}
    assert units["A water_mm"] == millimetre
    assert not any(units["A frames"].values())

    city.register("A,10.4,53.4,,", "stray,10.3,53.3,,east")
    move = ["assets", "move", f"{tag}dev", "--to", f"{tag}B"]
    city.site.culvert(*move, "--at", minute(1).isoformat())
    city.send("dev", 3, water_mm=5)
    city.send("dev", -1, water_mm=4)
    city.send("stray", 1, water_mm=6)
    held += [("A", "water_mm", -1, 4), ("B", "water_mm", 3, 5)]
    held += [("stray", "water_mm", 1, 6)]
    city.expect(*held, ("A", "water_mm", 2, 2), owner="asset_id")
    places = {"A": [10.4, 53.4], "B": [10.2, 53.2], "stray": [10.3, 53.3]}
    assert features() == places
    assert server.locations() == {name: [point] for name, point in places.items()}

    city.replay()
    city.expect(*held, ("B", "water_mm", 2, 2), owner="asset_id")
    assert [server.names(it) for it in COLLECTIONS] == [
        ["A frames", "A water_mm", "B water_mm", "stray water_mm"],
        *[list(places)] * 3,
        ["dev", "stray"],
        ["frames", "water_mm"],
    ]


def test_values_ids_and_times_come_back_as_sent_and_a_replay_changes_none(city):
    metrics = {"long": 2**63 - 1, "double": 0.1 + 0.2, "huge": 1e300, "tiny": -1e-300}
    metrics |= {"flag": False, "code": "007", "o'clock ü/%": 'a "b"\n\\ 😀'}
    ids = ["x') or 1 eq 1 --", "a/b?$top=0&c=#%41+", '"\\<b>', "Straße 😀", "Id", "id"]
    city.start_sink()
    city.send("kinds", 0, **metrics)
    city.site.publish(city.message(it, 0, n=1) for it in ids)
    city.site.publish(city.message("untimed", None, n=n) for n in range(20))
    city.expect_in_postgis(20, "untimed")
    times = city.site.sql(f"SELECT observed_at FROM {city.rows('untimed')} ORDER BY 1")
    assert any(at.microsecond % 1000 for (at,) in times)
    values = [
        *(("kinds", name, 0, value) for name, value in metrics.items()),
        *((it, "n", 0, 1) for it in ids),
        *(("untimed", "n", (at - START) / MINUTE, n) for n, (at,) in enumerate(times)),
    ]
    city.expect(*values)
    kinds = {it["name"]: it["observationType"] for it in city.server.own("Datastreams")}
    assert kinds["kinds double"].endswith("/OM_Measurement")
    assert kinds["kinds flag"].endswith("/OM_TruthObservation")
    assert kinds["kinds code"].endswith("/OM_Observation")

    city.send("twice", 5, n=1, kept=1)
    values.append(("twice", "kept", 5, 1))
    city.expect(*values, ("twice", "n", 5, 1))
    # A batch of late data lies between the two, so the replay meets the first alone.
    city.site.publish([city.message("twice", -600, n=0)] * 5000)
    city.send("twice", 5, n=2)
    values += [("twice", "n", 5, 2), ("twice", "n", -600, 0)]
    city.expect(*values)
    assert city.replay() == 0
    city.expect(*values)


def test_decoding_again_corrects_adds_and_removes_observations(city):
    site, tag = city.site, city.tag
    city.start_sink()
    city.send("A", 0, level=24, cell_v=3600, n=1)
    city.send("A", 1, level=999, n=2)
    kept = [("A", "n", 0, 1), ("A", "n", 1, 2)]
    city.expect(
        *kept, ("A", "level", 0, 24), ("A", "cell_v", 0, 3600), ("A", "level", 1, 999)
    )

    (site.directory / "mended.toml").write_text(f"""{ROUTE}[routes.mapping.metrics]
        {tag}water_mm = {{ from = "{tag}level", unit = "cm", max = 5000 }}
        {tag}cell_v = {{ unit = "mv" }}""")
    assert city.decode_again("A", CONFIG="mended.toml")["rows_written"] == 2
    mended = [*kept, ("A", "water_mm", 0, 240), ("A", "cell_v", 0, 3.6)]
    city.expect(*mended)
    city.settle()
    [flagged] = (it for it in city.server.observations() if it.get("resultQuality"))
    assert flagged["result"] == 2
    assert flagged["resultQuality"] == {"water_mm": "out_of_range: 999"}
    city.replay()
    city.expect(*mended)


def test_what_is_deleted_is_made_again(city):
    city.register("A,10.1,53.1,,")
    city.start_sink()
    city.send("A", 0, n=0)
    city.expect(("A", "n", 0, 0))
    for n, collection in enumerate(["Things", "Datastreams", "FeaturesOfInterest"], 1):
        city.server.delete(collection)
        city.send("A", n, n=n)
        eventually(city.server.count)
    city.replay()
    city.expect(*(("A", "n", n, n) for n in range(4)))
    rejects = f"SELECT reason FROM culvert.rejects WHERE strpos(part, '{city.tag}') > 0"
    assert city.site.sql(rejects) == []
    assert city.server.locations() == {"A": [[10.1, 53.1]]}


def test_rows_that_fail_inside_a_201_become_rejects(fake_city, fake):
    city = fake_city
    fake.refuses = lambda row: row["result"] == 13
    city.start_sink()
    city.send("A", 0, good=1, bad=13)
    rejects = "SELECT route, code FROM culvert.rejects"
    city.site.expect(rejects, ("sensorthings", "refused_by_database"))
    city.send("A", 1, bad=14)
    held = [("A", "good", 0, 1), ("A", "bad", 1, 14)]
    city.expect(*held)
    assert "told to refuse" in city.site.culvert("rejects", "list").stdout
    assert not any(city.decode_again("A").values())
    fake.refuses = lambda _: False
    assert city.replay() == 1
    city.expect(*held, ("A", "bad", 0, 13))


def test_an_outage_delays_only_this_sink(fake_city, fake):
    city, proxy = fake_city, Proxy(fake.port)
    city.start_sink(SENSORTHINGS__URL=f"http://127.0.0.1:{proxy.port}")
    city.send("A", 0, n=0)
    city.expect(("A", "n", 0, 0))
    proxy.cut()
    city.send("A", 1, n=1)
    city.sink.waits_for("the SensorThings server")
    city.send("A", 2, n=2)
    city.expect_in_postgis(3)
    assert len(fake.observations()) == 1
    proxy.mend()
    city.expect(*(("A", "n", n, n) for n in range(3)))
    city.sink.ready()


def test_a_request_that_outlives_its_connection_doubles_nothing(fake_city, fake):
    city, proxy = fake_city, Proxy(fake.port)
    is_cut, is_repeated = Event(), Event()

    def hold_the_first_until_it_is_repeated(_, target):
        if "Create" in target and is_cut.is_set():
            is_repeated.set()
            eventually(fake.observations)
        elif "Create" in target:
            is_cut.set()
            proxy.mend()
            is_repeated.wait()

    fake.on_request = hold_the_first_until_it_is_repeated
    city.start_sink(SENSORTHINGS__URL=f"http://127.0.0.1:{proxy.port}")
    city.send("A", 0, n=0)
    eventually(is_repeated.is_set)
    city.settle()
    assert city.server.count() == 1


def test_check_and_the_sink_log_in(fake_city, fake):
    city, password = fake_city, "p@ss:wörd"
    fake.authorization = city.server.headers["Authorization"] = basic(f"ops:{password}")

    def check(password):
        url = fake.url.replace("//", f"//ops:{quote(password, safe='')}@")
        done = city.site.culvert("check", check=False, SENSORTHINGS__URL=url)
        return done.returncode, done.stdout + done.stderr

    city.start_sink(SENSORTHINGS__USERNAME="ops", SENSORTHINGS__PASSWORD=password)
    city.send("A", 0, n=0)
    city.expect(("A", "n", 0, 0))
    status, output = check(password)
    assert status == 0 and "things: 1" in output
    status, output = check("mistyped")
    assert status == 1 and "401" in output and "mistyped" not in output
    fake.authorization = "Bearer t0ken"
    city.site.culvert("check", SENSORTHINGS__URL=fake.url, SENSORTHINGS__TOKEN="t0ken")
