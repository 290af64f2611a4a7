"""Watches `culvert run all` under steady traffic, and fails unless its memory is flat.

Run it under tests/stack/with. A sensor's state grows for its first six minutes,
so a much shorter run than the default may fail for that alone.
"""

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event
from typing import NamedTuple

from ..acceptance.console_kit import Console, import_assets
from ..acceptance.site import Site
from ..drill.process import Stuck, run_as_program
from ..peers import kafka, usage
from ..peers.brokers import Mosquitto, Sender
from ..peers.measures import STEADY_RATE
from ..peers.report import number, table
from ..peers.wire import packet_id, publish
from ..peers.work import SENSORS, Work

BURST = 10
# Primes, so that they fall on every sensor.
REJECT_EVERY, TRIP_EVERY = 499, 4_999
PARTS = 5
MOST_GROWTH = 0.05


class Sample(NamedTuple):
    at: float
    cpu_seconds: float
    mib: float
    threads: int
    files: int


def take_sample(pid: int) -> Sample:
    return Sample(
        time.monotonic(),
        usage.cpu_seconds(pid),
        usage.resident_mib(pid),
        usage.threads(pid),
        usage.open_files(pid),
    )


def packets(work: Work, numbers: range) -> Iterator[bytes]:
    for it in numbers:
        topic, payload = work.message(it)
        if (it + 1) % TRIP_EVERY == 0:
            payload = payload.replace("false", "true")
        yield publish(topic, payload, packet_id(it), Mosquitto.version)
        if (it + 1) % REJECT_EVERY == 0:
            yield publish(topic, payload[:-9], packet_id(it), Mosquitto.version)


def send(sender: Sender, work: Work, readings: int, stop: Event) -> None:
    """Packets are made as they are due, so that the harness stays small."""
    started_at = time.monotonic()
    for first in range(0, readings, BURST):
        if stop.wait(started_at + first / STEADY_RATE - time.monotonic()):
            return
        sender.send(b"".join(packets(work, range(first, first + BURST))))


def browse(console: Console, work: Work, stop: Event) -> None:
    """Each second it asks for the alarms and one other thing, and acknowledges."""

    def ask(path: str, body: object = None) -> None:
        answer = console.ask(f"api/{path}", body=body)
        if answer.status != 200:
            raise Stuck(f"{path} gave {answer.status}: {answer.text}")

    paths = [
        "site",
        "assets?bbox=10,53.6,10.01,53.61",
        "clusters?cell=0.01",
        "history?asset={}",
        "history.csv?asset={}",
        "alarm-history?asset={}",
        "maintenance",
        "pipeline",
    ]
    for turn, path in enumerate(itertools.cycle(paths)):
        if stop.wait(1):
            return
        ask(path.format(work.row(turn)[0]))
        for alarm in console.rows("alarms?limit=51"):
            if not alarm["acknowledged_at"]:
                action = {"action": "acknowledge", "by": "soak"}
                ask("actions", action | {"episode_id": alarm["episode_id"]})


def register(site: Site, work: Work) -> None:
    ids = (work.row(it)[0] for it in range(SENSORS))
    assets = [
        (asset, "north", 10 + at % 32 / 1e3, 53.6 + at // 32 / 1e3, f"Street {at}")
        for at, asset in enumerate(ids)
    ]
    import_assets(site, assets)


def soak(site: Site, seconds: int) -> list[Sample]:
    readings = seconds * STEADY_RATE
    work, broker = Work(readings), Mosquitto(site)
    site.culvert("migrate")
    register(site, work)
    console = Console(site, "all")
    service, sender = console.service, broker.await_subscriber()
    samples: list[Sample] = []
    stop = Event()
    with ThreadPoolExecutor() as threads:
        sending = threads.submit(send, sender, work, readings, stop)
        browsing = threads.submit(browse, console, work, stop)
        try:
            while not sending.done() and not browsing.done():
                service.expect_alive()
                samples.append(take_sample(service.pid))
                time.sleep(1)
        finally:
            stop.set()
        sending.result()
        browsing.result()
    for rows, count in {
        "observations": readings,
        "rejects": readings // REJECT_EVERY,
        "alerts WHERE kind = 'cover_tripped'": readings // TRIP_EVERY,
    }.items():
        site.expect(f"SELECT count(*) FROM culvert.{rows}", (count,))
    return samples


def median_mib(samples: list[Sample]) -> float:
    return statistics.median(it.mib for it in samples)


def line(part: list[Sample], started_at: float) -> list[str]:
    first, last = part[0], part[-1]
    busy = (last.cpu_seconds - first.cpu_seconds) / (last.at - first.at)
    return [
        f"{(first.at - started_at) / 60:.1f} to {(last.at - started_at) / 60:.1f}",
        number(median_mib(part)),
        number(max(it.mib for it in part)),
        str(max(it.threads for it in part)),
        str(max(it.files for it in part)),
        f"{busy:.1%}",
    ]


def judge(samples: list[Sample]) -> None:
    cuts = (len(samples) * it // PARTS for it in range(PARTS + 1))
    parts = [samples[start:stop] for start, stop in itertools.pairwise(cuts)]
    head = ["Minutes", "Median MiB", "Most MiB", "Threads", "Open files", "Of a core"]
    print(table(head, [line(part, samples[0].at) for part in parts]))
    # The first fifth fills the buffers and the sensors' state.
    growth = median_mib(parts[-1]) / median_mib(parts[1]) - 1
    print(f"\nMemory changed by {growth:+.1%} from the second fifth to the last.")
    if growth > MOST_GROWTH:
        sys.exit(f"That is not flat: the limit is {MOST_GROWTH:+.0%}.")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tests.long.soak", description=__doc__
    )
    parser.add_argument("--minutes", type=float, default=30, help="(%(default)s)")
    seconds = round(parser.parse_args().minutes * 60)
    if seconds < 3 * PARTS:
        parser.error("that is too short to sample")
    with ExitStack() as cleanup:
        site = Site(cleanup, *Mosquitto.SETTINGS)
        cleanup.callback(kafka.delete_topics, site.name)
        samples = soak(site, seconds)
    print(f"All {seconds * STEADY_RATE:,} readings were stored.\n")
    judge(samples)


if __name__ == "__main__":
    run_as_program(main)
