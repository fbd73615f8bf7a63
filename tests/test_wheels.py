"""Serving installs from wheels alone, at pinned versions, on every platform that the manual names.

uv resolves the dependencies for each target from the package index's metadata, and installs nothing.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PINS = (ROOT / "constraints.txt").read_text()
PLATFORMS = {
    "linux-x86": "x86_64-manylinux_2_28",
    "linux-arm": "aarch64-manylinux_2_28",
    "macos-arm": "aarch64-apple-darwin",
    "windows": "x86_64-pc-windows-msvc",
}
UV_SETTINGS = {
    "MACOSX_DEPLOYMENT_TARGET": "14.0",  # the oldest that ONNX Runtime has wheels for
    "UV_CONCURRENT_DOWNLOADS": "4",  # the default of 50 can stall for seconds
}


def resolve(arguments, platform, stdin=""):
    command = [sys.executable, "-m", "uv", "pip", "compile", "--no-header", "--no-annotate", "--only-binary", ":all:"]
    target = ["--python", sys.executable, "--python-platform", PLATFORMS[platform]]
    return subprocess.run(
        [*command, *target, *arguments],
        input=stdin,
        cwd=ROOT,
        env=os.environ | UV_SETTINGS,
        capture_output=True,
        text=True,
    )


def names_in(pins):
    return {canonicalize_name(name) for name in re.findall(r"^(\S+)==", pins, re.MULTILINE)}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_all_that_serving_needs_is_pinned_and_has_a_wheel(platform):
    serving = ["pyproject.toml", "--extra", "recordings", "--extra", "tracing", "--constraints", "constraints.txt"]
    resolved = resolve(serving, platform)
    assert resolved.returncode == 0, resolved.stderr
    needed = names_in(resolved.stdout)
    assert "onnxruntime" in needed
    assert ("uvloop" in needed) == (platform != "windows")
    assert needed - names_in(PINS) == set()


def test_a_missing_wheel_is_noticed():
    pin = "psutil==5.9.8"
    assert resolve(["-"], "linux-x86", stdin=pin).returncode == 0
    resolved = resolve(["-"], "linux-arm", stdin=pin)
    assert resolved.returncode != 0
    assert pin in resolved.stderr
    assert "wheels" in resolved.stderr
