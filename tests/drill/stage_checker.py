"""Judges the user's tables, what a subscriber heard, and the SensorThings server."""

from collections import Counter
from itertools import pairwise

from .frost import FakeFrost
from .site import Site
from .subscriber import Subscriber

Findings = dict[str, list[str]]

ROWS = "SELECT sample, sensor, extract(epoch FROM observed_at)::bigint, water_mm FROM samples"
TOPICS = "SELECT 'changes/' || sample FROM samples ORDER BY place"

# Each record of the topic makes one row, and the topic has one partition.
MISCOUNT = """
    SELECT format('%s rows from %s records', count, next_offset)
    FROM (SELECT count(*) FROM arrivals) arrived, culvert.offsets
    WHERE topic LIKE '%.tables' AND count <> next_offset"""


def _compare(name: str, held: Counter[str], sent: Counter[str]) -> Findings:
    return {
        f"{name} missing": sorted((sent - held).elements()),
        f"{name} extra": sorted((held - sent).elements()),
    }


def _judge_tables(site: Site) -> Findings:
    sent = Counter(
        f"{it.sample}\t{it.sensor}\t{it.time}\t{it.water_mm}"
        for it in site.publisher.acknowledged
    )
    found = _compare("table rows", Counter(site.query(ROWS)), sent)
    return found | {"inserts miscounted": site.query(MISCOUNT)}


def _judge_changes(site: Site, subscriber: Subscriber) -> Findings:
    heard = subscriber.heard()
    places = {topic: place for place, topic in enumerate(site.query(TOPICS))}
    firsts = dict.fromkeys(topic for topic, _ in heard)
    rows = [topic for topic in firsts if topic in places]
    ids = dict.fromkeys(change for _, change in heard)
    return _compare("changes", Counter(list(firsts)), Counter(list(places))) | {
        "changes out of order": [
            *(f"{b} after {a}" for a, b in pairwise(rows) if places[b] < places[a]),
            *(f"id {b} after {a}" for a, b in pairwise(ids) if b < a),
        ]
    }


def _judge_observations(site: Site, frost: FakeFrost) -> Findings:
    held = Counter(
        f"{sensor} at {time.timestamp():.0f}: {metric} {float(result)}"
        for sensor, metric, time, result in frost.observations()
    )
    sent = Counter(
        f"{it.sensor} at {it.time}: {metric} {float(value)}"
        for it in site.publisher.acknowledged
        for metric, value in it.metrics().items()
    )
    return _compare("observations", held, sent)


def judge(site: Site) -> Findings:
    found: Findings = {}
    if site.subscriber:
        found |= _judge_tables(site) | _judge_changes(site, site.subscriber)
    if site.frost:
        found |= _judge_observations(site, site.frost)
    return found


def counts(site: Site) -> tuple[list[int], bool]:
    """Figures that change while the stages work, and whether they have reached the end."""
    sent = site.publisher.acknowledged
    figures, is_complete = [], True
    if site.subscriber:
        [rows] = site.query("SELECT count(*) FROM samples")
        figures += [int(rows), site.subscriber.log.stat().st_size]
        is_complete = int(rows) >= len(sent) and any(
            f"{last}\t".encode() in site.subscriber.log.read_bytes()
            for last in site.query(f"{TOPICS} DESC LIMIT 1")
        )
    if site.frost:
        figures.append(len(site.frost.observations()))
        is_complete &= figures[-1] == len(sent) * len(sent[0].metrics())
    return figures, is_complete


def tamper(site: Site) -> None:
    site.query(
        "DELETE FROM samples WHERE sample = 1",
        "INSERT INTO samples VALUES (DEFAULT, -1, 'nobody', now(), 0)",
        "UPDATE samples SET place = DEFAULT WHERE sample = 2",
        "INSERT INTO arrivals VALUES (3)",
    )
    if site.frost:
        _, page = site.frost.answer("GET", "/v1.1/Observations?$top=2", None)
        lost, copied = page["value"]
        site.frost.answer("DELETE", f"/v1.1/Observations({lost['@iot.id']})", None)
        site.frost.answer("POST", "/v1.1/Observations", dict(copied))
