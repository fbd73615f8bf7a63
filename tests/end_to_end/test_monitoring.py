import json
import re
import subprocess
from contextlib import contextmanager

import httpx

from cnnserve_training.data.published import find_idx
from tests.support.handwriting import encoded
from tests.support.models import model_bytes, put
from tests.support.server import DIGIT, ROOT, SIGNAL, Server, answers, background, eventually, free_port, program

RULES = ROOT / "deploy/prometheus"


def promtool(*arguments, text=None):
    finished = subprocess.run([program("promtool"), *arguments], input=text, cwd=RULES, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr


@contextmanager
def prometheus(server, folder):
    """The shipped configuration, hurried up, and with alerts that fire at once. Yields a way to query it."""
    settings = (
        (RULES / "prometheus.yml")
        .read_text()
        .replace("15s", "250ms")
        .replace("cnnserve:8000", f"127.0.0.1:{server.port}")
    )
    (folder / "prometheus.yml").write_text(settings)
    (folder / "alerts.yml").write_text(re.sub(r"for: \w+", "for: 0s", (RULES / "alerts.yml").read_text()))
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        return (
            httpx.get(f"http://{address}/api/v1/query", params={"query": expression})
            .raise_for_status()
            .json()["data"]["result"]
        )

    with background(
        program("prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
        cwd=folder,
    ):
        eventually(lambda: answers(f"http://{address}/-/ready") and query("cnnserve_workers"))
        yield query


def test_the_rules_and_configuration_pass_promtool():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts_test.yml")


def test_metrics_are_well_formed_and_take_nothing_from_requests(server):
    for model, body in (("mnist", DIGIT), ("amplitude", SIGNAL), ("made-up", DIGIT)):
        server.predict(model, body)
    text = server.client.get("/metrics").text
    promtool("check", "metrics", text=text)
    assert "made-up" not in text
    assert server.metric("requests_total", model="amplitude", code="200") >= 1
    for stage in ("decode", "queue", "inference"):
        assert server.metric("stage_seconds_total", model="mnist", stage=stage) > 0


def test_odd_labels_stay_text_and_a_thousand_are_bounded(tmp_path):
    odd = 'a"}\\ 1\nforged_metric 2 é'
    put(tmp_path / "m.onnx", model_bytes(0, [odd, *map(str, range(999))]))
    with Server(tmp_path, workers=2) as server:
        server.result("m", DIGIT)
        text = server.client.get("/metrics").text
        assert server.metric("predictions_total", label=odd) == 1
    promtool("check", "metrics", text=text)
    assert text.count("cnnserve_predictions_total{") == 33


def test_drift_fires_on_clothes_and_not_on_digits_and_the_dashboard_has_data(data, tmp_path):
    for version in "12":
        put(tmp_path / f"models/mnist/{version}/model.onnx", (ROOT / "models/mnist.onnx").read_bytes())
    put(tmp_path / "models/mnist/traffic.toml", b"candidate = 2\nshadow = true")
    with Server(tmp_path / "models", workers=2) as server, prometheus(server, tmp_path) as query:

        def send(name, count):
            pictures = [encoded(each) for each in find_idx(data / name).parts["test"].items[:count]]
            for start in range(0, count, 50):
                server.predict("mnist", files=[("f", each) for each in pictures[start : start + 50]]).raise_for_status()

        def firing():
            return {each["metric"]["alertname"] for each in query('ALERTS{alertstate="firing"}')}

        send("mnist", 500)
        eventually(
            lambda: (
                query("model_version:cnnserve_confidence_drop:ratio")
                and query("model_version:cnnserve_class_drift:ratio")
            )
        )
        eventually(lambda: query("sum(cnnserve_predictions_total) == 500"))
        for panel in json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]:
            expression = panel["targets"][0]["expr"].replace("$__rate_interval", "1m").replace("$model", ".*")
            eventually(lambda expression=expression: query(expression))
        assert not firing()
        send("fashion-mnist", 3000)
        eventually(lambda: {"CnnserveClassDrift", "CnnserveConfidenceDrift", "CnnserveUnfamiliarInput"} == firing())
