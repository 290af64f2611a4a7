"""Times Culvert at several sizes, and prints Markdown tables. Run it under tests/stack/with."""

import argparse
from contextlib import ExitStack

from ..drill.process import run_as_program
from . import api, commands, flow, formats, probes, queries
from .city import City
from .fleet import Size

# Commands come last, because they change the city.
IN_CITIES = {"queries": queries, "api": api, "commands": commands}
SECTIONS = ["flow", *IN_CITIES, "formats"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.wide", description=__doc__)
    names = ", ".join(SECTIONS)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"{names}; all by default"
    )
    parser.add_argument(
        "--quick", action="store_true", help="tiny sizes, to try the benchmark itself"
    )
    parser.add_argument("--seed", type=int, default=1, help="(%(default)s)")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}; choose from {names}")
    return options


def show(section: str, markdown: str) -> None:
    print(f"## {section}\n\n{markdown}\n", flush=True)


def visit_cities(sections: list[str], sizes: list[Size], seed: int) -> None:
    results: dict[str, probes.Results] = {it: {} for it in sections}
    for size in sizes:
        with ExitStack() as cleanup:
            city = City(cleanup, size, seed)
            for it in sections:
                results[it][size] = IN_CITIES[it].measure(city)
    for it in sections:
        show(it, probes.markdown(results[it]))


def main() -> None:
    options = parse()
    chosen, shrink = options.sections or SECTIONS, 50 if options.quick else 1
    many_sensors, turns = 100_000 // shrink, 5 if options.quick else 144
    if "flow" in chosen:
        show("flow", flow.markdown(200_000 // shrink, many_sensors, options.seed))
    if sections := [it for it in IN_CITIES if it in chosen]:
        sizes = [Size(380, turns), Size(380, 10 * turns), Size(many_sensors, 5)]
        visit_cities(sections, sizes, options.seed)
    if "formats" in chosen:
        show("formats", formats.markdown(30_000_000 // shrink, options.seed))


if __name__ == "__main__":
    run_as_program(main)
