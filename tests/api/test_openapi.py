import subprocess
import sys
from pathlib import Path


def test_predict_is_described_fully(server):
    predict = server.client.get("/openapi.json").json()["paths"]["/v1/models/{name}/predict"]["post"]
    assert {each["name"] for each in predict["parameters"]} == {
        "name",
        "version",
        "top_k",
        "sample_rate",
        "hop",
        "column",
    }
    assert set(predict["requestBody"]["content"]) == {
        "application/json",
        "multipart/form-data",
        "application/octet-stream",
    }
    assert {"200", "400", "401", "404", "413", "415", "422", "429", "503"} <= set(predict["responses"])


def test_schemathesis_finds_nothing(server, tmp_path):
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "amplitude"\n')
    # No schema can say which bytes are an image, so valid-looking bodies are rightly refused.
    checks = "not_a_server_error,unsupported_method,"
    checks += ",".join(f"{each}_conformance" for each in ("status_code", "content_type", "response_schema"))
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", checks]
    options = ["--seed", "1", "--max-examples", "40", "--phases", "coverage,fuzzing", "--generation-database", "none"]
    finished = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stdout
