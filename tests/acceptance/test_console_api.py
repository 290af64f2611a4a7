"""The console's API and who is let in, over a pipeline that has stopped with a backlog."""

import csv
import json
import socket
import subprocess
from base64 import b64encode
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import pytest
from playwright.sync_api import Browser, Route, expect

from .console_kit import ASSETS, FORMULA, Console, login, reading, town
from .site import Site, eventually


@pytest.fixture(scope="module")
def site() -> Iterator[Site]:
    processes = "mqtt-ingress", "normaliser alerts postgis-sink"
    with town(*processes) as (site, (ingress, stages)):
        site.publish(
            [
                (reading("north", "N-1")[0], "not JSON"),
                *(reading(it[1], it[0], cover_open=True) for it in ASSETS[:3]),
                *(
                    reading("south", FORMULA, ago, water_mm=ago, rssi_dbm=-90)
                    for ago in (3000, 120, 60)
                ),
            ]
        )
        site.expect(
            "SELECT (SELECT count(*) FROM culvert.observations),"
            " (SELECT count(*) FROM culvert.alerts), count(*) FROM culvert.rejects",
            (6, 3, 1),
        )
        stages.stop()
        site.publish(reading("north", "N-1", water_mm=n) for n in range(7))
        eventually(lambda: status(site)["stages"][0]["lag_records"] >= 7, "a backlog")
        ingress.stop()
        yield site


def status(site: Site) -> Any:
    return json.loads(site.culvert("status", "--json").stdout)


def acknowledging(site: Site, sensor: str) -> dict[str, str]:
    [(episode,)] = site.sql("SELECT id FROM culvert.alerts WHERE sensor_id=%s", sensor)
    return {"action": "acknowledge", "episode_id": str(episode), "by": "claimed"}


def takers(site: Site, sensor: str) -> list[str]:
    sql = "SELECT taken_by FROM culvert.actions WHERE episode_id = %s"
    return [by for (by,) in site.sql(sql, acknowledging(site, sensor)["episode_id"])]


def test_gdal_opens_a_layer_by_url(console: Console) -> None:
    command = ["ogrinfo", "-ro", "-al", f"{console.url}/api/assets"]
    report = subprocess.check_output(command, text=True)
    assert "Feature Count: 5" in report
    assert "name (String) = Mill Lane" in report
    assert "POINT (10.001 53.602)" in report


def test_layers_are_filtered_and_paged(console: Console) -> None:
    assert console.ids("assets?bbox=10,53.5,10.0015,53.7") == ["N-1", "S-1"]
    assert console.ids("assets?q=mill&bbox=10.0015,53,11,54") == ["N-2"]
    assert console.ids("alarms?district=south") == ["S-1"]
    assert console.rows("clusters?cell=0.5") == [{"count": 5}]

    pages, links = [], [{"href": "assets?limit=2"}]
    while links:
        page = console.ask(f"api/{links[0]['href']}").json()
        pages.append([it["properties"]["asset_id"] for it in page["features"]])
        links = page["links"]
    assert [len(page) for page in pages] == [2, 2, 1]
    assert {it for page in pages for it in page} == {it[0] for it in ASSETS}


def test_bad_requests_are_explained(console: Console) -> None:
    for path, code, words in [
        ("assets?bbox=1,2,3", 400, "WEST,SOUTH,EAST,NORTH"),
        ("assets?colour=red", 400, "colour"),
        ("assets?q=%00", 400, "NUL"),
        ("clusters", 400, "cell"),
        ("history?asset=N-1&since=yesterday", 400, "since"),
        ("pipes", 404, "no such layer"),
    ]:
        answer = console.ask(f"api/{path}")
        assert answer.status == code, path
        assert words in answer.json()["error"]


def test_history_is_charted_and_exported(console: Console) -> None:
    asset = f"asset={quote(FORMULA)}"
    for since, levels in [
        ("", [120, 60]),
        ("&since=2000-01-01T00:00:00Z", [3000, 120, 60]),
    ]:
        water = console.ask(f"api/history?{asset}{since}").json()["series"]["water_mm"]
        assert (min(water["min"]), max(water["max"])) == (min(levels), max(levels))
        export = console.ask(f"api/history.csv?{asset}{since}")
        rows = csv.DictReader(export.text.removeprefix("\ufeff").splitlines())
        assert [(it["asset_id"], it["water_mm"], it["rssi_dbm"]) for it in rows] == [
            (f"'{FORMULA}", str(level), "-90") for level in levels
        ]


def test_the_pipeline_panel_equals_the_commands(
    site: Site, console: Console, browser: Browser
) -> None:
    printed, served = status(site), console.ask("api/pipeline").json()
    for stage in printed["stages"] + served["status"]["stages"]:
        del stage["lag_seconds"]  # It grows between the two.
    assert served["status"] == printed
    [reject] = map(
        json.loads, site.culvert("rejects", "list", "--json").stdout.splitlines()
    )
    assert served["rejects"] == [reject]

    with browser.new_page(locale="en-GB") as page:
        page.goto(f"{console.url}/#tab=pipeline")
        expect(page.locator("tbody th")).to_have_text(
            [it["stage"] + it["topic"] for it in printed["stages"]]
        )
        for column, text in [(1, "{lag_records}"), (3, "{retention_left_hours} h")]:
            expect(page.locator(f"tbody td:nth-of-type({column})")).to_have_text(
                [text.format(**it) for it in printed["stages"]]
            )
        expect(page.locator("dt:text('Unresolved rejects') + dd")).to_have_text("1")
        expect(page.locator(".reject p")).to_have_text(reject["reason"])


