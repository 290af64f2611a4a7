"""Just enough MQTT, handled in runs of like packets: Python is too slow to visit each."""

import socket
from collections.abc import Iterator
from dataclasses import dataclass

CONNECT, CONNACK, PUBLISH, PUBACK = 0x10, 0x20, 0x32, 0x40
SUBSCRIBE, SUBACK, PINGREQ, PINGRESP = 0x82, 0x90, 0xC0, 0xD0
NO_PROPERTIES = b"\0"
CLEAN_START = 2


def packet(kind: int, body: bytes) -> bytes:
    high, low = divmod(len(body), 128)
    return bytes([kind, low | 128, high] if high else [kind, low]) + body


def text(words: str) -> bytes:
    return len(words).to_bytes(2) + words.encode()


def connect(client_id: str, version: int) -> bytes:
    largest_receive_maximum = b"\x03\x21\xff\xff" if version == 5 else b""
    head = text("MQTT") + bytes([version, CLEAN_START, 0, 0])
    return packet(CONNECT, head + largest_receive_maximum + text(client_id))


def packet_id(number: int) -> int:
    return number % 65_535 + 1


def publish(topic: str, payload: str, identifier: int, version: int) -> bytes:
    properties = NO_PROPERTIES if version == 5 else b""
    body = text(topic) + identifier.to_bytes(2) + properties + payload.encode()
    return packet(PUBLISH, body)


@dataclass(frozen=True)
class Packets:
    """Packets of one kind and size, end to end."""

    data: bytes
    count: int

    @property
    def kind(self) -> int:
        return self.data[0]

    @property
    def size(self) -> int:
        return len(self.data) // self.count

    @property
    def first_body(self) -> bytes:
        return self.data[_head_size(self.data) : self.size]

    def between(self, start: int, stop: int) -> memoryview:
        return memoryview(self.data)[start * self.size : stop * self.size]

    def acknowledgements(self) -> bytearray:
        """For PUBLISH packets whose topics are equally long."""
        id_at = _head_size(self.data) + 2 + int.from_bytes(self.first_body[:2])
        acks = bytearray(packet(PUBACK, b"id") * self.count)
        acks[2::4] = self.data[id_at :: self.size]
        acks[3::4] = self.data[id_at + 1 :: self.size]
        return acks


def _head_size(data: bytes) -> int:
    """No packet here is over 16 KiB."""
    return 3 if data[1] & 128 else 2


class Reader:
    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._buffer = memoryview(bytearray(4 << 20))
        self._rest = b""

    def read(self) -> Iterator[Packets]:
        """Waits for bytes, and gives the packets that they complete."""
        size = self._link.recv_into(self._buffer)
        if not size:
            raise ConnectionError("the other end closed the connection")
        data = self._rest + self._buffer[:size]
        while len(data) >= 2 and len(data) >= (head := _head_size(data)):
            size = head + (data[1] & 127) + (data[2] * 128 if head == 3 else 0)
            count = len(data) // size
            for at in range(head):
                column = data[at : count * size : size]
                count -= len(column.lstrip(column[:1]))
            if not count:
                break
            yield Packets(data[: count * size], count)
            data = data[count * size :]
        self._rest = data
