"""What the chart renders. tests/deploy installs it, and runs its containers."""

import base64
import tomllib

import pytest
import yaml

from ..deploy.chart import (
    CHART,
    EVERYTHING,
    EXISTING,
    TRIAL,
    Manifest,
    Release,
    component,
    merged,
    render,
    run,
    template,
)
from ..deploy.containers import Node
from ..drill.process import ROOT
from .site import Site

KAFKA = {"kafka", "kafka-ca"}
AVRO = KAFKA | {"registry"}
SOURCES = {"mqtt", "mqtt-cert", "plant"}
NEEDS = {
    "mqtt-ingress": KAFKA | SOURCES,
    "drain": KAFKA | SOURCES,
    "normaliser": AVRO | {"plant"},
    "alerts": AVRO,
    "postgis-sink": AVRO | {"writer"},
    "notifier": AVRO | {"crew", "depot", "dead-man"},
    "console": AVRO | {"reader", "console"},
    "sensorthings-sink": AVRO | {"frost"},
    "table-sink": KAFKA | {"tables"},
    "outbound": {"replication", "field"},
    "migrate": {"owner"},
    "replay": AVRO | {"writer"},
    "check": AVRO | SOURCES | {"writer", "frost"},
}
ANY_SECRET = dict.fromkeys(
    ["username", "password", "token", "ca.crt", "tls.crt", "tls.key"], "text"
) | {
    "uri": "postgresql://app:text@city-rw/app",
    "url": "https://example.org/hook",
    "dead_man_url": "https://example.org/ping",
    "secret": base64.b64encode(bytes(32)).decode(),
}


@pytest.fixture(scope="module")
def everything() -> Release:
    return render(EVERYTHING)


def test_it_lints_and_renders_the_same_twice() -> None:
    for values in TRIAL, EXISTING, EVERYTHING:
        run("helm", "lint", "--strict", CHART, "-f-", given=values)
        assert template(values) == template(values)


def test_its_version_is_the_binarys(site: Site) -> None:
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = site.culvert("--version").stdout.split()[-1]
    assert chart["version"] == chart["appVersion"] == version


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("services: {alerts: {replica: 2}}", "replica"),
        ("services: {alerts: {replicas: many}}", "replicas"),
        ("services: {normalizer: {replicas: 2}}", "normalizer"),
        ("services: {outbound: {replicas: 2}}", "replicas"),
        ("services: {mqtt-ingress: {replicas: 0}}", "replicas"),
        ("services: {mqtt-ingress: {autoscaling: {enabled: true}}}", "autoscaling"),
        ("services: {console: {enabled: true}}", "console needs"),
        ("defaults: {terminationGracePeriodSeconds: 5}", "terminationGrace"),
        ("mqtt: {url: 'mqtt.example.org'}", "url"),
        ("kafka: {brokers: ''}", "Set kafka.brokers"),
        ("kafka: {keys: {pasword: p}}", "pasword"),
        ("database: {url: ''}", "TLS files need its url"),
        ("database: {url: 'postgresql://app:hunter2@db/app'}", "Use existingSecret"),
        ("config: 'mqtt.password = \"hunter2\"'", "Use existingSecret"),
        ("config: '[gis'", "config is not TOML"),
    ],
)
def test_nonsense_is_refused(change: str, complaint: str) -> None:
    error = template(merged(EXISTING, yaml.safe_load(change)), check=False)
    assert complaint in error and "hunter2" not in error


def test_each_pod_has_a_valid_configuration(site: Site, everything: Release) -> None:
    for release in render(TRIAL), render(EXISTING), everything:
        for name in release.pods:
            if not name.startswith("trial"):
                secrets = dict.fromkeys(release.secret_names(name), ANY_SECRET)
                container = release.container(name, secrets)
                container.arguments = ["check", "--offline"]
                assert "routes: " in Node(site, {}).start(container).succeeds()


def test_a_users_file_keeps_its_meaning() -> None:
    text = (ROOT / "examples/culvert.toml").read_text()
    rendered = render(EXISTING, {"config": text}).config("normaliser")
    assert tomllib.loads(text).items() <= rendered.items()
    assert type(rendered["gis"]["srid"]) is int


def test_each_pod_has_only_the_secrets_that_it_needs(everything: Release) -> None:
    assert {name: everything.secret_names(name) for name in everything.pods} == NEEDS


