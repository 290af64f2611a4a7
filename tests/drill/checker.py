"""Compares the database with what the broker acknowledged, and with an undisturbed run."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from . import stage_checker
from .fleet import Reading
from .site import Site
from .stage_checker import Findings

ROWS = """
    SELECT sensor_id, extract(epoch FROM observed_at), metrics,
           time_source = 'device' AND flags IS NULL AND lon IS NULL AND lat IS NULL
    FROM culvert.observations"""

# Left out: the key, revision and reported_at, which depend on when messages arrived.
ALERTS = """
    SELECT kind, sensor_id, raised_at AT TIME ZONE 'UTC', cleared_at AT TIME ZONE 'UTC',
           district, id, evidence
    FROM culvert.alerts WHERE kind <> 'pipeline_blind'"""


def alerts(site: Site) -> Counter[str]:
    return Counter(site.query(ALERTS))


def _name(sensor: str, time: float) -> str:
    return f"{sensor} at {datetime.fromtimestamp(time, UTC).isoformat()}"


def _are_equal(stored: dict[str, object], sent: dict[str, float]) -> bool:
    # To Python, True equals 1.
    return stored == sent and all(
        isinstance(stored[name], bool) == isinstance(sent[name], bool) for name in sent
    )


def _judge_rows(rows: Sequence[str], acknowledged: Sequence[Reading]) -> Findings:
    found: Findings = {"lost": [], "duplicated": [], "wrong": [], "invented": []}
    by_sample = {it.sample: it for it in acknowledged}
    by_key: dict[tuple[str, float], Reading] = {
        (it.sensor, it.time): it for it in acknowledged
    }
    missing = set(by_key)
    for row in rows:
        sensor, time, text, is_plain = row.split("\t")
        key, metrics = (sensor, float(time)), json.loads(text)
        if key in missing:
            missing.remove(key)
            sent = by_key[key].metrics()
            if not _are_equal(metrics, sent):
                found["wrong"].append(f"{_name(*key)}: {text}, sent {json.dumps(sent)}")
            elif is_plain != "t":
                found["wrong"].append(f"{_name(*key)}: time source, flags or position")
        elif key in by_key or metrics.get("sample") in by_sample:
            found["duplicated"].append(f"{_name(*key)}: {text}")
        else:
            found["invented"].append(f"{_name(*key)}: {text}")
    found["lost"] = [
        f"{_name(*key)}: sample {by_key[key].sample}"
        for key in sorted(missing, key=lambda key: by_key[key].sample)
    ]
    return found


def judge(site: Site, expected_alerts: Counter[str]) -> Findings:
    stored_alerts = alerts(site)
    return (
        _judge_rows(site.query(ROWS), site.publisher.acknowledged)
        | {
            "rejected": site.query(
                "SELECT mqtt_topic, code, reason FROM culvert.rejects"
            ),
            "alerts missing": sorted((expected_alerts - stored_alerts).elements()),
            "alerts extra": sorted((stored_alerts - expected_alerts).elements()),
        }
        | stage_checker.judge(site)
    )


def tamper(site: Site) -> None:
    """Damages the database in a way that each comparison must notice."""
    table = "culvert.observations"
    copy = f"""INSERT INTO {table} (sensor_id, observed_at, received_at, time_source, metrics)
               SELECT sensor_id, observed_at + interval '1 s', received_at, time_source"""
    site.query(
        f"DELETE FROM {table} WHERE metrics->'sample' = '1'",
        f"""UPDATE {table} SET metrics = metrics || '{{"water_mm": 7}}'
            WHERE metrics->'sample' = '2'""",
        f"{copy}, metrics FROM {table} WHERE metrics->'sample' = '3'",
        f"{copy}, metrics - 'sample' FROM {table} WHERE metrics->'sample' = '4'",
        """UPDATE culvert.alerts SET raised_at = raised_at - interval '1 minute'
           WHERE key = (SELECT min(key) FROM culvert.alerts WHERE kind = 'cover_tripped')""",
    )
    stage_checker.tamper(site)
