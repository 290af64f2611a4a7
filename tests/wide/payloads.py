"""The example messages of each format, grown by any number of seeded values."""

import base64
import json
from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

import pysparkplug as sp

from ..drill.process import ROOT
from .traffic import channels, compact

EXAMPLES: list[dict[str, str]] = [
    json.loads(it) for it in (ROOT / "examples/messages.jsonl").read_text().splitlines()
]
SENT_AT = 1_781_956_740


class Sample(NamedTuple):
    lines: list[dict[str, str]]
    """Input for `culvert decode`. Only the last is repeated."""
    size: int


Maker = Callable[[Random, int], Sample]


def example(topic: str) -> dict[str, str]:
    return next(it for it in EXAMPLES if topic in it["topic"])


def grown(topic: str, grow: Callable[[Any, dict[str, float]], object]) -> Maker:
    def make(random: Random, count: int) -> Sample:
        line = example(topic)
        payload = json.loads(line["payload"])
        grow(payload, channels(random, count))
        text = compact(payload)
        return Sample([line | {"payload": text}], len(text))

    return make


def buffer(payload: Any, values: dict[str, float]) -> None:
    entries = enumerate(values.values())
    payload["log"] = [{"ts": SENT_AT - 60 * at, "water_mm": it} for at, it in entries]


def status(random: Random, count: int) -> Sample:
    text = compact({"status": "online"} | channels(random, count))
    return Sample([example("/status") | {"payload": text}], len(text))


def sparkplug(random: Random, count: int) -> Sample:
    at, values = SENT_AT * 1000, channels(random, 5 + count)

    def metrics(is_named: bool) -> tuple[sp.Metric, ...]:
        return tuple(
            sp.Metric(
                at, name if is_named else None, sp.DataType.FLOAT, value=it, alias=alias
            )
            for alias, (name, it) in enumerate(values.items(), 1)
        )

    def line(kind: str, payload: bytes) -> dict[str, str]:
        return example(kind) | {"payload_base64": base64.b64encode(payload).decode()}

    birth = sp.DBirth(at, 1, metrics(is_named=True)).encode(include_dtypes=True)
    data = sp.DData(at, 2, metrics(is_named=False)).encode()
    lines = [example("NBIRTH"), line("DBIRTH", birth), line("DDATA", data)]
    return Sample(lines, len(data))


MAKERS: dict[str, Maker] = {
    "`json`": grown("/telemetry", dict.update),
    "`json`, buffered": grown("/telemetry", buffer),
    "`json`, with a mapping and a CRS": grown("loggers/", dict.update),
    "`status`": status,
    "`geojson`": grown("/crews/", lambda it, more: it["properties"].update(more)),
    "`senml`": grown(
        "/gauges/",
        lambda it, more: it.extend({"n": n, "v": v} for n, v in more.items()),
    ),
    "`ttn`": grown(
        "v3/", lambda it, more: it["uplink_message"]["decoded_payload"].update(more)
    ),
    "`chirpstack`": grown("application/", lambda it, more: it["object"].update(more)),
    "`sparkplug`": sparkplug,
}
