"""The page that the binary serves, in headless Chromium, over a running pipeline."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Locator, Page, expect

from .console_kit import (
    MARKUP,
    Console,
    import_assets,
    login,
    reading,
    town,
)
from .site import Site


@pytest.fixture(scope="module")
def site() -> Iterator[Site]:
    with town("all") as (site, _):
        yield site


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """Any test fails if its page throws, breaks its policy or asks another origin."""
    faults: list[object] = []
    origins: set[str] = set()
    with browser.new_context(locale="en-GB") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda it: faults.extend(re.findall(".*Policy.*", it.text)))
        page.on("request", lambda request: origins.add(request.url.split("/")[2]))
        yield page
        assert faults == []
        assert origins == {page.url.split("/")[2]}


def card(page: Page, text: str) -> Locator:
    return page.locator("#alarm-list article", has_text=text)


def pin(page: Page, text: str) -> Locator:
    return page.locator(".pin", has_text=text)


def test_a_trip_is_shown_acknowledged_and_shelved_under_one_name(
    site: Site, console: Console, page: Page
) -> None:
    page.goto(console.url)
    expect(pin(page, "N-1")).to_have_attribute("data-state", "no_data")
    site.publish(reading("north", it, cover_open=True) for it in ("N-1", "N-2"))
    expect(card(page, "N-1")).to_contain_text("Cover lifted")
    expect(pin(page, "N-1")).to_have_attribute("data-state", "alarm")

    card(page, "N-1").get_by_role("button", name="Acknowledge").click()
    page.get_by_label("Your name").fill("Night crew Ø")
    page.keyboard.press("Enter")
    expect(card(page, "N-1")).to_contain_text("Acknowledged by Night crew Ø")
    site.expect(
        "SELECT sensor_id, acknowledged_by FROM culvert.alerts"
        " WHERE acknowledged_at IS NOT NULL",
        ("N-1", "Night crew Ø"),
    )
    northern = page.locator("#alarm-list article a", has_text="N-")
    expect(northern).to_have_text(["N-2", "N-1"])

    page.reload()
    card(page, "N-2").get_by_role("button", name="Shelve").click()
    page.locator("#duration").select_option("1 day")
    page.get_by_label("Note").fill("road works")
    page.keyboard.press("Enter")
    expect(card(page, "N-2")).to_contain_text("Shelved until")
    assert site.sql(
        "SELECT e.asset_id, state, taken_by, note,"
        " round(extract(epoch FROM shelved_until - taken_at) / 3600)"
        " FROM culvert.actions a JOIN gis.active_alarms e"
        " ON e.episode_id = a.episode_id::text WHERE a.kind = 'shelve'"
    ) == [("N-2", "shelved", "Night crew Ø", "road works", 24)]


def test_an_asset_shows_its_gap_its_late_trip_and_its_battery(
    site: Site, console: Console, page: Page
) -> None:
    site.publish(
        reading("south", "S-1", ago, tilt_deg=70 if ago == 150 else 1, battery_v=3.5)
        for ago in [*range(300, 230, -10), *range(170, 0, -10)]
    )
    site.expect(
        "SELECT count(*), (SELECT count(cleared_at) FROM culvert.alerts"
        " WHERE sensor_id = 'S-1') FROM culvert.observations WHERE sensor_id = 'S-1'",
        (24, 1),
    )
    site.sql(
        "INSERT INTO culvert.alerts (id, revision, kind, sensor_id, raised_at,"
        " reported_at, evidence) VALUES (gen_random_uuid(), 1, 'battery_decay', 'S-1',"
        """ now(), now(), '{"days_left": 23}')"""
    )
    page.goto(console.url)
    expect(card(page, "Battery failing")).to_contain_text("23 days left")
    page.keyboard.press("/")
    page.keyboard.type("quay\n")

    panel = page.get_by_role("region", name="S-1")
    tilt = panel.get_by_role("img", name="Tilt")
    expect(tilt).to_have_accessible_name("Tilt: 1 to 70°. Gaps: 1. Alarms: 1.")
    expect(panel.locator("figure", has_text="Battery")).to_contain_text("23 days left")
    trip = panel.locator("article", has_text="Cover lifted")
    expect(trip).to_contain_text(re.compile(r"Reported 2 h \d\d min late"))
    expect(trip).to_contain_text("Cleared after 10 min")
    with page.expect_download() as download:
        panel.get_by_text("Export CSV").click()
    assert len(Path(download.value.path()).read_text().splitlines()) == 1 + 24

    page.keyboard.press("Escape")
    expect(panel).to_be_hidden()
    page.get_by_label("District").select_option("north")
    expect(page.locator(".pin")).to_have_text(["N-1", "N-2"])
    expect(card(page, "S-1")).to_have_count(0)


def test_hostile_ids_names_and_payloads_are_text(site: Site, page: Page) -> None:
    stranger, payload = f"stray{MARKUP}", f"<script>document.title=1</script>{MARKUP}"
    site.publish(
        [
            reading("south", MARKUP, cover_open=True),
            reading(MARKUP, stranger, cover_open=True),
            (reading("south", MARKUP)[0], payload),
        ]
    )
    site.expect("SELECT count(*) FROM culvert.rejects", (1,))
    # The shared console may hold a report from before the reject.
    page.goto(Console(site).url)
    expect(card(page, stranger).locator("p span")).to_have_text(MARKUP)
    expect(card(page, f"{MARKUP} Street").get_by_role("link")).to_have_text(MARKUP)
    pin(page, MARKUP).click()
    expect(page.locator("#asset-id")).to_have_text(MARKUP)
    expect(page.locator("#asset-facts")).to_contain_text(f"{MARKUP} Street")
    page.get_by_role("link", name="Pipeline").click()
    expect(page.locator(".reject pre")).to_have_text(payload)
    page.get_by_label("Find an asset").fill("<img")
    expect(page.locator("#found b")).to_have_text(MARKUP)
    expect(page.locator("img[src=x], body script")).to_have_count(0)


def test_it_says_when_the_database_is_lost_and_recovers(site: Site, page: Page) -> None:
    console = Console(site, DATABASE__URL=login(site, "cut", "culvert_reader"))
    role = f"{site.name}_cut"
    page.goto(console.url)
    expect(pin(page, "N-1")).to_be_visible()
    site.sql(f"ALTER ROLE {role} NOLOGIN")
    site.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s",
        role,
    )
    expect(page.get_by_role("alert")).to_contain_text("Not updating")
    expect(pin(page, "N-1")).to_be_visible()

    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("not permitted to log in")
    expect(page.get_by_text("No alarms")).to_have_count(0)
    site.sql(f"ALTER ROLE {role} LOGIN")
    expect(pin(page, "N-1")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_empty()


def test_a_crowd_is_clustered_and_its_alarms_are_paged(
    site: Site, console: Console, page: Page
) -> None:
    import_assets(
        site,
        [
            (f"E-{n}", "east", 10.1 + n % 40 / 1000, 53.6 + n // 40 / 1000, "")
            for n in range(1200)
        ],
    )
    site.publish(reading("east", f"E-{n}", cover_open=True) for n in range(60))
    site.expect("SELECT count(*) FROM gis.active_alarms WHERE district = 'east'", (60,))
    page.goto(f"{console.url}/#district=east")
    expect(page.locator("#legend")).to_contain_text("1,200 assets")
    assert sum(map(int, page.locator(".cluster").all_inner_texts())) == 1200
    expect(page.locator(".pin")).to_have_count(60)

    links = page.locator("#alarm-list article a")
    expect(links).to_have_count(50)
    first_page = links.all_inner_texts()
    page.get_by_role("button", name="Next").click()
    expect(links).to_have_count(10)
    assert {*first_page, *links.all_inner_texts()} == {f"E-{n}" for n in range(60)}

    links.first.click()
    expect(page.locator(".cluster")).to_have_count(0)
    expect(page.locator(".pin.chosen")).to_be_in_viewport()
