"""The readings that both sides carry. Each is known by its number."""

import time
from functools import cache

from .wire import Packets, packet_id, publish

SENSORS = 1_000
INTERVAL_SECONDS = 60
FILTER = "city/manholes/+/+/telemetry"
METRICS = {
    "tilt_deg": "float8",
    "cover_open": "boolean",
    "water_mm": "integer",
    "temp_c": "float8",
    "battery_v": "float8",
}
ID_PREFIX, ID_DIGITS = "MH-", 8

# Always 125 bytes, so that packets can be cut and counted without being read.
PAYLOAD = (
    '{{"sensor_id":"{}","ts":{},"tilt_deg":{:.2f},"cover_open":false,'
    '"water_mm":{},"temp_c":{:.2f},"battery_v":{:.2f}}}'
)

Row = tuple[str, int, float, bool, int, float, float]


class Work:
    """A reading a minute from each sensor, ending about now."""

    def __init__(self, size: int, sensors: int = SENSORS) -> None:
        self.sensors = sensors
        self.first_time = int(time.time()) - size // sensors * INTERVAL_SECONDS
        self.packets = cache(self._packets)

    def row(self, number: int) -> Row:
        turn, sensor = divmod(number, self.sensors)
        noise = number * 2_654_435_761 >> 7
        return (
            f"{ID_PREFIX}{sensor:0{ID_DIGITS}}",
            self.first_time + turn * INTERVAL_SECONDS,
            (100 + sensor % 200 + noise % 41) / 100,
            False,
            200 + sensor % 300 + noise % 23,
            (1100 + sensor % 400 + noise % 97) / 100,
            (355 + sensor % 10 + noise % 3) / 100,
        )

    def key_sql(self, number: str) -> tuple[str, str]:
        """The first two values of `row`, from an SQL expression for the number."""
        return (
            f"'{ID_PREFIX}' || lpad(mod({number}, {self.sensors})::text, {ID_DIGITS}, '0')",
            f"{self.first_time}::bigint + {number} / {self.sensors} * {INTERVAL_SECONDS}",
        )

    def message(self, number: int) -> tuple[str, str]:
        sensor, at, tilt, _, *others = self.row(number)
        topic = f"city/manholes/north/{sensor}/telemetry"
        return topic, PAYLOAD.format(sensor, at, tilt, *others)

    def _packets(self, numbers: range, version: int) -> Packets:
        made = (publish(*self.message(it), packet_id(it), version) for it in numbers)
        return Packets(b"".join(made), len(numbers))
