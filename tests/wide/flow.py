"""Bursts of several kinds, from Mosquitto through `culvert run all` to the last row."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from random import Random

from ..drill.process import Stuck
from ..peers.brokers import Mosquitto
from ..peers.measures import Figures, Run
from ..peers.report import number, table
from ..peers.rows import Rows
from ..peers.sides import Culvert
from ..peers.work import SENSORS, Work
from . import traffic
from .links import SecureServers, on_the_stack

COLUMNS = {
    "messages": "Messages",
    "rate": "Messages/s",
    "own": "Own CPU µs a message",
    "postgres": "PostgreSQL's",
    "mib": "Peak MiB",
}


class Burst:
    """A fresh pipeline that has stored a reading from each sensor."""

    def __init__(self, side: Culvert, work: Work, messages: int) -> None:
        self._side, self._site, self._work = side, side.site, work
        self._numbers = range(work.sensors, work.sensors + messages)
        self._run = Run(side, Mosquitto(side.site), Rows(side, work), work)
        self._sender = self._run.start()

    def fresh(self) -> Figures:
        figures = self._time(self._sending(self._work), self._numbers.stop)
        self._run.rows.check(self._numbers.stop)
        return figures

    def identical(self) -> Figures:
        self._store()
        return self._rewrite(self._sending(self._work), self._work, conflicts=0)

    def conflicting(self) -> Figures:
        self._store()
        revised = traffic.Revised(self._work, self._numbers)
        return self._rewrite(self._sending(revised), revised, len(self._numbers))

    def replayed(self) -> Figures:
        self._store()
        self._site.sql(
            """UPDATE culvert.observations SET metrics = metrics || '{"water_mm": 0}'"""
        )
        self._site.sql("VACUUM ANALYZE culvert.observations")
        return self._rewrite(partial(self._site.culvert, "replay"), self._work, None)

    def rejected(self, random: Random) -> Figures:
        sound = map(self._work.message, self._numbers)
        spoilt = traffic.packets((to, traffic.spoil(random, it)) for to, it in sound)

        def flood() -> None:
            self._sender.deliver(spoilt)
            self._site.expect("SELECT count(*) FROM culvert.rejects", (spoilt.count,))

        figures = self._time(flood, self._work.sensors)
        self._run.rows.check(self._work.sensors)
        return figures

    def _sending(self, work: Work) -> Callable[[], None]:
        packets = traffic.packets(map(work.message, self._numbers))
        return partial(self._sender.deliver, packets)

    def _store(self) -> None:
        self._time(self._sending(self._work), self._numbers.stop)

    def _rewrite(
        self, act: Callable[[], object], expected: Work, conflicts: int | None
    ) -> Figures:
        # No row is added, so a new reading behind the rest on each partition shows the end.
        closing = self._run.packets(self._numbers.stop, self._work.sensors)
        total = self._numbers.stop + closing.count

        def act_and_close() -> None:
            act()
            self._sender.deliver(closing)

        figures = self._time(act_and_close, total)
        Rows(self._side, expected).check(total)
        counted = self._side.service.metric("culvert_conflicts_total")
        if conflicts not in (None, counted):
            raise Stuck(f"{counted:.0f} conflicts were counted, of {conflicts}")
        return figures

    def _time(self, act: Callable[[], object], rows: int) -> Figures:
        before, started_at = self._run.cpu_seconds(), time.monotonic()
        act()
        seconds = self._run.rows.await_all(rows) - started_at
        self._side.await_rest()
        after, count = self._run.cpu_seconds(), len(self._numbers)
        cpu = {it: (after[it] - before[it]) * 1e6 / count for it in after}
        mib = self._side.peak_mib()
        return cpu | {"messages": count, "rate": count / seconds, "mib": mib}


def run(
    messages: int,
    burst: Callable[[Burst], Figures] = Burst.fresh,
    work: Callable[[int], Work] = Work,
    side: Callable[[ExitStack], Culvert] = on_the_stack,
    **settings: str,
) -> Figures:
    with ExitStack() as cleanup:
        culvert = side(cleanup)
        culvert.overrides |= settings
        # A day back, so that no reading after the burst is in the future.
        made = work(messages)
        made.first_time -= 86_400
        return burst(Burst(culvert, made, messages))


def cases(messages: int, many_sensors: int, seed: int) -> Iterator[tuple[str, Figures]]:
    random = Random(seed)
    run(messages // 2)  # Warms Kafka.
    yield f"Baseline: {SENSORS:,} sensors, 125 bytes, 6 partitions", run(messages)
    for sensors in (380, many_sensors):
        yield f"{sensors:,} sensors", run(messages, work=partial(Work, sensors=sensors))
    for title, extra in {
        "Ten times the size, in metrics": traffic.more_metrics,
        "Ten times the size, in one text": traffic.long_text,
    }.items():
        work = partial(traffic.Enlarged, extras=[extra(random) for _ in range(997)])
        yield title, run(messages // 4, work=work)
    for title, burst in {
        "Sent again, identical": Burst.identical,
        "Sent again, every row conflicting": Burst.conflicting,
        "`culvert replay` of wrong rows, less the command's own use": Burst.replayed,
    }.items():
        yield title, run(messages // 2, burst)
    yield "Only rejects", run(messages, lambda it: it.rejected(random))
    yield "24 partitions", run(messages, KAFKA__PARTITIONS="24")
    with ExitStack() as cleanup:
        servers = SecureServers(cleanup)
        run(messages, side=servers.tls)  # Warms this Kafka too.
        for title, side in {
            "TLS on every link": servers.tls,
            "The same servers without TLS": servers.plain,
        }.items():
            figures = run(messages, side=side)
            del figures["postgres"]  # That is the stack's server.
            yield title, figures


def markdown(messages: int, many_sensors: int, seed: int) -> str:
    lines = []
    for title, figures in cases(messages, many_sensors, seed):
        cells = [number(figures[it]) if it in figures else "" for it in COLUMNS]
        lines.append([title, *cells])
        print(*lines[-1], sep="; ", file=sys.stderr)
    return table(["", *COLUMNS.values()], lines)