def test_it_takes_the_secrets_of_strimzi_and_cloudnativepg() -> None:
    cloudnativepg = {"city-app": {"password": "p"}, "city-ca": {"ca.crt": "c"}}
    secrets = cloudnativepg | {"events-cluster-ca-cert": {"ca.crt": "authority"}}

    def kafka(values: Manifest, user: dict[str, str]) -> Manifest:
        release = render(EXISTING, {"kafka": values})
        files = release.container("postgis-sink", secrets | {"culvert": user}).files
        config = release.config("postgis-sink")
        assert files[config["database"]["url"].partition("&sslrootcert=")[2]] == "c"
        settings = config["kafka"].items()
        return {key: files.get(value, value) for key, value in settings}

    common = {
        "brokers": "events-kafka-bootstrap:9093",
        "prefix": "culvert",
        "ca_file": "authority",
    }
    scram = kafka({}, {"password": "p"})
    assert scram == common | {"username": "culvert", "password_file": "p"}
    keys = {"keys": {"cert": "user.crt", "key": "user.key"}}
    tls = kafka(keys, {"user.crt": "c", "user.key": "k"})
    assert tls == common | {"cert_file": "c", "key_file": "k"}


def test_a_change_rolls_the_pods_that_it_concerns(everything: Release) -> None:
    def rolled(old: str, new: str) -> set[str]:
        after = render(EVERYTHING, {"config": EVERYTHING["config"].replace(old, new)})
        return {it for it in after.pods if after.pods[it] != everything.pods[it]}

    assert rolled("25832", "25833") == set(NEEDS)
    assert rolled("cover_tripped", "water_high") == {"notifier"}


def test_each_service_is_sized_by_its_own_values(everything: Release) -> None:
    specs = {name: it["spec"] for name, it in everything.workloads.items()}
    assert [specs[it]["replicas"] for it in ("mqtt-ingress", "alerts")] == [2, 3]
    assert "replicas" not in specs["normaliser"], "KEDA sets it"
    for name in "sensorthings-sink", "table-sink", "outbound":
        assert specs[name]["replicas"] == 1
        assert specs[name]["strategy"] == {"type": "Recreate"}
    resources = everything.pods["alerts"]["spec"]["containers"][0]["resources"]
    assert resources["limits"] == {"memory": "2Gi"} and resources["requests"]
    budgets = set(map(component, everything.all("PodDisruptionBudget")))
    assert "normaliser" in budgets and "alerts" not in budgets
    assert everything.config("alerts")["ingress"] == {"replicas": 2}
    paused = render(EXISTING, {"services": {"alerts": {"replicas": 0}}})
    assert paused.workloads["alerts"]["spec"]["replicas"] == 0


def test_the_probes_and_the_console_service_name_the_ports_in_use(
    everything: Release,
) -> None:
    (container,) = everything.pods["console"]["spec"]["containers"]
    ports = {it["name"]: f"0.0.0.0:{it['containerPort']}" for it in container["ports"]}
    config = everything.config("console")
    for probe in "startupProbe", "livenessProbe", "readinessProbe":
        assert ports[container[probe]["httpGet"]["port"]] == config["http"]["listen"]
    (port,) = everything.named("Service", "culvert-console")["spec"]["ports"]
    assert ports[port["targetPort"]] == config["console"]["listen"]


def test_keda_and_prometheus_get_the_groups_login_and_the_rules(
    everything: Release,
) -> None:
    (trigger,) = everything.named("ScaledObject", "culvert-normaliser")["spec"][
        "triggers"
    ]
    wanted = {
        "consumerGroup": "culvert.normaliser",
        "topic": "culvert.raw",
        "offsetResetPolicy": "earliest",
        "sasl": "scram_sha512",
        "tls": "enable",
    }
    assert wanted.items() <= trigger["metadata"].items()
    login = everything.named(
        "TriggerAuthentication", trigger["authenticationRef"]["name"]
    )
    parameters = {it["parameter"] for it in login["spec"]["secretTargetRef"]}
    assert parameters == {"ca", "username", "password"}
    (rules,) = everything.all("PrometheusRule")
    assert rules["spec"] == yaml.safe_load((CHART / "files/rules.yaml").read_text())
