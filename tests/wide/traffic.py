"""Messages that the peers' work lacks."""

import json
from collections.abc import Iterable
from random import Random

from ..peers.brokers import Mosquitto
from ..peers.wire import Packets, packet_id, publish
from ..peers.work import Row, Work

Message = tuple[str, str]


def packets(messages: Iterable[Message]) -> Packets:
    """Pads the payloads with spaces, since a sender needs packets of one size."""
    made = list(messages)
    size = max(len(topic) + len(payload) for topic, payload in made)
    each = (
        publish(
            topic, payload.ljust(size - len(topic)), packet_id(at), Mosquitto.version
        )
        for at, (topic, payload) in enumerate(made)
    )
    return Packets(b"".join(each), len(made))


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def channels(random: Random, count: int) -> dict[str, float]:
    return {f"channel_{it:04}": random.randrange(10_000) / 10 for it in range(count)}


def spoil(random: Random, payload: str) -> str:
    """Cuts it short, or gives it a date that can be read two ways."""
    if random.random() < 0.8:
        return payload[: random.randrange(2, len(payload) - 1)]
    return f'{{"ts":"0{random.randrange(1, 5)}/07/2024 08:15","water_mm":1}}'


def more_metrics(random: Random) -> str:
    return compact(channels(random, 53))[1:-1]


def long_text(random: Random) -> str:
    return f'"trace":"{random.randbytes(555).hex()}"'


class Enlarged(Work):
    """Each message also has one of `extras`, which are JSON members."""

    def __init__(self, size: int, extras: list[str]) -> None:
        super().__init__(size)
        # A sender needs packets of one size.
        width = max(map(len, extras))
        self._extras = [it.ljust(width) for it in extras]

    def message(self, number: int) -> Message:
        topic, payload = super().message(number)
        extra = self._extras[number % len(self._extras)]
        return topic, f"{payload[:-1]},{extra}}}"


class Revised(Work):
    """The same sensors and times, with another water level in some readings."""

    def __init__(self, original: Work, numbers: range) -> None:
        super().__init__(0, original.sensors)
        self.first_time, self._numbers = original.first_time, numbers

    def row(self, number: int) -> Row:
        sensor, at, tilt, is_open, water, temperature, volts = super().row(number)
        water += number in self._numbers
        return sensor, at, tilt, is_open, water, temperature, volts
