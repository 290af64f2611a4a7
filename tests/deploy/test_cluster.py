"""Helm against a real API server. It has no controllers and no kubelet, so no pod runs."""

import json
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from subprocess import run as attempt

import pytest

from ..drill.process import Process, free_port, listening
from .chart import CHART, EVERYTHING, EXISTING, TRIAL, Manifest, Release, merged, run

RESTRICTED = {
    f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
}
OPERATORS = {
    "keda.sh/v1alpha1": ["ScaledObject", "TriggerAuthentication"],
    "monitoring.coreos.com/v1": ["ServiceMonitor", "PrometheusRule"],
    "kafka.strimzi.io/v1": ["KafkaTopic", "KafkaUser"],
}
KINDS = "deploy,sts,job,svc,cm,secret,pdb,ingress,netpol,scaledobjects,kafkausers"


def stand_in_definition(api: str, kind: str) -> Manifest:
    """It accepts any content; the operators' own schemas are not checked."""
    (group, version), plural = api.split("/"), f"{kind.lower()}s"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"schema": {"openAPIV3Schema": anything}}],
        },
    }


def start_api_server(cleanup: ExitStack, directory: Path) -> Path:
    """Returns its kubeconfig."""
    client, peer, port = free_port(), free_port(), free_port()
    store, peers = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
    etcd = Process(
        directory / "etcd.log",
        [
            "etcd",
            f"--data-dir={directory}/etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        ],
    )
    cleanup.callback(etcd.close)
    etcd.await_ready(lambda: listening(client))
    key, token = directory / "accounts.key", secrets.token_hex()
    run("openssl", "genrsa", "-out", key, 2048)
    (directory / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    server = Process(
        directory / "kube-apiserver.log",
        [
            "kube-apiserver",
            f"--etcd-servers={store}",
            f"--cert-dir={directory}",
            f"--secure-port={port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--token-auth-file={directory}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=127.1.0.0/24",
        ],
    )
    cleanup.callback(server.close)
    cluster = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": str(directory / "apiserver.crt"),
    }
    kubeconfig = directory / "kubeconfig"
    kubeconfig.touch(0o600)
    settings = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    kubeconfig.write_text(json.dumps(settings))
    probe = ["kubectl", f"--kubeconfig={kubeconfig}", "get", "--raw=/readyz"]
    server.await_ready(lambda: listening(port))
    server.await_ready(
        lambda: attempt(probe, capture_output=True, check=False).returncode == 0
    )
    return kubeconfig


class Namespace:
    """One that enforces the restricted Pod Security profile."""

    def __init__(self, kubeconfig: Path) -> None:
        name = f"test-{secrets.token_hex(4)}"
        self.flags = [f"--kubeconfig={kubeconfig}", f"--namespace={name}"]
        self.cache = f"--cache-dir={kubeconfig.parent}/cache"
        self.create("Namespace", {"metadata": {"name": name, "labels": RESTRICTED}})
        self.create("ServiceAccount", {"metadata": {"name": "default"}})

    def kubectl(self, *words: str, given: object = None, check: bool = True) -> str:
        return run("kubectl", *self.flags, self.cache, *words, given=given, check=check)

    def helm(self, *words: object, given: object = None) -> str:
        return run("helm", *self.flags, *words, given=given)

    def create(self, kind: str, body: Manifest, *flags: str, check: bool = True) -> str:
        manifest = {"apiVersion": "v1", "kind": kind} | body
        return self.kubectl("create", "-f-", *flags, given=manifest, check=check)

    def deploy(self, verb: str, values: Manifest) -> str:
        return self.helm(verb, "culvert", CHART, "-f-", given=values)

    def specs(self, kinds: str) -> dict[str, Manifest]:
        ours = "--selector=app.kubernetes.io/instance=culvert"
        items = json.loads(self.kubectl("get", kinds, ours, "-ojson"))["items"]
        return {it["metadata"]["name"]: it.get("spec") for it in items}


@pytest.fixture(scope="module")
def kubeconfig() -> Iterator[Path]:
    with ExitStack() as cleanup:
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        kubeconfig = start_api_server(cleanup, directory)
        items = [
            stand_in_definition(api, kind)
            for api, kinds in OPERATORS.items()
            for kind in kinds
        ]
        namespace = Namespace(kubeconfig)
        namespace.create("List", {"items": items})
        namespace.kubectl("wait", "crd", "--all", "--for=condition=Established")
        yield kubeconfig


def pods_of(namespace: Namespace) -> list[Manifest]:
    """What the controllers would create."""
    installed = (namespace.helm("get", it, "culvert") for it in ("manifest", "hooks"))
    release, pods = Release("\n".join(installed)), []
    for name, pod in release.pods.items():
        claims = release.workloads[name]["spec"].get("volumeClaimTemplates", [])
        volumes = pod["spec"].get("volumes", []) + [
            {
                "name": it["metadata"]["name"],
                "persistentVolumeClaim": {"claimName": "a"},
            }
            for it in claims
        ]
        own = {"metadata": {"name": name}, "spec": {"volumes": volumes}}
        pods.append(merged(pod, own) | {"apiVersion": "v1", "kind": "Pod"})
    return pods


@pytest.mark.parametrize(
    "values", [TRIAL, EXISTING, EVERYTHING], ids=["trial", "existing", "everything"]
)
def test_install_upgrade_and_uninstall(kubeconfig: Path, values: Manifest) -> None:
    namespace = Namespace(kubeconfig)
    assert "Culvert runs alerts, " in namespace.deploy("install", values)
    pods = pods_of(namespace)
    admitted = namespace.create("List", {"items": pods}, "--dry-run=server")
    assert admitted.count("created") == len(pods) >= 6

    (first_job,) = (it for it in namespace.specs("job") if "migrate" in it)
    counts = {"mqtt-ingress": 3, "alerts": 4, "postgis-sink": 5}
    scaled = {name: {"replicas": count} for name, count in counts.items()}
    upgraded = merged(values, {"services": scaled, "image": {"tag": "next"}})
    namespace.deploy("upgrade", upgraded)
    workloads = namespace.specs("deploy,sts")
    assert {it: workloads[f"culvert-{it}"]["replicas"] for it in counts} == counts
    (second_job,) = (it for it in namespace.specs("job") if "migrate" in it)
    assert second_job != first_job

    namespace.helm("uninstall", "culvert")
    assert namespace.specs(KINDS) == {}
    assert bool(namespace.specs("kafkatopics")) == (values is EVERYTHING)


def test_admission_does_refuse_a_looser_pod(kubeconfig: Path) -> None:
    namespace = Namespace(kubeconfig)
    looser = {"securityContext": {"allowPrivilegeEscalation": True}}
    namespace.deploy("install", merged(EXISTING, {"services": {"alerts": looser}}))
    pods = {"items": pods_of(namespace)}
    refusal = namespace.create("List", pods, "--dry-run=server", check=False)
    assert refusal.count('violates PodSecurity "restricted:latest"') == 1


def test_scaling_down_finds_the_volumes_left_behind(kubeconfig: Path) -> None:
    namespace = Namespace(kubeconfig)

    def drained_at(verb: str, replicas: int) -> list[str]:
        scaled = {"services": {"mqtt-ingress": {"replicas": replicas}}}
        namespace.deploy(verb, merged(EXISTING, scaled))
        return sorted(
            volume["persistentVolumeClaim"]["claimName"]
            for job in namespace.specs("job").values()
            for volume in job["template"]["spec"]["volumes"]
            if volume["name"] == "spool"
        )

    assert drained_at("install", 3) == []
    (claim,) = namespace.specs("sts")["culvert-mqtt-ingress"]["volumeClaimTemplates"]
    names = [f"spool-culvert-mqtt-ingress-{ordinal}" for ordinal in range(3)]
    for name in [*names, "spool-other-culvert-mqtt-ingress-7"]:
        made = {"metadata": {"name": name}, "spec": claim["spec"]}
        namespace.create("PersistentVolumeClaim", made)
    assert drained_at("upgrade", 1) == names[1:]
    assert drained_at("upgrade", 2) == names[2:]
    namespace.kubectl("delete", "pvc", names[2], "--wait=false")
    assert drained_at("upgrade", 2) == []
