"""Times one thing in each city, and says whether it grew faster than its work."""

import statistics
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from ..drill.process import Stuck
from ..peers.report import number, table
from .city import City
from .fleet import Fleet, Size

ROUNDS, ENOUGH_SECONDS = 5, 0.5
# Less than this is noise, or a deeper index.
SLACK, SLACK_SECONDS = 2, 0.005


def fixed(_: Size) -> int:
    return 1


def sensors(size: Size) -> int:
    return size.sensors


def history(size: Size) -> int:
    return size.turns


def readings(size: Size) -> int:
    return size.sensors * size.turns


def assets(fleet: Fleet) -> int:
    return len(fleet.registered)


def unassigned(fleet: Fleet) -> int:
    return len(fleet.chambers) - len(fleet.registered)


@dataclass(frozen=True)
class Probe:
    title: str
    template: str
    """Filled in from `City.names`."""
    work: Callable[[Size], int] = fixed
    rows: Callable[[Fleet], int] | int | None = None
    """How many it must give; by default, any but none."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    rows: int
    mib: float = 0


Timings = dict[Probe, Timing]
Results = dict[Size, Timings]


def time_one(
    city: City, probe: Probe, run: Callable[[str], Timing], rounds: int
) -> Timing:
    """The median of some rounds, or of fewer where they are slow."""
    expected = probe.rows(city.fleet) if callable(probe.rows) else probe.rows
    timings: list[Timing] = []
    while len(timings) < rounds and sum(it.seconds for it in timings) < ENOUGH_SECONDS:
        timings.append(run(probe.template.format_map(city.names(len(timings)))))
        rows = timings[-1].rows
        if not (rows > 0 if expected is None else rows == expected):
            raise Stuck(f"{probe.title} gave {rows} rows, not {expected or 'some'}")
    timing = replace(
        timings[0], seconds=statistics.median(it.seconds for it in timings)
    )
    print(f"{probe.title}: {_cell(timing)}", file=sys.stderr)
    return timing


def time_each(
    city: City,
    probes: Iterable[Probe],
    run: Callable[[str], Timing],
    rounds: int = ROUNDS,
) -> Timings:
    return {it: time_one(city, it, run, rounds) for it in probes}


def _cell(timing: Timing) -> str:
    memory = f"; {timing.mib:.0f} MiB" if timing.mib else ""
    return f"{number(timing.seconds * 1e3)} ({timing.rows:,}{memory})"


def _line(probe: Probe, results: Results) -> list[str]:
    small, *others = results

    def outgrows(size: Size) -> bool:
        growth = max(probe.work(size) / probe.work(small), 1)
        allowed = results[small][probe].seconds * growth * SLACK + SLACK_SECONDS
        return results[size][probe].seconds > allowed

    cells = [_cell(timings[probe]) for timings in results.values()]
    verdict = "**no**" if any(map(outgrows, others)) else "yes"
    return [probe.title, *cells, probe.work.__name__, verdict]


def markdown(results: Results) -> str:
    head = ["ms (rows)", *map(str, results), "Its work", "In step"]
    return table(head, [_line(it, results) for it in next(iter(results.values()))])
