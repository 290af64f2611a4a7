"""Runs the same readings twice, undisturbed and through faults, and reports."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from . import checker, faults, fleet, progress, schedule, stages
from .process import Stuck
from .site import CORE, Servers, Site
from .stage_checker import Findings

MOST_NAMED = 20


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.drill", description=__doc__)
    parser.add_argument("--culvert", type=Path, required=True, metavar="BINARY")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--readings", type=int, default=20_000)
    parser.add_argument("--faults", type=int, default=8)
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=1)
    parser.add_argument(
        "--tamper", action="store_true", help="damage rows, to see the checker fail"
    )
    parser.add_argument("--keep", action="store_true", help="keep the logs of a pass")
    options = parser.parse_args()
    if not options.culvert.is_file():
        parser.error(f"there is no binary at {options.culvert}")
    if options.readings < 1000 or options.faults < 0:
        parser.error("give at least 1000 readings, and 0 or more faults")
    return options


def tabulate(title: str, counts: Counter[str]) -> None:
    print(f"{title}: {counts.total()}")
    for name, count in sorted(counts.items()):
        print(f"  {count:6} {name}")


def report(findings: Findings) -> bool:
    print(", ".join(f"{name}: {len(found)}" for name, found in findings.items()))
    for name, found in findings.items():
        for record in found[:MOST_NAMED]:
            print(f"  {name}: {record}")
        if len(found) > MOST_NAMED:
            print(f"  {name}: and {len(found) - MOST_NAMED} more")
    return not any(findings.values())


def run_undisturbed(site: Site, readings: Sequence[fleet.Reading]) -> Counter[str]:
    sensors = len({reading.sensor for reading in readings})

    def has_last_trips(alerts: Counter[str]) -> bool:
        rows = (alert.split("\t") for alert in alerts)
        return sum(it[0] == "cover_tripped" and not it[3] for it in rows) == sensors

    site.publisher.publish(readings)
    is_complete = progress.settle(site, has_last_trips)
    site.drain()
    alerts = checker.alerts(site)
    if not is_complete:
        report(checker.judge(site, alerts))
        raise Stuck("even the undisturbed run lacks readings or alerts")
    return alerts


def run_disturbed(
    site: Site, readings: Sequence[fleet.Reading], rounds: list[list[schedule.Fault]]
) -> None:
    # The last hundredth is kept back, to show that new readings flow after the last fault.
    share = len(readings) * 99 // 100 // max(len(rounds), 1)
    for number, overlapping in enumerate(rounds):
        progress.await_recovery(site)
        print(f"Round {number + 1} of {len(rounds)}", flush=True)
        schedule.play(
            site, overlapping, readings[number * share : (number + 1) * share]
        )
    site.publisher.publish(readings[len(rounds) * share :])


def drill(options: argparse.Namespace, directory: Path) -> bool:
    readings = fleet.generate(options.seed, options.readings)
    services = CORE + stages.optional(options.readings)
    rounds = schedule.plan(
        options.seed, faults.kinds(options.brokers, services), options.faults
    )
    with ExitStack() as cleanup:
        print("Starting the servers on 127.0.0.1", flush=True)
        servers = Servers(cleanup, directory, options.brokers)
        print("The undisturbed run", flush=True)
        with ExitStack() as calm_cleanup:
            calm = Site(calm_cleanup, servers, options.culvert, "calm", CORE)
            expected = run_undisturbed(calm, readings)
        print(f"The disturbed run, with {', '.join(services)}", flush=True)
        site = Site(cleanup, servers, options.culvert, "drill", services)
        run_disturbed(site, readings, rounds)
        print("Waiting for the pipeline to catch up", flush=True)
        has_settled = progress.settle(site, lambda alerts: alerts == expected)
        if not has_settled:
            print(f"Nothing has changed for {progress.PATIENCE} s")
            for instance in site.running():
                if not instance.is_ready():
                    print(instance.stuck("is not ready"))
        site.drain()
        if options.tamper:
            checker.tamper(site)
        print(f"readings acknowledged: {len(site.publisher.acknowledged)}")
        tabulate("alerts expected", Counter(it.split("\t")[0] for it in expected))
        tabulate("faults", Counter(it.kind.name for each in rounds for it in each))
        return report(checker.judge(site, expected)) and has_settled


def main() -> int:
    options = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started = time.monotonic()
    directory = Path(tempfile.mkdtemp(prefix="culvert-drill."))
    directory.chmod(0o711)  # under root, PostgreSQL runs as `nobody`
    try:
        has_passed = drill(options, directory)
    except Stuck as reason:
        print(reason)
        has_passed = False
    except KeyboardInterrupt:
        print("Interrupted")
        has_passed = False
    verdict = "passed" if has_passed else "FAILED"
    print(f"Seed {options.seed} {verdict} in {time.monotonic() - started:.0f} s")
    if has_passed and not options.keep:
        shutil.rmtree(directory)
    else:
        print(f"The logs and data are in {directory}")
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
