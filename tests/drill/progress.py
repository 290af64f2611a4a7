"""Waits for the pipeline to catch up."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from . import checker, stage_checker
from .process import within
from .site import Site

# Long enough for a dead member's session and its open transaction to expire in turn.
PATIENCE = 90
QUIET = 2
RECOVERY = 12


def await_recovery(site: Site) -> None:
    """Gives the pipeline a moment to flow again, so that the next faults find it at work."""
    for last in site.publisher.acknowledged[-1:]:
        query = f"""SELECT 1 FROM culvert.observations
                    WHERE sensor_id = '{last.sensor}' AND observed_at = to_timestamp({last.time})"""
        within(RECOVERY, partial(site.query, query))


def settle(site: Site, are_complete: Callable[[Counter[str]], bool]) -> bool:
    """Whether everything arrived before the database stopped changing."""
    state, changed_at = None, time.monotonic()
    while True:
        site.expect_alive()
        [rows] = site.query("SELECT count(*) FROM culvert.observations")
        alerts = checker.alerts(site)
        figures, are_stages_done = stage_checker.counts(site)
        if (rows, alerts, figures) != state:
            state, changed_at = (rows, alerts, figures), time.monotonic()
        quiet = time.monotonic() - changed_at
        has_rows = int(rows) >= len(site.publisher.acknowledged)
        if quiet > QUIET and has_rows and are_stages_done and are_complete(alerts):
            return True
        if quiet > PATIENCE:
            return False
        time.sleep(1)
