"""Sees a side's rows arrive, by a few probes of its key, and then checks them all."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import psycopg

from ..drill.process import Stuck
from .sides import Side
from .work import METRICS, Work

POLL = 0.02
PATIENCE = 120
# A prime, so that the probes fall on every sensor and partition.
STRIDE = 199


class Rows:
    def __init__(self, side: Side, work: Work) -> None:
        self._side, self._work = side, work
        self._database = side.site.cleanup.enter_context(
            psycopg.connect(side.site.database_url, autocommit=True)
        )
        # A plan made while the table was empty would read all of it.
        self._database.execute("SET enable_seqscan = off; SET jit = off")
        sensor, seconds = work.key_sql("number")
        # OFFSET keeps it a probe for each number, and not a join.
        self._is_visible = f"""EXISTS (SELECT FROM {side.table}
            WHERE sensor_id = {sensor} AND observed_at = {side.time_sql.format(seconds)} OFFSET 0)"""

    def _ask(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return self._database.execute(sql.encode(), values, binary=True).fetchall()

    def _count(self) -> int:
        return int(self._ask(f"SELECT count(*) FROM {self._side.table}")[0][0])

    def _polls(self, what: str) -> Iterator[None]:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            yield
            self._side.expect_alive()
            time.sleep(POLL)
        raise self._side.processes[-1].stuck(f"did not store {what}")

    def visible(self, numbers: Sequence[int]) -> list[int]:
        sql = f"SELECT number FROM unnest(%s::int[]) number WHERE {self._is_visible}"
        return [number for (number,) in self._ask(sql, numbers)]

    def await_first(self) -> int:
        """Returns how many rows an empty table has when it is first seen to have any."""
        return next(count for _ in self._polls("a row") if (count := self._count()))

    def await_all(self, count: int) -> float:
        """Returns when the first `count` readings were all there, by the monotonic clock."""
        self._await_each(range(0, count, STRIDE))
        self._await_each(range(max(count - STRIDE, 0), count))
        # One count confirms it, unless a small batch that no probe met is late.
        times = (time.monotonic() for _ in self._polls(f"{count} rows"))
        return next(at for at in times if self._count() >= count)

    def _await_each(self, numbers: range) -> None:
        first_missing = f"""
            SELECT number FROM (SELECT generate_series(%s::int, %s::int, %s::int)) _ (number)
            WHERE NOT {self._is_visible} LIMIT 1"""
        start = numbers.start
        for _ in self._polls("every reading"):
            missing = self._ask(first_missing, start, numbers[-1], numbers.step)
            if not missing:
                return
            [(start,)] = missing

    def check(self, count: int) -> None:
        """The table must hold the first `count` readings, each once, and nothing else."""
        side = self._side
        metrics = (side.metric_sql.format(name=n, type=t) for n, t in METRICS.items())
        rows = side.site.sql(
            f"SELECT sensor_id, {side.seconds_sql}, {', '.join(metrics)} FROM {side.table}"
        )
        missing = set(map(self._work.row, range(count))).difference(rows)
        if missing or len(rows) != count:
            example = f", such as {min(missing)}" if missing else ""
            raise Stuck(
                f"{side.name} stored {len(rows)} rows for {count} readings;"
                f" {len(missing)} are missing or wrong{example}"
            )
