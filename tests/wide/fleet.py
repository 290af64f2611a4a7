"""A seeded city: LoRaWAN devices in scattered chambers, with trips, gaps and rejects."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from .traffic import Message, spoil

INTERVAL_SECONDS = 1_200
DISTRICTS = 8
# Every city is as dense, so that a map window holds about as many assets.
SPACING_DEG = 0.001
GAPS, TRIPS, REJECTS = 0.01, 0.005, 0.05
FLAT_BATTERY_EVERY, UNREGISTERED_EVERY = 97, 53


@dataclass(frozen=True)
class Size:
    sensors: int
    turns: int
    """Readings from each."""

    def __str__(self) -> str:
        return f"{self.sensors:,} sensors × {self.turns:,} readings"


@dataclass(frozen=True)
class Chamber:
    asset_id: str
    device_id: str
    district: str
    lon: float
    lat: float
    is_registered: bool


class Fleet:
    def __init__(self, size: Size, seed: int) -> None:
        self.size, self._random = size, Random(seed)
        self.width_deg: float = SPACING_DEG * size.sensors**0.5
        self.chambers = [self._chamber(it) for it in range(size.sensors)]
        self.registered = [it for it in self.chambers if it.is_registered]
        self.readings = self.rejects = 0

    def _chamber(self, number: int) -> Chamber:
        east, north = self._random.random(), self._random.random()
        return Chamber(
            f"K{number:06}",
            self._random.randbytes(8).hex(),
            f"ward-{int(east * DISTRICTS)}",
            round(10 + east * self.width_deg, 6),
            round(53 + north * self.width_deg, 6),
            number % UNREGISTERED_EVERY > 0,
        )

    def register(self, street: str) -> str:
        """As CSV, with the assets named after the street."""
        head = "asset_id,device_id,district,lon,lat,name,depth_mm,sensor_height_mm\n"
        return head + "".join(
            f"{it.asset_id},{it.device_id},{it.district},{it.lon},{it.lat},{street} {at},2400,2250\n"
            for at, it in enumerate(self.registered)
        )

    def history(self) -> Iterator[Message]:
        """It ends now. Readings and rejects are counted as they are made."""
        chance, turns = self._random.random, self.size.turns
        first_time = int(time.time()) - turns * INTERVAL_SECONDS
        for turn in range(turns):
            for at, it in enumerate(self.chambers):
                if 0 < turn < turns - 1 and chance() < GAPS:
                    continue
                topic = f"city/manholes/{it.district}/{it.device_id}/telemetry"
                seconds = first_time + (turn + 1) * INTERVAL_SECONDS - at % 600
                tilt = 70 if turn and chance() < TRIPS else 1 + chance()
                volts = 3.6 if at % FLAT_BATTERY_EVERY != 1 else 2.8
                payload = (
                    f'{{"ts":{seconds},"frame_count":{turn},"tilt_deg":{tilt:.1f},'
                    f'"distance_mm":{1900 + 40 * chance():.0f},"temp_c":{8 + chance():.1f},'
                    f'"battery_v":{volts},"rssi_dbm":{-80 - 30 * chance():.0f}}}'
                )
                self.readings += 1
                yield topic, payload
                if chance() < REJECTS:
                    self.rejects += 1
                    yield topic, spoil(self._random, payload)
