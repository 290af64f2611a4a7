"""Opens every GIS layer with GDAL and headless QGIS, and compares what they see with SQL.

Usage: /usr/bin/python3 tests/gis_clients.py DATABASE_URL EPSG [MAP.png]

Needs Debian's gdal-bin and python3-qgis, and a quiet database with a row in every layer.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from qgis import core  # type: ignore[import-not-found]
from qgis.PyQt.QtCore import QSize  # type: ignore[import-not-found]

LAYERS = (
    "asset_status",
    "active_alarms",
    "alarm_history",
    "observations",
    "hourly_values",
    "maintenance_due",
)
STATES = {"alarm", "silent", "no_data", "attention", "ok"}

# What was looked at, what the client saw, and what it should have seen.
Check = tuple[str, object, object]


def data_source(url: str) -> Any:
    """Neither client takes every URL that libpq does."""
    parts = urlsplit(url)
    source = core.QgsDataSourceUri()
    source.setConnection(
        parts.hostname or "",
        str(parts.port or 5432),
        unquote(parts.path.lstrip("/")),
        unquote(parts.username or ""),
        unquote(parts.password or ""),
    )
    return source


def ogrinfo(url: str, *arguments: str) -> list[str]:
    command = ["ogrinfo", "-ro", f"PG:{data_source(url).connectionInfo()}", *arguments]
    # GDAL takes a view's key from this variable.
    environment = {**os.environ, "PGSQL_OGR_FID": "id"}
    done = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, check=True
    )
    return [line.strip() for line in done.stdout.splitlines()]


def after(prefix: str, lines: list[str]) -> str | None:
    """The rest of the last line that starts with `prefix`."""
    found = (line for line in reversed(lines) if line.startswith(prefix))
    return next((line.removeprefix(prefix) for line in found), None)


def count_in_sql(url: str, name: str) -> tuple[int, int]:
    """The layer's rows, and its distinct positive keys."""
    counts = "count(*), count(DISTINCT id) FILTER (WHERE id > 0)"
    sql = f"SELECT json_build_array({counts})::text AS counts FROM gis.{name}"
    answer = after("counts (String) = ", ogrinfo(url, "-q", "-sql", sql))
    if answer is None:
        sys.exit(f"gis.{name} cannot be read")
    rows, keys = json.loads(answer)
    return rows, keys


def check_gdal(url: str, name: str, epsg: int, rows: int) -> Iterator[Check]:
    summary = ogrinfo(url, "-so", f"gis.{name}")
    yield "GDAL geometry", after("Geometry: ", summary), "Point"
    yield "GDAL CRS", after('ID["EPSG",', summary), f"{epsg}]]"
    yield "GDAL key", after("FID Column = ", summary), "id"
    yield "GDAL count", after("Feature Count: ", summary), str(rows)


def open_in_qgis(url: str, name: str) -> Any:
    """Gives neither the geometry type nor the CRS, so QGIS must find them itself."""
    source = data_source(url)
    source.setDataSource("gis", name, "geom", "", "id")
    return core.QgsVectorLayer(source.uri(False), name, "postgres")


def check_qgis(layer: Any, epsg: int, rows: int) -> Iterator[Check]:
    yield "QGIS opens it", layer.isValid(), True
    keys = [layer.fields()[index].name() for index in layer.primaryKeyAttributes()]
    yield "QGIS geometry", core.QgsWkbTypes.displayString(layer.wkbType()), "Point"
    yield "QGIS CRS", layer.crs().authid(), f"EPSG:{epsg}"
    yield "QGIS key", keys, ["id"]
    yield "QGIS count", layer.featureCount(), rows
    yield "QGIS features", len({feature.id() for feature in layer.getFeatures()}), rows


def check_style(layer: Any) -> Iterator[Check]:
    renderer = layer.renderer()
    is_categorised = isinstance(renderer, core.QgsCategorizedSymbolRenderer)
    yield "QGIS loads the default style", is_categorised, True
    if is_categorised:
        categories = renderer.categories()
        shapes = {category.symbol().symbolLayer(0).shape() for category in categories}
        yield "styled column", renderer.classAttribute(), "state"
        yield "styled states", {category.value() for category in categories}, STATES
        yield "distinct shapes", len(shapes), len(STATES)


def render(layer: Any, path: str) -> Iterator[Check]:
    extent = layer.extent()
    extent.grow(max(extent.width(), extent.height()) / 20 or 1)
    settings = core.QgsMapSettings()
    settings.setLayers([layer])
    settings.setDestinationCrs(layer.crs())
    settings.setOutputSize(QSize(1200, 900))
    settings.setExtent(extent)
    job = core.QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    yield "rendering errors", [error.message for error in job.errors()], []
    yield "map saved", job.renderedImage().save(path), True


def check_layer(url: str, name: str, epsg: int, picture: str | None) -> Iterator[Check]:
    rows, keys = count_in_sql(url, name)
    yield "has rows", rows > 0, True
    yield "distinct positive keys", keys, rows
    yield from check_gdal(url, name, epsg, rows)
    layer = open_in_qgis(url, name)
    yield from check_qgis(layer, epsg, rows)
    if name == "asset_status":
        yield from check_style(layer)
        if picture:
            yield from render(layer, picture)


def main(url: str, epsg: str, picture: str | None = None) -> int:
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    has_failed = False
    with tempfile.TemporaryDirectory() as profile:
        os.environ.setdefault("XDG_RUNTIME_DIR", profile)
        application = core.QgsApplication([], False, profile)
        application.initQgis()
        for name in LAYERS:
            faults = [
                f"{what}: {seen!r}, expected {wanted!r}"
                for what, seen, wanted in check_layer(url, name, int(epsg), picture)
                if seen != wanted
            ]
            print(f"gis.{name}: {'; '.join(faults) or 'ok'}")
            has_failed |= bool(faults)
        application.exitQgis()
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else __doc__)
