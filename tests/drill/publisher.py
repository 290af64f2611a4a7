"""An MQTT 3.1.1 publisher that records which messages the broker acknowledged."""

import json
import socket
import time
from collections.abc import Sequence
from threading import Condition

from .fleet import Reading
from .process import Stuck, within

CONNECT = b"\x10\x11\x00\x04MQTT\x04\x02\x00\x00\x00\x05fleet"
CONNACK = b"\x20\x02\x00\x00"
PUBACK = b"\x40\x02"
WINDOW = 2_000
BURSTS_PER_SECOND = 4


def _packet(reading: Reading, number: int) -> bytes:
    topic = reading.topic().encode()
    payload = json.dumps({"ts": reading.time, **reading.metrics()}).encode()
    body = len(topic).to_bytes(2) + topic + number.to_bytes(2) + payload
    high, low = divmod(len(body), 128)
    return bytes([0x32, low | 128, high] if high else [0x32, low]) + body


class Publisher:
    def __init__(self, port: int) -> None:
        self.acknowledged: list[Reading] = []
        self._port = port
        self._sent = Condition()

    def publish(self, readings: Sequence[Reading], seconds: float = 0) -> None:
        """Spreads the readings over that time, in bursts for the faults to strike."""
        bursts = max(int(seconds * BURSTS_PER_SECOND), 1)
        started = time.monotonic()
        for burst in range(bursts):
            time.sleep(max(started + burst / BURSTS_PER_SECOND - time.monotonic(), 0))
            first, end = (len(readings) * it // bursts for it in (burst, burst + 1))
            for at in range(first, end, WINDOW):
                self._deliver(readings[at : min(at + WINDOW, end)])

    def await_burst(self) -> None:
        with self._sent:
            self._sent.wait(1)

    def _deliver(self, readings: Sequence[Reading]) -> None:
        pending = dict(enumerate(readings, 1))
        if not within(120, lambda: self._attempt(pending)):
            raise Stuck("the MQTT broker acknowledged nothing for two minutes")

    def _attempt(self, pending: dict[int, Reading]) -> bool:
        packets = b"".join(_packet(it, number) for number, it in pending.items())
        try:
            with (
                socket.create_connection(("127.0.0.1", self._port), 30) as link,
                link.makefile("rb") as answers,
            ):
                link.sendall(CONNECT)
                if answers.read(4) != CONNACK:
                    return False
                link.sendall(packets)
                with self._sent:
                    self._sent.notify_all()
                while pending:
                    answer = answers.read(4)
                    if len(answer) < 4 or answer[:2] != PUBACK:
                        return False
                    self.acknowledged.append(pending.pop(int.from_bytes(answer[2:])))
                link.sendall(b"\xe0\x00")
        except OSError:
            pass
        return not pending
