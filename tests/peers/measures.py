"""One run of one side. Each gives its figures by name, after checking the rows."""

import os
import statistics
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from ..acceptance.site import Site
from ..drill.process import Stuck
from . import usage
from .brokers import PATIENCE, Mosquitto, Sender, StandIn
from .rows import Rows
from .sides import Side
from .wire import Packets
from .work import SENSORS, Work

STEADY_RATE = 1_000
SAMPLE_EVERY = 7
LATENCY_POLL = 0.002

Figures = dict[str, float]


@dataclass
class Run:
    side: Side
    broker: Mosquitto | StandIn
    rows: Rows
    work: Work

    def packets(self, start: int, count: int) -> Packets:
        return self.work.packets(range(start, start + count), self.broker.version)

    def start(self) -> Sender:
        """Stores a reading from each sensor, so that no start-up is timed."""
        self.side.start()
        sender = self.broker.await_subscriber()
        sender.deliver(self.packets(0, self.work.sensors))
        self.rows.await_all(self.work.sensors)
        self.side.await_rest()
        return sender

    def cpu_seconds(self) -> Figures:
        servers = {
            "mosquitto": self.side.site.mosquitto.pid,
            "kafka": int(os.environ["STACK_KAFKA_PID"]),
            "postgres": int(os.environ["STACK_POSTGRES_PID"]),
        }
        used = {name: usage.cpu_seconds(pid) for name, pid in servers.items()}
        return used | {"own": self.side.cpu_seconds(), "harness": time.process_time()}


class Bench:
    def __init__(self, messages: int, steady_seconds: int, idle_seconds: int) -> None:
        self._messages, self._idle_seconds = messages, idle_seconds
        self._steady_messages = steady_seconds * STEADY_RATE
        self._work = Work(SENSORS + max(messages, self._steady_messages))

    @contextmanager
    def _run(
        self,
        kind: type[Side],
        source: type[Mosquitto | StandIn],
        rows_expected: int,
        is_off_machine: bool = False,
    ) -> Iterator[Run]:
        with ExitStack() as cleanup:
            site = Site(cleanup, *Mosquitto.SETTINGS)
            broker = source(site)
            side = kind(site, broker.port, is_off_machine)
            run = Run(side, broker, Rows(side, self._work), self._work)
            try:
                yield run
            finally:
                side.expect_alive()
            run.rows.check(rows_expected)

    def ceiling(self) -> Figures:
        numbers = range(SENSORS, SENSORS + self._messages)
        packets = self._work.packets(numbers, Mosquitto.version)
        with ExitStack() as cleanup:
            broker = Mosquitto(Site(cleanup, *Mosquitto.SETTINGS))
            before = time.process_time()
            rate = self._messages / broker.time_alone(packets)
            used = time.process_time() - before
            return {"rate": rate, "harness_us": used * 1e6 / self._messages}

    def through_mosquitto(self, kind: type[Side]) -> Figures:
        return self._flood(kind, Mosquitto)

    def off_machine(self, kind: type[Side]) -> Figures:
        return self._flood(kind, StandIn)

    def _flood(self, kind: type[Side], source: type[Mosquitto | StandIn]) -> Figures:
        total = SENSORS + self._messages
        with self._run(kind, source, total, source is StandIn) as run:
            packets, sender = run.packets(SENSORS, self._messages), run.start()
            before, started_at = run.cpu_seconds(), time.monotonic()
            sender.deliver(packets)
            sending = time.process_time() - before["harness"]
            seconds = run.rows.await_all(total) - started_at
            at_last_row = run.cpu_seconds()
            # Judging the last readings and saving state are part of the work.
            run.side.await_rest()
            after = at_last_row | {"own": run.side.cpu_seconds()}
            used = {name: after[name] - before[name] for name in after}
            cpu = {
                f"{name}_us": it * 1e6 / self._messages
                for name, it in (used | {"sender": sending}).items()
            }
            return {"rate": self._messages / seconds, "mib": run.side.peak_mib(), **cpu}

    def catch_up(self, kind: type[Side]) -> Figures:
        total = SENSORS + self._messages
        with self._run(kind, StandIn, total) as run:
            run.side.start_without_sink()
            sender = run.broker.await_subscriber()
            sender.deliver(run.packets(0, SENSORS))
            sender.deliver(run.packets(SENSORS, self._messages))
            run.side.await_rest()
            run.side.start()
            # From the first commit, so that neither start-up nor joining a group is timed.
            remaining, started_at = total - run.rows.await_first(), time.monotonic()
            if remaining < total / 2:
                raise Stuck("too few messages: the first commits held most of them")
            before = run.cpu_seconds()
            seconds = run.rows.await_all(total) - started_at
            cpu = {
                f"{name}_us": (it - before[name]) * 1e6 / remaining
                for name, it in run.cpu_seconds().items()
            }
            return {"rate": remaining / seconds, **cpu}

    def latency(self, kind: type[Side]) -> Figures:
        total = SENSORS + self._steady_messages
        with self._run(kind, Mosquitto, total) as run, ThreadPoolExecutor() as threads:
            packets, sender = run.packets(SENSORS, self._steady_messages), run.start()
            samples: deque[tuple[int, float]] = deque()
            publisher = threads.submit(_publish_steadily, sender, packets, samples)
            waiting: dict[int, float] = {}
            delays: list[float] = []
            while not publisher.done() or samples or waiting:
                time.sleep(LATENCY_POLL)
                waiting.update(samples.popleft() for _ in range(len(samples)))
                if not waiting:
                    continue
                seen, now = run.rows.visible(list(waiting)), time.monotonic()
                if now - min(waiting.values()) > PATIENCE:
                    raise Stuck(f"{kind.name} never stored reading {min(waiting)}")
                delays += [(now - waiting.pop(number)) * 1e3 for number in seen]
            publisher.result()
            run.rows.await_all(total)
            run.side.await_rest()
            return {
                "median_ms": statistics.median(delays),
                "p95_ms": statistics.quantiles(delays, n=20)[-1],
                "mib": run.side.peak_mib(),
            }

    def idle(self, kind: type[Side]) -> Figures:
        with self._run(kind, Mosquitto, SENSORS) as run:
            run.start()
            before, started_at = run.side.cpu_seconds(), time.monotonic()
            time.sleep(self._idle_seconds)
            used = run.side.cpu_seconds() - before
            return {"percent": 100 * used / (time.monotonic() - started_at)}


def _publish_steadily(
    sender: Sender, packets: Packets, samples: deque[tuple[int, float]]
) -> None:
    """Notes the number and the time of some of the messages."""
    started_at = time.monotonic()
    for index in range(packets.count):
        time.sleep(max(started_at + index / STEADY_RATE - time.monotonic(), 0))
        if index % SAMPLE_EVERY == 0:
            samples.append((SENSORS + index, time.monotonic()))
        sender.send(packets.between(index, index + 1))
