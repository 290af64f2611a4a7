"""The dashboards' queries and the alerting rules, on the rehearsed Compose project.

Grafana does not run here, so its macros and variables are expanded by the test.
"""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from ..acceptance.site import eventually, query
from ..drill.process import ROOT, free_port, within
from .test_compose import Rehearsal, run

RULE_FILE = ROOT / "helm/files/rules.yaml"
RULE_TESTS = sorted((ROOT / "tests/prometheus").glob("*.yaml"))
GROUPS = yaml.safe_load(RULE_FILE.read_text())["groups"]
RULES = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
DASHBOARDS = {
    file.stem: json.loads(file.read_text())
    for file in (ROOT / "compose/grafana/dashboards").glob("*.json")
}


def queries(key: str) -> list[Any]:
    panels = [panel for it in DASHBOARDS.values() for panel in it["panels"]]
    return [
        pytest.param(panel["datasource"], target, id=panel["title"])
        for panel in panels
        for target in panel["targets"]
        if key in target
    ]


class Monitored(Rehearsal):
    """With the simulator's profile, and Prometheus."""

    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self.start_prometheus()
        self.start_simulator()
        sources = self.files("grafana")[
            "/etc/grafana/provisioning/datasources/culvert.yaml"
        ]
        self.sources = {it["uid"]: it for it in yaml.safe_load(sources)["datasources"]}
        heard = "SELECT count(*) FROM gis.asset_status WHERE age_s < 180"
        eventually(lambda: self.read(heard) == [(380,)], "the fleet's history")
        eventually(lambda: self.read("SELECT 1 FROM gis.active_alarms"), "an alarm")

    def start_prometheus(self) -> None:
        self.unpack("prometheus")
        file = Path(self.here("prometheus", "/etc/prometheus/prometheus.yml"))
        checked = run("promtool", "check", "config", file)
        assert checked.returncode == 0, checked.stdout + checked.stderr
        # Docker's DNS is not here, and nor is the time for 15 s between scrapes.
        config = yaml.safe_load(file.read_text().replace("15s", "1s"))
        (job,) = config["scrape_configs"]
        (discovery,) = job.pop("dns_sd_configs")
        services = self.model["services"].items()
        runs = {name for name, it in services if "run" in (it.get("command") or [])}
        assert set(discovery["names"]) == runs
        targets = [f"127.0.0.1:{it.port}" for it in self.running.values()]
        job["static_configs"] = [{"targets": targets}]
        file.write_text(yaml.safe_dump(config))

        address = self.addresses["prometheus:9090"] = f"127.0.0.1:{free_port()}"
        self.launch(
            "prometheus",
            [
                "prometheus",
                "--config.file=/etc/prometheus/prometheus.yml",
                "--storage.tsdb.path=/tmp/data",
                f"--web.listen-address={address}",
            ],
        )

    def ask(self, path: str, **parameters: str) -> Any:
        base = self.here("grafana", self.sources["culvert-prometheus"]["url"])
        with urlopen(f"{base}/api/v1/{path}?{urlencode(parameters)}") as answer:
            return json.load(answer)["data"]

    def values(self, expression: str) -> list[str]:
        samples = self.ask("query", query=expression)["result"]
        return [it["value"][1] for it in samples if it["value"][1] != "NaN"]

    def as_grafana(self, source: Any, sql: str) -> list[tuple[Any, ...]]:
        """Through the provisioned data source's own login."""
        it = self.sources[source["uid"]]
        assert it["type"] == source["type"]
        file = it["secureJsonData"]["password"].removeprefix("$__file{")[:-1]
        login = f"{it['user']}:{self.files('grafana')[file]}"
        server = f"{self.addresses[it['url']]}/{it['jsonData']['database']}"
        return query(f"postgresql://{login}@{server}", sql)

    def expand(self, sql: str) -> str:
        """With every district chosen, the first asset, and the last six hours."""
        for variable in reversed(DASHBOARDS["fleet"]["templating"]["list"]):
            if (use := f"${{{variable['name']}:sqlstring}}") in sql:
                options = self.expand(variable["query"])
                rows = self.as_grafana(variable["datasource"], options)
                chosen = rows if variable.get("includeAll") else rows[:1]
                sql = sql.replace(use, ",".join(f"'{it}'" for (it,) in chosen))
        span = r"\1 BETWEEN now() - interval '6h' AND now()"
        step = r'floor(extract(epoch FROM \1) / 60) * 60 AS "time"'
        sql = re.sub(r"\$__timeFilter\((\w+)\)", span, sql)
        return re.sub(r"\$__timeGroupAlias\((\w+), \$__interval\)", step, sql)

    def exposed_by_outbound(self) -> str:
        """Compose runs no outbound, the one service that measures a slot."""
        site = self.site
        site.sql("CREATE TABLE notes (id int PRIMARY KEY)")
        site.configure('[outbound.notes]\ntable = "notes"\ntopic = "notes/{id}"')
        outbound = site.run("outbound")
        slots = "pg_replication_slots WHERE database = current_database()"
        site.cleanup.callback(
            site.sql, f"SELECT pg_drop_replication_slot(slot_name) FROM {slots}"
        )
        eventually(lambda: "culvert_slot" in outbound.get("/metrics"), "the slot's lag")
        text = outbound.get("/metrics")
        outbound.stop()
        return text


