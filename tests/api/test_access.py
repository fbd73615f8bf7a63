import http.server
import ssl
import subprocess
import threading

import pytest

from tests.support.server import DIGIT, Server, eventually, program


@pytest.fixture(scope="module")
def keyed():
    with Server(api_key="s3cret", access_log=1, cors_origins="https://app.example") as running:
        yield running


def test_the_key_guards_all_but_probes_metrics_and_pages(keyed):
    for path in (
        "/",
        "/docs",
        "/openapi.json",
        "/playground/main.js",
        "/metrics",
        "/health/live",
        "/health/ready",
        "/v2/health/ready",
    ):
        assert keyed.client.get(path).status_code == 200, path
    for path in ("/v1/models", "/v1/models/mnist", "/v2", "/v2/models/mnist/config", "/v2/models/stats", "/nope"):
        assert keyed.client.get(path).status_code == 401, path
    for path in (
        "/v1/models/mnist/predict",
        "/v1/models/mnist/explain",
        "/v2/models/mnist/infer",
        "/v2/repository/index",
    ):
        assert keyed.client.post(path).status_code == 401, path


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": "Bearer s3cret"}, 200),
        ({"Authorization": "bearer  s3cret"}, 200),
        ({"X-API-Key": "s3cret"}, 200),
        ({"X-API-Key": "s3cre"}, 401),
        ({"X-API-Key": "é".encode()}, 401),
        ({"Authorization": "Basic s3cret"}, 401),
    ],
)
def test_ways_to_send_the_key(keyed, headers, status):
    assert keyed.predict("mnist", DIGIT, headers=headers).status_code == status


def test_logs_carry_the_request_id_and_no_payload_or_key(keyed):
    response = keyed.predict(
        "amplitude", b"1\n2\nconfidential\n3\n", headers={"X-API-Key": "s3cret", "X-Request-ID": "trace-1"}
    )
    assert ("confidential" in response.text, response.headers["x-request-id"]) == (True, "trace-1")
    [entry] = eventually(lambda: [each for each in keyed.logged("request") if each["request_id"] == "trace-1"])
    assert (entry["status"], entry["code"]) == (422, "bad_input")
    assert "confidential" not in keyed.log
    assert "s3cret" not in keyed.log
    assert keyed.client.get("/x%0Aforged", headers={"X-Request-ID": 'a"b'}).headers["x-request-id"] != 'a"b'
    assert "\nforged" not in keyed.log


def test_cors_is_off_unless_configured(server, keyed):
    def allowed(running, origin):
        asking = {
            "Origin": origin,
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "x-api-key",
        }
        return running.client.options("/v1/models/mnist/predict", headers=asking).headers.get(
            "access-control-allow-origin"
        )

    assert allowed(keyed, "https://app.example") == "https://app.example"
    assert allowed(keyed, "https://other.example") is None
    assert allowed(server, "https://app.example") is None


def test_tls(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [
            program("openssl"),
            "req",
            "-x509",
            "-newkey",
            "ed25519",
            "-nodes",
            "-keyout",
            key,
            "-out",
            certificate,
            *names,
        ],
        check=True,
        capture_output=True,
    )
    with Server(tls_cert=certificate, tls_key=key, verify=ssl.create_default_context(cafile=certificate)) as server:
        assert server.url.startswith("https://")
        assert server.result("mnist", DIGIT)["label"] == "7"


def test_traces_continue_the_callers(monkeypatch):
    received = []

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
    with http.server.HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        with Server(traces_endpoint=f"http://127.0.0.1:{collector.server_port}/v1/traces") as server:
            server.result("mnist", DIGIT, headers={"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"})
            span = eventually(lambda: b"".join(received))
        collector.shutdown()
    assert b"\xab" * 16 in span
    assert b"/v1/models/mnist/predict" in span