def test_a_district_reader_sees_and_acts_on_only_its_district(site: Site) -> None:
    url = login(site, "south", "culvert_district_reader")
    site.sql(
        "INSERT INTO culvert.district_readers VALUES (%s, 'south')",
        f"{site.name}_south",
    )
    console = Console(site, DATABASE__URL=url)
    assert console.ask("api/site").json()["districts"] == ["south"]
    assert {it["district"] for it in console.rows("assets")} == {"south"}
    assert console.ids("alarms") == console.ids("alarm-history") == ["S-1"]
    assert console.ids("assets?district=north") == []
    assert console.rows("clusters?cell=0.5") == [{"count": 3}]
    for asset, lines in [("N-1", 1), ("S-1", 2)]:
        export = console.ask(f"api/history.csv?asset={asset}")
        assert len(export.text.splitlines()) == lines
    pipeline = console.ask("api/pipeline").json()
    assert "permission denied" in pipeline["rejects"]["error"]
    assert "SQLSTATE 42501" in pipeline["rejects"]["error"]
    assert "SQLSTATE 42501" in pipeline["status"]["database"]["unavailable"]

    assert console.ask("api/actions", body=acknowledging(site, "N-1")).status == 404
    assert console.ask("api/actions", body=acknowledging(site, "S-1")).status == 200
    # The role cannot write, so the action reaches the database through Kafka.
    sink = site.start("postgis-sink")
    eventually(lambda: takers(site, "S-1") == ["claimed"], "the acknowledgement")
    sink.stop()
    assert "claimed" not in takers(site, "N-1")


def test_other_sites_are_refused(site: Site, console: Console) -> None:
    action = acknowledging(site, "N-1")
    for headers, code in [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://elsewhere.invalid"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Host": "elsewhere.invalid"}, 403),
    ]:
        assert console.ask("api/actions", headers, action).status == code, headers
    assert "claimed" not in takers(site, "N-1")
    assert console.ask("api/assets", {"Host": "elsewhere.invalid"}).status == 403
    assert console.ask("api/assets", {"Host": "localhost"}).status == 200


def test_it_leaves_loopback_only_with_authentication(site: Site) -> None:
    # The port is taken, so that nothing listens beyond loopback even when it is allowed to.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"0.0.0.0:{taken.getsockname()[1]}"
        for settings, words in [
            ({}, "without authentication"),
            ({"CONSOLE__PASSWORD": ""}, "without authentication"),
            ({"CONSOLE__USER_HEADER": "X-User"}, "half set up"),
            ({"CONSOLE__PASSWORD": "open sesame"}, f"cannot listen on {listen}"),
        ]:
            service = site.start("console", CONSOLE__LISTEN=listen, **settings)
            service.await_exit()
            assert words in service.log.read_text()


def test_a_password_signs_a_named_user_in(site: Site) -> None:
    console = Console(site, CONSOLE__PASSWORD="open sesame")

    def basic(login: str) -> dict[str, str]:
        return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}

    assert console.ask("").headers["WWW-Authenticate"].startswith("Basic")
    for headers in [{}, basic("duty:guess"), basic(":open sesame")]:
        assert console.ask("api/assets", headers).status == 401
    action = acknowledging(site, "N-1")
    assert console.ask("api/actions", basic("duty:open sesame"), action).status == 200
    assert takers(site, "N-1") == ["duty"]


def test_a_trusted_proxy_names_the_user_under_a_path_of_its_own(
    site: Site, browser: Browser
) -> None:
    def behind(proxies: str) -> Console:
        settings = f'user_header = "X-User"\ntrusted_proxies = ["{proxies}"]'
        site.configure(f"[console]\n{settings}")
        console = Console(site)
        site.configure("")
        return console

    assert behind("127.0.0.2").ask("api/site", {"X-User": "shift"}).status == 403
    console = behind("127.0.0.0/8")
    assert console.ask("api/site").status == 403

    def proxy(route: Route) -> None:
        url = route.request.url.replace("/works/", "/")
        headers = route.request.headers | {"X-User": "shift"}
        route.fulfill(response=route.fetch(url=url, headers=headers))

    with browser.new_page() as page:
        page.route("**/works/**", proxy)
        page.goto(f"{console.url}/works/")
        expect(page.locator("#user")).to_have_text("shift")
        alarm = page.locator("#alarm-list article", has_text="N-2")
        alarm.get_by_role("button", name="Acknowledge").click()
        expect(alarm).to_contain_text("Acknowledged by shift")
        page.unroute_all(behavior="ignoreErrors")
    assert takers(site, "N-2") == ["shift"]
