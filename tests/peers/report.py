"""The Markdown tables: medians, ratios, and whether each target is met."""

import operator
import statistics
from collections.abc import Iterator

from .measures import Figures
from .sides import Culvert, MqBridge

CEILING = "Mosquitto alone"
PEER_PROCESSES = 2
COMPARISONS = {
    "over": operator.gt,
    "at least": operator.ge,
    "at most": operator.le,
    "under": operator.lt,
}
CPU_USERS = {
    "own_us": "Its own",
    "mosquitto_us": "Mosquitto",
    "kafka_us": "Kafka",
    "postgres_us": "PostgreSQL",
    "harness_us": "The benchmark",
}
TITLES = {
    "mosquitto": "Through Mosquitto",
    "off-machine": "With the broker's CPU off the machine",
    "catch-up": "The sink catching up",
}

Line = list[str]
Target = tuple[str, float]
Rounds = dict[str, list[Figures]]
"""One measure's runs, by who made them."""


def _median(runs: list[Figures], figure: str) -> float:
    return statistics.median(run[figure] for run in runs)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def _verdict(value: float, target: Target | None, unit: str = "") -> Line:
    if not target:
        return ["", ""]
    words, limit = target
    is_met = COMPARISONS[words](value, limit)
    return [f"{words} {limit:g}{unit}", "yes" if is_met else "**no**"]


def _compare(title: str, ours: float, theirs: float, target: Target | None) -> Line:
    ratio = ours / theirs
    figures = [number(ours), number(theirs), f"{ratio:.2f}×"]
    return [title, *figures, *_verdict(ratio, target, "×")]


def _lines(measure: str, rounds: Rounds, python_mib: float) -> Iterator[Line]:
    def both(figure: str) -> tuple[float, float]:
        ours, theirs = rounds[Culvert.name], rounds[MqBridge.name]
        return _median(ours, figure), _median(theirs, figure)

    def alone(
        title: str, values: tuple[float, ...], target: Target | None, unit: str = ""
    ) -> Line:
        cells = [*map(number, values), "", ""][:3]
        return [title, *cells, *_verdict(values[0], target, unit)]

    rate = f"{TITLES.get(measure)}, messages a second"
    if measure == "mosquitto":
        yield _compare(rate, *both("rate"), ("over", 1))
        ceiling = _median(rounds[CEILING], "rate")
        title = f"… as a percentage of the broker's ceiling, {number(ceiling)}"
        shares = tuple(100 * it / ceiling for it in both("rate"))
        yield alone(title, shares, ("at least", 85), "%")
        yield _compare("… own CPU, µs a message", *both("own_us"), ("at most", 0.5))
        (ours, theirs), quarter = both("mib"), ("at most", 0.25)
        yield _compare("… peak memory, MiB", ours, theirs, quarter)
        baseline = PEER_PROCESSES * python_mib
        title = f"… without the {baseline:.0f} MiB of mq-bridge's two bare Python interpreters"
        yield _compare(title, ours, theirs - baseline, quarter)
    elif measure == "off-machine":
        yield _compare(rate, *both("rate"), ("at least", 2))
        yield alone("… the stand-in's CPU, µs a message", both("sender_us"), None)
    elif measure == "catch-up":
        yield _compare(rate, *both("rate"), ("at least", 2))
    elif measure == "latency":
        title = "Publish to visible row at 1,000 a second, 95th percentile, ms"
        yield _compare(title, *both("p95_ms"), ("at most", 1))
        yield _compare("… median, ms", *both("median_ms"), None)
        yield alone("… peak memory, MiB", both("mib"), ("under", 40), " MiB")
    elif measure == "idle":
        percent = _median(rounds[Culvert.name], "percent")
        yield alone(
            "With no traffic, percentage of a core", (percent,), ("under", 1), "%"
        )


def table(head: Line, lines: list[Line]) -> str:
    rows = [head, ["---"] * len(head), *lines]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def markdown(results: dict[str, Rounds], python_mib: float) -> str:
    head = ["Measure", Culvert.name, MqBridge.name, "Ratio", "Target", "Met"]
    lines = [it for name in results for it in _lines(name, results[name], python_mib)]
    cpu = [
        [title, side, *(number(_median(results[name][side], it)) for it in CPU_USERS)]
        for name, title in TITLES.items()
        if name in results
        for side in (Culvert.name, MqBridge.name)
    ]
    tables = [table(head, lines)]
    if cpu:
        tables.append(table(["CPU µs a message", "", *CPU_USERS.values()], cpu))
    return "\n\n".join(tables)
