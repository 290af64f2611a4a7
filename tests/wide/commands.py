"""Each command once, start-up included. The formats section has `decode`."""

import json
import time
from collections.abc import Callable

from ..acceptance.test_import import entry, mapping
from ..peers import usage
from .city import City
from .command import time_command
from .fleet import Fleet, Size
from .probes import (
    Probe,
    Timing,
    Timings,
    fixed,
    history,
    readings,
    sensors,
    time_each,
    unassigned,
)


def probe(
    template: str,
    work: Callable[[Size], int] = fixed,
    rows: Callable[[Fleet], int] | int | None = None,
) -> Probe:
    return Probe(f"`{template}`", template, work, rows)


RESTART = Probe("`run all`, until ready", "", sensors)
PROBES = [
    probe("check --offline"),
    probe("check"),
    probe("migrate"),
    probe("status", sensors),
    probe("explain {device}"),
    probe("gaps", sensors),
    probe("gaps {asset} --since 1y", history),
    probe("rejects list", readings),
    probe("rejects list --all --json", readings, lambda fleet: fleet.rejects),
    probe("audit", readings),
    probe("replay", readings),
    probe("replay --decode", readings),
    probe("replay --decode --sensor {device}", history),
    probe("alerts list", sensors),
    probe("alerts list --all", readings),
    probe("alerts shelve {asset}"),
    probe("alerts ack {alarm}"),
    probe("alerts maintenance --district {district} --for 6h"),
    probe("alerts test"),
    probe("alerts backtest", readings),
    probe("alerts backtest --sensor {device}", history),
    probe("assets list", sensors),
    probe("assets unassigned --json", sensors, unassigned),
    probe("assets import assets.csv --crs EPSG:4326", sensors),
    probe("assets import renamed.csv --crs EPSG:4326", sensors),
    probe("assets import assets.geojson --dry-run", sensors),
    probe("assets import --table survey --dry-run", sensors),
    probe("assets rezero {asset}"),
    probe("assets move {device} --to K000002"),
    probe("assets retire {asset}"),
    probe("assets restore {asset}"),
    probe("import kafka-bridge.json", sensors),
    probe("simulate --covers {sensors} --assets", sensors),
    probe("simulate --covers {sensors} --backfill {turns}m --print", readings),
]


def write_inputs(city: City) -> None:
    directory, chambers = city.site.directory, city.fleet.registered
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [it.lon, it.lat]},
            "properties": {"asset_id": it.asset_id, "district": it.district},
        }
        for it in chambers
    ]
    collection = {"type": "FeatureCollection", "features": features}
    # A bridge with a filter for every hundredth sensor.
    filters = (f"city/{it.device_id}/#" for it in chambers[::100])
    (directory / "renamed.csv").write_text(city.fleet.register("Quay"))
    (directory / "assets.geojson").write_text(json.dumps(collection))
    (directory / "kafka-bridge.json").write_text(
        json.dumps([entry(mapping("covers", *filters))])
    )
    city.site.sql("CREATE TABLE survey AS SELECT asset_id, geom FROM culvert.assets")


def measure(city: City) -> Timings:
    service = city.console.service

    def run(line: str) -> Timing:
        return time_command(city.site, line.split())

    def restart(_: str) -> Timing:
        service.stop()
        started_at = time.monotonic()
        service.start()
        service.ready()
        return Timing(time.monotonic() - started_at, 1, usage.peak_mib(service.pid))

    write_inputs(city)
    timings = time_each(city, PROBES, run, rounds=1)
    return timings | time_each(city, [RESTART], restart, rounds=1)
