import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.server import Server

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests load ONNX Runtime themselves
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # other tests need the other cores

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


def pytest_collection_modifyitems(config, items):
    """Tests marked `gpu` exist only where there is one."""
    if not Path("/dev/nvidiactl").exists():
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["CNNSERVE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    if not (folder := os.environ.get("CNNSERVE_TEST_DATA")):
        pytest.skip("CNNSERVE_TEST_DATA names no folder of real data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def server():
    """The bundled models on one worker."""
    with Server() as running:
        yield running
