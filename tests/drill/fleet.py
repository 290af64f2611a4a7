"""The seeded readings: manhole covers that report each minute, trip and flood."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

# 2025-01-31T23:00:00Z, so that the readings cross into a second monthly partition.
START = 1_738_364_400
HIGH_WATER_MM = 1200
DISTRICTS = ("north", "harbour", "old-town", "south")


class Reading(NamedTuple):
    sensor: str
    district: str
    time: int
    sample: int  # unique, so a row stored under the wrong key can be traced
    tilt_deg: float
    cover_open: bool
    water_mm: int

    def topic(self) -> str:
        return f"city/manholes/{self.district}/{self.sensor}/telemetry"

    def metrics(self) -> dict[str, float]:
        return {
            "sample": self.sample,
            "tilt_deg": self.tilt_deg,
            "cover_open": self.cover_open,
            "water_mm": self.water_mm,
        }


def _cover(random: Random) -> Iterator[bool]:
    while True:
        yield from [False] * random.randint(25, 250)
        yield from [True] * random.randint(1, 6)


def _water(random: Random) -> Iterator[int]:
    while True:
        for _ in range(random.randint(30, 400)):
            yield random.randint(240, 260)
        flood = range(300, HIGH_WATER_MM + random.randint(150, 400), 120)
        yield from flood
        yield from reversed(flood)


def generate(seed: int, count: int) -> list[Reading]:
    """Every cover ends lifted: those alarms show that the rules have seen everything."""
    random = Random(f"fleet {seed}")
    size = min(max(count // 200, 1), 1000)
    names = [f"MH-{number:04}" for number in range(size)]
    covers = [_cover(random) for _ in names]
    waters = [_water(random) for _ in names]
    readings = []
    for sample in range(count):
        minute, number = divmod(sample, size)
        left = (count - 1 - sample) // size
        is_open = left == 0 or (left > 5 and next(covers[number]))
        tenths = random.randint(600, 850) if is_open else random.randint(18, 24)
        readings.append(
            Reading(
                names[number],
                DISTRICTS[number % len(DISTRICTS)],
                START + 60 * minute + number % 60,
                sample,
                tenths / 10,
                is_open,
                next(waters[number]),
            )
        )
    return readings
