"""Each documented relation, as a map or a dashboard would ask for it."""

import time

import psycopg

from .city import City
from .probes import (
    Probe,
    Timing,
    Timings,
    assets,
    history,
    readings,
    sensors,
    time_each,
    unassigned,
)

WINDOW = "geom && ST_MakeEnvelope({bbox}, 4326)"
ASSET, DEVICE = "asset_id = '{asset}'", "sensor_id = '{device}'"
DAY, WATER = "> now() - interval '1 day'", "metric = 'distance_mm'"
LAST_HOUR = "hour = date_trunc('hour', now() - interval '1 hour', 'UTC')"


def select(relation: str, title: str, rest: str = "") -> tuple[str, str]:
    return f"`{relation}`: {title}", f"SELECT * FROM {relation} {rest}"


def layers(schema: str) -> list[Probe]:
    status, alarms = f"{schema}.asset_status", f"{schema}.active_alarms"
    episodes, raw = f"{schema}.alarm_history", f"{schema}.observations"
    hourly = f"{schema}.hourly_values"
    return [
        Probe(*select(status, "all"), sensors, assets if schema == "gis" else None),
        Probe(*select(status, "a window", f"WHERE {WINDOW}")),
        Probe(*select(status, "an asset", f"WHERE {ASSET}"), rows=1),
        Probe(*select(alarms, "all"), sensors),
        Probe(*select(alarms, "a window", f"WHERE {WINDOW}")),
        Probe(*select(episodes, "an asset", f"WHERE {ASSET}"), history),
        Probe(*select(raw, "an asset's day", f"WHERE {ASSET} AND observed_at {DAY}")),
        Probe(
            *select(
                hourly,
                "an asset's day",
                f"WHERE {ASSET} AND hour {DAY} AND metric = 'water_mm'",
            )
        ),
        Probe(*select(f"{schema}.maintenance_due", "all"), sensors),
    ]


PROBES = [
    Probe(
        *select(
            "culvert.observations",
            "a sensor's day",
            f"WHERE {DEVICE} AND observed_at {DAY}",
        )
    ),
    Probe(
        *select(
            "culvert.observations",
            "the last 20 minutes",
            "WHERE observed_at > now() - interval '20 min'",
        ),
        sensors,
    ),
    Probe(
        *select(
            "culvert.readings",
            "a sensor's day",
            f"WHERE device_id = '{{device}}' AND {WATER} AND time {DAY} ORDER BY time",
        )
    ),
    Probe(
        *select(
            "culvert.hourly",
            "a sensor's day",
            f"WHERE {DEVICE} AND {WATER} AND hour {DAY}",
        )
    ),
    Probe(
        *select("culvert.hourly", "the last hour", f"WHERE {WATER} AND {LAST_HOUR}"),
        sensors,
    ),
    Probe(*select("culvert.daily", "a sensor", f"WHERE {DEVICE} AND {WATER}"), history),
    Probe(
        *select(
            "culvert.daily",
            "a sensor's newest day",
            f"WHERE {DEVICE} AND {WATER} AND day {DAY}",
        )
    ),
    Probe(
        *select("culvert.daily", "the newest day", f"WHERE {WATER} AND day {DAY}"),
        sensors,
    ),
    Probe(
        "`culvert.buckets`: a sensor's day",
        "SELECT * FROM culvert.buckets('{device}', '10 minutes', now() - interval '1 day', now())",
    ),
    Probe(
        *select(
            "culvert.latest",
            "the quiet",
            "WHERE observed_at < now() - interval '1 day'",
        ),
        sensors,
        0,
    ),
    Probe(*select("culvert.alerts", "a sensor", f"WHERE {DEVICE}"), history),
    Probe(*select("culvert.assets", "a window", f"WHERE {WINDOW}")),
    Probe(*select("culvert.installations", "an asset", f"WHERE {ASSET}"), rows=1),
    Probe(
        *select("culvert.placements", "a device", "WHERE device_id = '{device}'"),
        rows=1,
    ),
    Probe(*select("culvert.unassigned", "all"), sensors, unassigned),
    Probe(
        *select("culvert.actions", "an episode", "WHERE episode_id = '{episode}'"),
        rows=0,
    ),
    Probe(
        *select("culvert.rejects", "the newest", "ORDER BY received_at DESC LIMIT 50"),
        rows=50,
    ),
    *layers("gis"),
    Probe(
        "`gis.asset_status`: counts by state",
        "SELECT state, count(*) FROM gis.asset_status GROUP BY 1",
        sensors,
    ),
    Probe(
        "`gis.asset_status`: its extent",
        "SELECT ST_Extent(geom) FROM gis.asset_status",
        sensors,
    ),
    Probe(*select("gis.alarm_history", "all"), readings),
    Probe(
        *select("gis.alarm_history", "the newest", "ORDER BY raised_at DESC LIMIT 5"),
        rows=5,
    ),
    Probe(*select("gis.alarm_history", "by `id`", "WHERE id = {alarm}"), rows=1),
    Probe(
        *select(
            "gis.alarm_history", "by `episode_id`", "WHERE episode_id = '{episode}'"
        ),
        rows=1,
    ),
    Probe(
        *select(
            "gis.observations",
            "a sensor's day",
            f"WHERE {DEVICE} AND observed_at {DAY}",
        )
    ),
    Probe(
        *select(
            "gis.observations",
            "a window's hour",
            f"WHERE {WINDOW} AND observed_at > now() - interval '1 hour'",
        )
    ),
    Probe(
        *select(
            "gis.hourly_values", "an asset", f"WHERE {ASSET} AND metric = 'water_mm'"
        ),
        history,
    ),
    Probe(
        *select(
            "gis.hourly_values",
            "a window's hour",
            f"WHERE {WINDOW} AND {LAST_HOUR} AND metric = 'water_mm'",
        )
    ),
    *layers("gis_district"),
]


def measure(city: City) -> Timings:
    district = city.names(0)["district"]
    city.site.sql("INSERT INTO culvert.district_readers VALUES (user, %s)", district)
    # docs/gis.md has each reader turn JIT off.
    with psycopg.connect(
        city.site.database_url, autocommit=True, options="-c jit=off"
    ) as database:

        def run(sql: str) -> Timing:
            started_at = time.monotonic()
            rows = database.execute(sql.encode(), prepare=False).rowcount
            return Timing(time.monotonic() - started_at, rows)

        return time_each(city, PROBES, run)
