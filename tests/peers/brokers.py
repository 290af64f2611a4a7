"""The two ways that messages reach a side: through Mosquitto, or from a stand-in for it."""

import socket
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Condition, Thread

from ..acceptance.site import Site
from ..drill.process import Stuck, within
from . import wire
from .wire import Packets, Reader, packet
from .work import FILTER

WINDOW = 10_000
PATIENCE = 60
# A wake-up costs more than the acknowledgements that it finds.
SENDER_REST = 0.002
# Mosquitto is fastest when its subscriber reads seldom.
SUBSCRIBER_REST = 0.01


class Sender:
    """Keeps a window of ready-made packets in flight on one connection."""

    def __init__(
        self,
        link: socket.socket,
        answer: Callable[["Sender", Packets], None] = lambda *_: None,
    ) -> None:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link, self._answer = link, answer
        self._lock = Condition()
        self._packets: Packets | None = None
        self._sent = self._acknowledged = 0
        Thread(target=self._listen, daemon=True).start()

    def send(self, data: bytes | memoryview) -> None:
        with self._lock:
            self._link.sendall(data)

    def deliver(self, packets: Packets) -> None:
        """Returns once all are acknowledged."""
        with self._lock:
            self._packets, self._sent, self._acknowledged = packets, 0, 0
            self._advance(0)
            while (before := self._acknowledged) < packets.count:
                if not self._lock.wait(PATIENCE) and self._acknowledged == before:
                    raise Stuck(f"only {before} of {packets.count} were acknowledged")

    def _advance(self, acknowledged: int) -> None:
        with self._lock:
            if not self._packets:
                return
            self._acknowledged += acknowledged
            stop = min(self._acknowledged + WINDOW, self._packets.count)
            self.send(self._packets.between(self._sent, stop))
            self._sent = stop
            if self._acknowledged >= self._packets.count:
                self._packets = None
                self._lock.notify()

    def _listen(self) -> None:
        reader = Reader(self._link)
        with self._link, suppress(OSError):
            while True:
                for run in reader.read():
                    if run.kind == wire.PUBACK:
                        self._advance(run.count)
                    else:
                        self._answer(self, run)
                time.sleep(SENDER_REST)


class Mosquitto:
    """The site's own broker, and a publisher on it."""

    # MQTT 5 would hold the publisher to Mosquitto's window of 20.
    version = 4
    SETTINGS = ("log_type error", "log_type warning", "log_type subscribe")

    def __init__(self, site: Site) -> None:
        self.port = site.mqtt_port
        self._log = site.mosquitto.log
        self.sender = Sender(socket.create_connection(("127.0.0.1", self.port)))
        self.sender.send(wire.connect("publisher", self.version))

    @staticmethod
    def release() -> str:
        usage = subprocess.run(["mosquitto", "-h"], capture_output=True, check=False)
        return usage.stdout.decode().split()[2]

    def await_subscriber(self) -> Sender:
        if not within(PATIENCE, lambda: FILTER in self._log.read_text()):
            raise Stuck("nothing subscribed to Mosquitto")
        return self.sender

    def time_alone(self, packets: Packets) -> float:
        """Seconds to carry the packets to a subscriber that only acknowledges."""
        with (
            socket.create_connection(("127.0.0.1", self.port), PATIENCE) as link,
            ThreadPoolExecutor() as threads,
        ):
            request = b"id" + wire.NO_PROPERTIES + wire.text(FILTER) + b"\x01"
            link.sendall(wire.connect("ceiling", 5) + packet(wire.SUBSCRIBE, request))
            sender, started_at = self.await_subscriber(), time.monotonic()
            subscriber = threads.submit(_acknowledge, link, packets.count)
            sender.deliver(packets)
            subscriber.result()
            return time.monotonic() - started_at


def _acknowledge(link: socket.socket, count: int) -> None:
    reader = Reader(link)
    while count > 0:
        time.sleep(SUBSCRIBER_REST)
        for run in reader.read():
            if run.kind == wire.PUBLISH:
                link.sendall(run.acknowledgements())
                count -= run.count


class StandIn:
    """Stands for a broker on another host: it speaks MQTT 5 and does no work for a message."""

    version = 5

    def __init__(self, site: Site) -> None:
        self._server = site.cleanup.enter_context(
            socket.create_server(("127.0.0.1", 0))
        )
        site.cleanup.callback(self._server.shutdown, socket.SHUT_RDWR)
        self.port: int = self._server.getsockname()[1]
        self._subscribers: list[Sender] = []
        Thread(target=self._accept, daemon=True).start()

    def await_subscriber(self) -> Sender:
        if not within(PATIENCE, lambda: self._subscribers):
            raise Stuck("nothing subscribed to the stand-in broker")
        return self._subscribers[-1]

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                Sender(self._server.accept()[0], self._answer)

    def _answer(self, client: Sender, run: Packets) -> None:
        body = run.first_body
        if run.kind == wire.CONNECT:
            has_session = bool(self._subscribers) and not body[7] & wire.CLEAN_START
            accepted = bytes([has_session, 0]) + wire.NO_PROPERTIES
            client.send(packet(wire.CONNACK, accepted))
        elif run.kind == wire.PINGREQ:
            client.send(packet(wire.PINGRESP, b"") * run.count)
        elif run.kind == wire.SUBSCRIBE:
            grants, filters = b"", body[3 + body[2] :]
            while filters:
                grants += b"\x01"
                filters = filters[3 + int.from_bytes(filters[:2]) :]
            client.send(packet(wire.SUBACK, body[:2] + wire.NO_PROPERTIES + grants))
            if FILTER.encode() in body:
                self._subscribers.append(client)
