"""`culvert decode` on each format, start-up, reading and printing included."""

from contextlib import ExitStack
from random import Random

from ..acceptance.site import Site
from ..drill.process import ROOT, Stuck
from ..peers.report import number, table
from .command import output, time_command
from .payloads import MAKERS, Maker, Sample
from .probes import SLACK
from .traffic import compact

SCALES = (1, 10, 100)
VARIANTS = 7


def scaled(make: Maker, random: Random, scale: int) -> list[Sample]:
    usual = make(random, 0).size
    bytes_a_value = (make(random, 100).size - usual) / 100
    count = round(usual * (scale - 1) / bytes_a_value)
    return [make(random, count) for _ in range(VARIANTS)]


def decode(site: Site, lines: list[str]) -> float:
    (site.directory / "input").write_text("".join(lines))
    timing = time_command(site, ["decode", "input"])
    printed = output(site).read_text()
    if timing.rows != len(lines) or '{"reject"' in printed:
        raise Stuck(f"not all of {len(lines)} were decoded: {printed[-400:]}")
    return timing.seconds


def seconds_each(site: Site, samples: list[Sample], total_bytes: int) -> float:
    opening = [compact(it) + "\n" for it in samples[0].lines]
    variants = [compact(it.lines[-1]) + "\n" for it in samples]
    lines = variants * (1 + total_bytes // sum(map(len, variants)))
    return decode(site, opening + lines) / len(lines)


def line(site: Site, title: str, total_bytes: int, seed: int) -> list[str]:
    cells, per_byte = [], []
    for scale in SCALES:
        samples = scaled(MAKERS[title], Random(seed), scale)
        seconds, size = seconds_each(site, samples, total_bytes), samples[0].size
        cells.append(f"{number(seconds * 1e6)} ({size:,})")
        per_byte.append(seconds / size)
    is_in_step = max(per_byte) <= SLACK * per_byte[0]
    return [title, *cells, "yes" if is_in_step else "**no**"]


def markdown(total_bytes: int, seed: int) -> str:
    with ExitStack() as cleanup:
        site = Site(cleanup)
        site.configure((ROOT / "examples/culvert.toml").read_text())
        lines = [line(site, it, total_bytes, seed) for it in MAKERS]
    head = ["µs a message (bytes)", *(f"{it}× the size" for it in SCALES), "In step"]
    return table(head, lines)
