"""Renders the chart, and reads a pod's template as a kubelet would."""

import subprocess
import tomllib
from base64 import b64decode
from typing import Any

import yaml

from ..drill.process import ROOT
from .containers import Container

CHART = ROOT / "helm"
Manifest = dict[str, Any]
Secrets = dict[str, dict[str, str]]


def values_in(file: str) -> Manifest:
    return yaml.safe_load((ROOT / file).read_text())


TRIAL = values_in("helm/values-trial.yaml")
EXISTING = values_in("helm/values-existing.yaml")
EVERYTHING = values_in("tests/deploy/everything.yaml")


def merged(base: Manifest, changes: Manifest) -> Manifest:
    return base | {
        key: merged(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in changes.items()
    }


def run(*command: object, given: object = None, check: bool = True) -> str:
    """Gives it YAML. Returns the output, or without `check` the error that it must end in."""
    done = subprocess.run(
        list(map(str, command)),
        input=yaml.safe_dump(given),
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout if check else done.stderr


def template(values: Manifest, check: bool = True) -> str:
    return run("helm", "template", "culvert", CHART, "-f-", given=values, check=check)


def component(manifest: Manifest) -> str:
    return manifest["metadata"].get("labels", {}).get("app.kubernetes.io/component")


class Release:
    def __init__(self, manifests: str) -> None:
        documents = yaml.load_all(manifests, yaml.CSafeLoader)
        self.objects: list[Manifest] = list(filter(None, documents))
        owners = self.all("Deployment", "StatefulSet", "Job", "Pod")
        self.workloads = {component(it): it for it in owners}
        self.pods = {
            name: it["spec"].get("template", it) for name, it in self.workloads.items()
        }

    def all(self, *kinds: str) -> list[Manifest]:
        return [it for it in self.objects if it["kind"] in kinds]

    def named(self, kind: str, name: str) -> Manifest:
        (found,) = (it for it in self.all(kind) if it["metadata"]["name"] == name)
        return found

    def config(self, name: str) -> Manifest:
        files = self.named("ConfigMap", f"culvert-{name}")["data"]
        return tomllib.loads(files["culvert.toml"])

    def secret_names(self, name: str) -> set[str]:
        volumes = self.pods[name]["spec"]["volumes"]
        projected = [it["projected"] for it in volumes if "projected" in it]
        return {it["secret"]["name"] for one in projected for it in one["sources"]}

    def container(self, name: str, secrets: Secrets, ordinal: int = 0) -> Container:
        workload, pod = self.workloads[name], self.pods[name]["spec"]
        (spec,) = pod["containers"]
        container = Container(name, spec["args"])
        fields = {"metadata.labels['apps.kubernetes.io/pod-index']": str(ordinal)}
        for variable in spec["env"]:
            container.environment[variable["name"]] = (
                variable.get("value")
                or fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]
            )
        volumes = {it["name"]: it for it in pod["volumes"]}
        for claim in workload["spec"].get("volumeClaimTemplates", []):
            volume = claim["metadata"]["name"]
            made = f"{volume}-{workload['metadata']['name']}-{ordinal}"
            volumes[volume] = {"persistentVolumeClaim": {"claimName": made}}
        for mount in spec["volumeMounts"]:
            path, source = mount["mountPath"], volumes[mount["name"]]
            if claim := source.get("persistentVolumeClaim"):
                container.volumes[path] = claim["claimName"]
            for file, text in self._files(source, secrets).items():
                container.files[f"{path}/{file}"] = text
        return container

    def _files(self, volume: Manifest, secrets: Secrets) -> dict[str, str]:
        if "configMap" in volume:
            return self.named("ConfigMap", volume["configMap"]["name"])["data"]
        known = secrets | {
            it["metadata"]["name"]: {
                key: b64decode(value).decode() for key, value in it["data"].items()
            }
            for it in self.all("Secret")
        }
        return {
            item["path"]: known[source["secret"]["name"]][item["key"]]
            for source in volume.get("projected", {}).get("sources", [])
            for item in source["secret"]["items"]
        }


def render(*layers: Manifest) -> Release:
    values: Manifest = {}
    for layer in layers:
        values = merged(values, layer)
    return Release(template(values))
