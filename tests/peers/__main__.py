"""Measures Culvert and mq-bridge by turns, and prints a Markdown table. Run it under tests/stack/with."""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

from ..drill.process import run_as_program
from . import report, usage
from .brokers import Mosquitto
from .measures import Bench, Figures
from .sides import Culvert, MqBridge, Side

MEASURES = {
    "mosquitto": Bench.through_mosquitto,
    "off-machine": Bench.off_machine,
    "catch-up": Bench.catch_up,
    "latency": Bench.latency,
    "idle": Bench.idle,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.peers", description=__doc__)
    names = ", ".join(MEASURES)
    parser.add_argument(
        "measures", nargs="*", metavar="MEASURE", help=f"{names}; all by default"
    )
    for option, default, meaning in [
        ("--messages", 400_000, "in each run at full speed"),
        ("--rounds", 5, "after the one that warms Kafka"),
        ("--steady-seconds", 12, "of each run at 1,000 a second"),
        ("--idle-seconds", 20, "of the one run with no traffic"),
    ]:
        meaning += " (%(default)s)"
        parser.add_argument(
            option, type=positive, default=default, metavar="N", help=meaning
        )
    options = parser.parse_args()
    if unknown := set(options.measures) - set(MEASURES):
        parser.error(f"there is no measure {min(unknown)}; choose from {names}")
    return options


def take_turns(bench: Bench, measure: str, rounds: int, label: str) -> report.Rounds:
    sides: list[type[Side]] = [Culvert] if measure == "idle" else [Culvert, MqBridge]
    runs: dict[str, Callable[[], Figures]] = {
        side.name: partial(MEASURES[measure], bench, side) for side in sides
    }
    if measure == "mosquitto":
        runs[report.CEILING] = bench.ceiling
    results: report.Rounds = {name: [] for name in runs}
    for number in range(rounds):
        # Neither side always follows the other.
        for name in reversed(runs) if number % 2 else runs:
            started_at = time.monotonic()
            figures = runs[name]()
            results[name].append(figures)
            shown = " ".join(f"{key}={value:.2f}" for key, value in figures.items())
            seconds = time.monotonic() - started_at
            print(f"{label}, {name} ({seconds:.0f} s): {shown}", file=sys.stderr)
    return results


def main() -> None:
    options = parse()
    chosen = [it for it in MEASURES if it in (options.measures or MEASURES)]
    bench = Bench(options.messages, options.steady_seconds, options.idle_seconds)
    if chosen != ["idle"]:
        take_turns(bench, "off-machine", 1, "warming Kafka")
    results = {
        it: take_turns(bench, it, 1 if it == "idle" else options.rounds, it)
        for it in chosen
    }
    print(
        f"{options.messages:,} messages; medians of {options.rounds} rounds;"
        f" Mosquitto {Mosquitto.release()}, mq-bridge {version('mq-bridge')}\n"
    )
    print(report.markdown(results, usage.bare_python_mib()))


if __name__ == "__main__":
    run_as_program(main)
