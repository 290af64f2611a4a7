"""Deals the faults into rounds, and plays a round while readings flow."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import cycle
from random import Random
from time import sleep

from .faults import Blow, Kind
from .fleet import Reading
from .site import Site

ROUND_SIZES = (1, 3, 4, 8, 8, 8, 8, 8)


@dataclass(frozen=True)
class Fault:
    kind: Kind
    delay: float
    seconds: float
    seed: int


def plan(seed: int, kinds: Sequence[Kind], count: int) -> list[list[Fault]]:
    """Deals from shuffled decks, so every kind is used once `count` reaches their number."""
    random = Random(f"faults {seed}")
    deck: list[Kind] = []
    while len(deck) < count:
        deck += random.sample(kinds, len(kinds))
    del deck[count:]
    rounds = []
    sizes = cycle(ROUND_SIZES)
    while deck:
        size = next(sizes)
        faults: list[Fault] = []
        for kind in list(deck):
            if len(faults) < size and not any(
                kind.holds & it.kind.holds for it in faults
            ):
                deck.remove(kind)
                delay, seconds = random.uniform(0.3, 1.5), random.choice(kind.seconds)
                faults.append(Fault(kind, delay, seconds, random.getrandbits(32)))
        rounds.append(faults)
    return rounds


def _inject(site: Site, fault: Fault) -> None:
    random = Random(fault.seed)
    sleep(fault.delay)
    # An idle service has nothing to lose, so strike while a burst is crossing.
    site.publisher.await_burst()
    sleep(random.uniform(0, 0.02))
    now = datetime.now(UTC).time().isoformat("milliseconds")
    print(f"  {now}Z {fault.kind.name}\n", end="", flush=True)
    fault.kind.strike(Blow(site, fault.seconds, random))


def play(site: Site, faults: Sequence[Fault], readings: Sequence[Reading]) -> None:
    seconds = 1 + max(fault.delay + fault.seconds for fault in faults)
    with ThreadPoolExecutor(len(faults)) as pool:
        injections = [pool.submit(_inject, site, fault) for fault in faults]
        site.publisher.publish(readings, seconds)
        for injection in injections:
            injection.result()
    site.expect_alive()
