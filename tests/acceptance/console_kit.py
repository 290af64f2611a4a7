"""What the console's tests and its benchmark share."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection, HTTPMessage
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from playwright.sync_api import Browser, expect, sync_playwright

from .site import Service, Site, query

NOW = datetime.now(UTC).replace(second=0, microsecond=0)
MARKUP = '<img src=x onerror="document.title=1337">'
FORMULA = "=SUM(1,2)"

# Id, district, longitude, latitude, name.
ASSETS = [
    ("N-1", "north", 10.001, 53.602, "Mill Lane"),
    ("N-2", "north", 10.002, 53.603, "Mill Yard"),
    ("S-1", "south", 10.001, 53.598, "Quay"),
    (MARKUP, "south", 10.003, 53.597, f"{MARKUP} Street"),
    (FORMULA, "south", 10.004, 53.596, "Sum Square"),
]


class Answer(NamedTuple):
    status: int
    headers: HTTPMessage
    text: str

    def json(self) -> Any:
        return json.loads(self.text)


class Console:
    def __init__(self, site: Site, services: str = "console", **settings: str) -> None:
        self.service = site.run(services, CONSOLE__LISTEN="127.0.0.1:0", **settings)
        self.url = re.findall(r"console at (\S+)", self.service.log.read_text())[0]

    def ask(
        self, path: str, headers: dict[str, str] | None = None, body: object = None
    ) -> Answer:
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=60)
        connection.request(
            "GET" if body is None else "POST",
            f"/{path}",
            None if body is None else json.dumps(body),
            {"Content-Type": "application/json"} | (headers or {}),
        )
        response = connection.getresponse()
        answer = Answer(response.status, response.headers, response.read().decode())
        connection.close()
        return answer

    def rows(self, path: str) -> list[dict[str, Any]]:
        return [it["properties"] for it in self.ask(f"api/{path}").json()["features"]]

    def ids(self, path: str) -> list[str]:
        return [row["asset_id"] for row in self.rows(path)]


def reading(
    district: str, sensor: str, minutes_ago: int | None = None, **metrics: object
) -> tuple[str, str]:
    if minutes_ago is not None:
        metrics["ts"] = (NOW - timedelta(minutes=minutes_ago)).isoformat()
    return f"city/manholes/{district}/{sensor}/telemetry", json.dumps(metrics)


def import_assets(site: Site, assets: list[tuple[str, str, float, float, str]]) -> None:
    with (site.directory / "assets.csv").open("w") as file:
        csv.writer(file).writerows(
            [("asset_id", "district", "lon", "lat", "name"), *assets]
        )
    site.culvert("assets", "import", "assets.csv", "--crs", "EPSG:4326")


@contextmanager
def town(*processes: str) -> Iterator[tuple[Site, list[Service]]]:
    """A site with `ASSETS`, and with each of these groups of services ready."""
    with ExitStack() as cleanup:
        site = Site(cleanup)
        site.culvert("migrate")
        started = [site.start(services) for services in processes]
        import_assets(site, ASSETS)
        yield site, [process.ready() for process in started]


def login(site: Site, name: str, group: str) -> str:
    """The database URL of a new role, named after the site and `name`."""
    role = f"{site.name}_{name}"
    site.sql(f"CREATE ROLE {role} LOGIN IN ROLE {group}")
    site.cleanup.callback(query, site.database_url, f"DROP ROLE {role}")
    return re.sub(r"//[^@]*@", f"//{role}@", site.database_url)


@contextmanager
def chromium() -> Iterator[Browser]:
    # The deadline only ends a test that has failed.
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium")
