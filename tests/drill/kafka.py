"""A Kafka cluster whose clients reach every broker through a proxy."""

import socket
import struct
from contextlib import ExitStack
from functools import partial
from io import BytesIO
from pathlib import Path

from .process import Process, free_port, serve
from .proxy import Proxy

# The brokers are started again and again, so a quick start matters more than peak speed.
JVM = "-Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1"


class Kafka:
    def __init__(self, cleanup: ExitStack, directory: Path, size: int) -> None:
        self._ports = [free_port() for _ in range(size)]
        self.proxies = [Proxy(port) for port in self._ports]
        self.bootstrap = ",".join(f"127.0.0.1:{it.port}" for it in self.proxies)
        self.brokers: list[Process] = []
        controllers = [free_port() for _ in range(size)]
        voters = ",".join(f"{n}@127.0.0.1:{it}" for n, it in enumerate(controllers))
        for node, port in enumerate(self._ports):
            peers = f"PEERS://127.0.0.1:{free_port()}"
            broker = serve(
                "kafka",
                directory / f"kafka-{node}",
                port,
                controllers[node],
                f"node.id={node}",
                f"controller.quorum.voters={voters}",
                f"listeners=PLAINTEXT://127.0.0.1:{port},{peers},CONTROLLER://127.0.0.1:{controllers[node]}",
                f"advertised.listeners=PLAINTEXT://127.0.0.1:{self.proxies[node].port},{peers}",
                "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,PEERS:PLAINTEXT,CONTROLLER:PLAINTEXT",
                "inter.broker.listener.name=PEERS",
                f"offsets.topic.replication.factor={size}",
                f"transaction.state.log.replication.factor={size}",
                f"transaction.state.log.min.isr={min(size, 2)}",
                f"min.insync.replicas={min(size, 2)}",
                "broker.heartbeat.interval.ms=500",
                "broker.session.timeout.ms=4000",
                "log.cleaner.dedupe.buffer.size=16777216",
                STACK_KAFKA_JVM=JVM,
            )
            cleanup.callback(broker.close)
            self.brokers.append(broker)

    def await_ready(self) -> None:
        for node, broker in enumerate(self.brokers):
            broker.await_ready(partial(self._sees_all, node))

    def _sees_all(self, node: int) -> bool:
        return self._ask(node, "none")[0] == len(self.brokers)

    def leader(self, topic: str) -> int | None:
        """The broker that leads the topic's first partition."""
        answers = (self._ask(node, topic)[1] for node in range(len(self.brokers)))
        return next((leader for leader in answers if leader >= 0), None)

    def _ask(self, node: int, topic: str) -> tuple[int, int]:
        """The number of live brokers and a leader, or -1, from a Metadata v4 request."""
        request = struct.pack(">hhihih", 3, 4, 0, 0, 1, len(topic))
        request += topic.encode() + b"\0"
        try:
            with socket.create_connection(("127.0.0.1", self._ports[node]), 2) as link:
                link.sendall(struct.pack(">i", len(request)) + request)
                with link.makefile("rb") as stream:
                    return _read_metadata(stream.read(int.from_bytes(stream.read(4))))
        except OSError:
            return 0, -1


def _read_metadata(answer: bytes) -> tuple[int, int]:
    stream = BytesIO(answer)

    def number(size: int) -> int:
        return int.from_bytes(stream.read(size), signed=True)

    def skip_text() -> None:
        stream.read(max(number(2), 0))

    stream.read(8)  # correlation id, throttle time
    brokers = number(4)
    for _ in range(brokers):
        stream.read(4)  # id
        skip_text()  # host
        stream.read(4)  # port
        skip_text()  # rack
    skip_text()  # cluster id
    stream.read(10)  # controller, topic count, error
    skip_text()  # topic
    stream.read(1)  # is internal
    leaders = {}
    for _ in range(number(4)):
        stream.read(2)  # error
        partition = number(4)
        leaders[partition] = number(4)
        stream.read(4 * number(4))  # replicas
        stream.read(4 * number(4))  # in-sync replicas
    return brokers, leaders.get(0, -1)
