"""Times the console in headless Chromium, on a city of 100,000 assets.

Run it as `python -m tests.long.bench_console` under tests/stack/with.
"""

import random
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack

from playwright.sync_api import Browser, Page

from ..acceptance.console_kit import Console, chromium, reading
from ..acceptance.site import Site

ASSETS = 100_000
ROUNDS = 9

# Every cover has reported in the last hour, and one in 500 is in alarm.
# The first 20 have a year of hourly rollups, and this hour is still raw.
HISTORY = """
    SELECT culvert.ensure_partition(now() - back) FROM unnest('{0, 1 hour}'::interval[]) back;
    INSERT INTO culvert.observations (sensor_id, observed_at, received_at, time_source, metrics)
    SELECT asset_id, at, at, 'device', jsonb_build_object('water_mm', (random() * 900)::int,
        'tilt_deg', 0.5, 'cover_open', false, 'temp_c', 9.5, 'battery_v', 3.61, 'rssi_dbm', -95)
    FROM culvert.assets, generate_series(0, 2) step, LATERAL (SELECT now() - step * interval '20 min') t (at);
    INSERT INTO culvert.latest (sensor_id, device_id, first_seen_at, observed_at, received_at, metrics)
    SELECT sensor_id, sensor_id, observed_at, observed_at, received_at, metrics
    FROM culvert.observations WHERE observed_at = now();
    INSERT INTO culvert.stale_hours (hour, sensor_ids)
    SELECT date_trunc('hour', now(), 'UTC'), array_agg(asset_id) FROM culvert.assets;
    INSERT INTO culvert.rollups (sensor_id, hour, metrics)
    SELECT asset_id, hour, (
        SELECT jsonb_object_agg(metric, jsonb_build_array(mean - 0.1, mean + 0.1, 3 * mean, 3))
        FROM (VALUES ('water_mm', 400), ('tilt_deg', 1), ('temp_c', 9), ('battery_v', 3.6), ('rssi_dbm', -95)) m (metric, usual),
        LATERAL (SELECT round((usual * (1 + sin(back + key) / 20))::numeric, 2)) v (mean))
    FROM generate_series(8760, 1, -1) back, culvert.assets,
        LATERAL (SELECT date_trunc('hour', now(), 'UTC') - back * interval '1 hour') t (hour)
    WHERE key <= 20;
    INSERT INTO culvert.alerts (id, revision, kind, sensor_id, raised_at, reported_at, evidence)
    SELECT gen_random_uuid(), 1, 'cover_tripped', asset_id, now(), now(), '{}'
    FROM culvert.assets WHERE key > 100 ORDER BY md5(asset_id) LIMIT 200
"""

# Resolves with the time of the first frame that is painted with a match in it.
PAINTED = """selector => new Promise(resolve => {
    const look = () => document.querySelector(selector)
        ? setTimeout(() => resolve(Date.now() / 1000)) : requestAnimationFrame(look);
    requestAnimationFrame(look);
})"""


def painted(page: Page, selector: str) -> float:
    return float(page.evaluate(PAINTED, selector))


def cover(number: int) -> str:
    return f"MH-{number:04}"


def report(what: str, target_ms: int, measure: Callable[[int], float]) -> None:
    times = [1000 * measure(1 + number) for number in range(ROUNDS)]
    median, worst = statistics.median(times), max(times)
    print(f"  {what:<34}{median:6.0f} ms, at worst {worst:5.0f} (target {target_ms})")


def fill(site: Site) -> None:
    assets = site.culvert("simulate", "--covers", ASSETS, "--assets").stdout
    (site.directory / "assets.csv").write_text(assets)
    site.culvert("migrate")
    site.culvert("assets", "import", "assets.csv", "--crs", "EPSG:4326")
    for sql in (HISTORY, "VACUUM ANALYZE", "CHECKPOINT"):
        site.sql(sql)


def time_map(browser: Browser, url: str) -> None:
    def load(fragment: str, selector: str) -> float:
        with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
            started = time.time()
            page.goto(url + fragment, wait_until="commit")
            return painted(page, f"main:has(.episode) {selector}") - started

    report("the city's map and alarms", 2000, lambda _: load("", ".cluster"))
    report(
        "a link to one asset's streets",
        2000,
        lambda n: load(f"#asset={cover(9973 * n)}", ".pin.chosen"),
    )


def time_chart(page: Page) -> None:
    def year(number: int) -> float:
        page.evaluate("id => location.hash = `asset=${id}`", cover(number))
        page.get_by_label("Day", exact=True).check()
        page.wait_for_timeout(1000)
        started = page.evaluate("""() => {
            for (const plot of document.querySelectorAll('.plot')) plot.ariaLabel = null;
            document.querySelector('[value="8760"]').click();
            return Date.now() / 1000;
        }""")
        return painted(page, ".plot[aria-label^=Signal]") - float(started)

    report("a year's charts, click to paint", 200, year)


def time_trip(site: Site, page: Page) -> None:
    def trip(number: int) -> float:
        # So that trips fall evenly between the page's polls.
        time.sleep(1 + random.random())
        started = time.time()
        site.publish([reading("north", cover(50 + number), cover_open=True)])
        return painted(page, f"#alarm-list a[href$='{cover(50 + number)}']") - started

    trip(0)
    report("a trip, from MQTT to the page", 2000, trip)


def main() -> None:
    with ExitStack() as cleanup:
        site = Site(cleanup)
        fill(site)
        site.run("all")
        url, browser = Console(site).url, cleanup.enter_context(chromium())
        print(f"the console with {ASSETS} assets, median of {ROUNDS}:")
        time_map(browser, url)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(url)
        time_trip(site, page)
        time_chart(page)


if __name__ == "__main__":
    main()
