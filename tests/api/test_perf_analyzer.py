"""Triton's load generator, and what it reads."""

import platform
import subprocess
import sys

import pytest

from tests.support.server import program


@pytest.fixture(scope="module")
def perf_analyzer(tmp_path_factory):
    """Its wheel needs glibc 2.38, so it runs on conda-forge's, whatever the system has."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("it is run on Linux x86 only")
    folder = tmp_path_factory.mktemp("perf_analyzer")
    create = [program("micromamba"), "create", "--yes", "--quiet", "--prefix", folder / "c", "--channel", "conda-forge"]
    subprocess.run([*create, "sysroot_linux-64=2.39", "libstdcxx"], check=True)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder / "wheel"]
    subprocess.run([*install, "--platform", "manylinux_2_38_x86_64", "perf-analyzer==2.60.0"], check=True)
    glibc = folder / "c/x86_64-conda-linux-gnu/sysroot/lib64"
    libraries = f"{glibc}:{folder}/c/lib:/usr/lib/x86_64-linux-gnu"
    return glibc / "ld-linux-x86-64.so.2", "--library-path", libraries, folder / "wheel/perf_analyzer/bin/perf_analyzer"


@pytest.mark.parametrize("tensors", ["binary", "json"])
def test_it_runs_on_random_bytes(server, perf_analyzer, tensors, tmp_path):
    target = ["-m", "mnist", "-u", f"127.0.0.1:{server.port}", "--request-count", "50"]
    formats = ["--input-tensor-format", tensors, "--output-tensor-format", tensors]

    def counted():
        return server.client.get("/v2/models/mnist/stats").json()["model_stats"][0]["inference_count"]

    before = counted()
    ran = subprocess.run([*perf_analyzer, *target, *formats], capture_output=True, text=True, timeout=60, cwd=tmp_path)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    # It starts to send before it first reads the statistics, so the server's count in its report may be short.
    assert all(line in ran.stdout for line in ("Request count: 50", "Inference count: "))
    assert counted() - before == 50


def test_the_statistics_have_every_stage_that_it_reads(server):
    [statistics] = server.client.get("/v2/models/mnist/stats").json()["model_stats"]
    for stage in ("success", "queue", "compute_input", "compute_infer", "compute_output", "cache_hit", "cache_miss"):
        assert {key: type(value) for key, value in statistics["inference_stats"][stage].items()} == {
            "count": int,
            "ns": int,
        }
