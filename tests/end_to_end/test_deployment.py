"""The files in deploy/ against their schemas."""

import subprocess
import sys

import kubernetes_validate
import pytest
import yaml

from tests.support.models import model_bytes, put
from tests.support.server import DIGIT, ROOT, Server

MANIFESTS = {
    each["kind"]: each
    for file in (ROOT / "deploy/kubernetes").glob("*.yaml")
    for each in yaml.safe_load_all(file.read_text())
}
pytestmark = pytest.mark.filterwarnings("ignore")  # the validators' own


@pytest.mark.parametrize("kind", ["Deployment", "Service", "HorizontalPodAutoscaler", "PodDisruptionBudget"])
def test_kubernetes_resources(kind):
    kubernetes_validate.validate(MANIFESTS[kind], "1.34", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(MANIFESTS[kind] | {"spec": {"misspelt": 1}}, "1.34", strict=True)


def test_the_service_monitor():
    from cloudcoil.models.prometheus_operator.v1 import ServiceMonitor

    manifest = MANIFESTS["ServiceMonitor"]
    assert (
        ServiceMonitor.model_validate(manifest, extra="forbid").spec.endpoints[0].port
        == MANIFESTS["Service"]["spec"]["ports"][0]["name"]
    )
    assert manifest["spec"]["selector"]["matchLabels"] == MANIFESTS["Service"]["metadata"]["labels"]


def test_the_kserve_runtime():
    from kserve import models

    spec = MANIFESTS["ServingRuntime"]["spec"]
    assert spec.keys() <= set(models.V1alpha1ServingRuntimeSpec.attribute_map.values())
    assert spec["supportedModelFormats"][0].keys() <= set(models.V1alpha1SupportedModelFormat.attribute_map.values())
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": spec["containers"]}}
    kubernetes_validate.validate(pod, "1.34", strict=True)


def test_under_kserve_a_lone_model_takes_the_services_name(tmp_path):
    put(tmp_path / "model.onnx", model_bytes())
    _, _, *options = MANIFESTS["ServingRuntime"]["spec"]["containers"][0]["args"]
    with Server(tmp_path, options=[each.replace("{{.Name}}", "insects") for each in options]) as server:
        assert server.client.get("/v2/models/insects/ready").status_code == 200
        assert server.predict("insects", DIGIT).json()["model"] == "insects"


def test_the_compose_file():
    compose = ROOT / "deploy/compose.yaml"
    subprocess.run(
        [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec", compose], check=True
    )
    mounts = [
        each for service in yaml.safe_load(compose.read_text())["services"].values() for each in service["volumes"]
    ]
    assert all((compose.parent / each.partition(":")[0]).exists() for each in mounts if each.startswith("."))


def test_the_probes_paths_answer(server):
    [container] = MANIFESTS["Deployment"]["spec"]["template"]["spec"]["containers"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert server.client.get(container[probe]["httpGet"]["path"]).status_code == 200