@pytest.fixture(scope="module")
def monitored() -> Iterator[Monitored]:
    with ExitStack() as cleanup:
        yield Monitored(cleanup)


@pytest.mark.parametrize(("source", "target"), queries("rawSql"))
def test_a_panel_gets_rows_from_postgis(
    monitored: Monitored, source: Any, target: Any
) -> None:
    rows = monitored.as_grafana(source, monitored.expand(target["rawSql"]))
    assert any(any(row[1:]) for row in rows)
    if target["format"] == "time_series":
        times = [row[0] for row in rows]
        assert times == sorted(times)


@pytest.mark.parametrize(("source", "target"), queries("expr"))
def test_a_panel_gets_samples_from_prometheus(
    monitored: Monitored, source: Any, target: Any
) -> None:
    assert monitored.sources[source["uid"]]["type"] == source["type"]
    expression = target["expr"].replace("$__rate_interval", "1m")
    assert within(60, partial(monitored.values, expression))
    labels = monitored.ask("query", query=expression)["result"][0]["metric"]
    assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) == set(labels)


def test_the_rules_run_and_a_healthy_pipeline_fires_none(monitored: Monitored) -> None:
    def rules() -> list[Any]:
        return [
            it for group in monitored.ask("rules")["groups"] for it in group["rules"]
        ]

    eventually(lambda: all(it["health"] == "ok" for it in rules()), "an evaluation")
    assert {it["name"] for it in rules()} == set(RULES)
    assert [it["name"] for it in rules() if it["state"] == "firing"] == []


def test_rules_and_manual_name_the_metrics_that_exist(monitored: Monitored) -> None:
    eventually(lambda: monitored.values("culvert_broker_dropped_messages"), "$SYS")
    for name, rule in RULES.items():
        for selector in re.findall(r"culvert_\w+(?:{.*?})?", rule["expr"]):
            if selector != "culvert_slot_lag_bytes":
                assert within(60, partial(monitored.values, selector)), name

    texts = [it.get("/metrics") for it in monitored.running.values()]
    text = "".join([*texts, monitored.exposed_by_outbound()])
    assert re.search(r"^culvert_slot_lag_bytes{.*slot=", text, re.MULTILINE)
    manual = (ROOT / "docs/monitoring.md").read_text()
    documented = re.findall(r"^\| `(culvert_\w+)", manual, re.MULTILINE)
    assert set(documented) == set(re.findall(r"# TYPE (\w+)", text))


def test_the_rules_pass_promtool() -> None:
    done = run("promtool", "test", "rules", *RULE_TESTS)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_rule_is_tested_both_ways_and_has_a_runbook_entry() -> None:
    tests = [
        it for file in RULE_TESTS for it in yaml.safe_load(file.read_text())["tests"]
    ]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    outcomes = {(case["alertname"], "exp_alerts" in case) for case in cases}
    assert outcomes == {(name, fires) for name in RULES for fires in (True, False)}

    runbook = (ROOT / "docs/runbook.md").read_text()
    assert re.findall(r"^### (\w+)$", runbook, re.MULTILINE) == list(RULES)
    for name, rule in RULES.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"
