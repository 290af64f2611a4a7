"""Each call of the console's API, as the page or GDAL would make it."""

import time
from urllib.parse import parse_qsl

from ..acceptance.console_kit import Answer
from ..drill.process import Stuck
from .city import City
from .probes import (
    Probe,
    Timing,
    Timings,
    assets,
    fixed,
    history,
    readings,
    sensors,
    time_each,
)

ACTION = "actions?by=crew&episode_id={episode}&action="
PROBES = [
    Probe("`site`", "site", sensors, assets),
    Probe("`assets`: all", "assets", sensors, assets),
    Probe("`assets`: a district", "assets?district={district}", sensors),
    Probe("`assets`: a window", "assets?bbox={bbox}&limit=2000"),
    Probe("`assets`: one", "assets?asset={asset}", fixed, 1),
    Probe("`assets`: a search", "assets?q={asset}&limit=8", sensors, 1),
    Probe("`assets`: the first page", "assets?limit=100", fixed, 100),
    Probe("`assets`: the last page", "assets?limit=100&offset={last_page}", fixed, 100),
    Probe("`clusters`: the city", "clusters?cell={cell}", sensors),
    Probe("`clusters`: a window", "clusters?cell=0.002&bbox={bbox}"),
    Probe("`alarms`: all", "alarms", sensors),
    Probe("`alarms`: a page", "alarms?limit=51"),
    Probe("`alarms`: a window", "alarms?bbox={bbox}&limit=300"),
    Probe("`alarm-history`: all", "alarm-history", readings),
    Probe("`alarm-history`: a page", "alarm-history?limit=50"),
    Probe(
        "`alarm-history`: an asset", "alarm-history?asset={asset}&limit=200", history
    ),
    Probe("`maintenance`: all", "maintenance", sensors),
    Probe("`maintenance`: an asset", "maintenance?asset=K000001", fixed, 1),
    Probe("`history`: a day", "history?asset={asset}"),
    Probe("`history`: a year", "history?asset={asset}&since={year_ago}", history),
    Probe("`history.csv`: a day", "history.csv?asset={asset}"),
    Probe(
        "`history.csv`: a year", "history.csv?asset={asset}&since={year_ago}", history
    ),
    Probe("`actions`: shelve", ACTION + "shelve&for=8h"),
    Probe("`actions`: acknowledge", ACTION + "acknowledge"),
]
# Asked once, because a second answer would be the first one's copy.
PIPELINE = Probe("`pipeline`", "pipeline", sensors, lambda fleet: fleet.rejects)


def count_rows(call: str, answer: Answer) -> int:
    if answer.status != 200 or '"error":' in answer.text:
        raise Stuck(f"{call} gave {answer.status}: {answer.text[:400]}")
    match call:
        case "actions":
            return 1
        case "history.csv":
            return len(answer.text.splitlines()) - 1
        case "history":
            return len(answer.json()["series"]["water_mm"]["time"])
        case "pipeline":
            return sum(it["count"] for it in answer.json()["rejects"])
        case "site":
            return int(answer.json()["assets"])
    return len(answer.json()["features"])


def measure(city: City) -> Timings:
    def run(path: str) -> Timing:
        call, _, query = path.partition("?")
        body = dict(parse_qsl(query)) if call == "actions" else None
        started_at = time.monotonic()
        answer = city.console.ask(f"api/{call if body else path}", body=body)
        return Timing(time.monotonic() - started_at, count_rows(call, answer))

    return time_each(city, PROBES, run) | time_each(city, [PIPELINE], run, rounds=1)
