"""Installing the package, and running the commands in the README and the docs as they are written."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cnnserve.settings import Settings
from tests.support.manual import readers_folder
from tests.support.server import DIGIT, ROOT, Server, answers, eventually, free_port

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FRESH = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "CNNSERVE_TEST"))}


def blocks(page):
    """`sh` blocks are run. `shell` blocks need Docker, a cluster or an hour, or would start these tests again."""
    return re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    listing = subprocess.check_output(
        ["git", "ls-files", "--cached", "--others", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in (each for each in listing.splitlines() if (ROOT / each).exists()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, folder / name)
    commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.org commit -qm test"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    return folder


def follow(page, folder, environment):
    """Runs a page's blocks in order. One that serves stays up, on a free port, until the next one does."""
    port, server, printed = free_port(), None, ""
    environment = environment | {"CNNSERVE_PORT": str(port), "CNNSERVE_WORKERS": "1", "CNNSERVE_DRAIN_SECONDS": "0"}

    def stop():
        if server and server.poll() is None:
            os.killpg(server.pid, signal.SIGTERM)
            server.wait()
            eventually(lambda: not answers(f"http://127.0.0.1:{port}/health/live"))

    try:
        for block in blocks(page):
            command = [
                "bash",
                "-euo",
                "pipefail",
                "-c",
                block.replace(":8000", f":{port}").replace("curl ", "curl --fail-with-body "),
            ]
            if re.match(r"(make|cnnserve) serve", block):
                stop()
                server = subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True)
                eventually(
                    lambda server=server: server.poll() is not None or answers(f"http://127.0.0.1:{port}/health/ready"),
                    600,
                )
                assert server.poll() is None, block
            else:
                finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
                assert finished.returncode == 0, block + finished.stdout + finished.stderr
                printed += finished.stdout
    finally:
        stop()
    return printed


@pytest.fixture(scope="module")
def readme_output(clone):
    return follow(ROOT / "README.md", clone, FRESH)


def test_the_readme_from_a_fresh_clone(readme_output):
    for expected in (
        '"results":[{"label":"7"',
        '"results":[{"label":"high"',
        'code="200",model="mnist"} 1.0',
        'code="200",model="amplitude"} 1.0',
    ):
        assert expected in readme_output


def test_serving_needs_no_torch_and_training_names_its_extra(clone, readme_output):
    assert not list(clone.glob(".venv-serve/lib/*/site-packages/torch*"))
    finished = subprocess.run(
        [clone / ".venv-serve/bin/cnnserve", "train", "amplitude"], capture_output=True, text=True
    )
    assert (finished.returncode, finished.stderr.count("\n"), "cnnserve[train]" in finished.stderr) == (1, 1, True)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_package_serves_from_any_folder(clone, readme_output, tmp_path, monkeypatch, way):
    """It takes the place of the checkout in the README's environment, which has only the declared dependencies."""
    pip, source = [clone / ".venv-serve/bin/pip", "--quiet"], f"git+file://{clone}"
    if way == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, clone], check=True)
        [source] = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--force-reinstall", source], check=True)
    where = [clone / ".venv-serve/bin/python", "-c", "import cnnserve.settings as s; print(s.BUNDLED_MODELS)"]
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert "site-packages" in subprocess.check_output(where, cwd=tmp_path, text=True)
    with Server(command=[clone / ".venv-serve/bin/cnnserve"], cwd=tmp_path) as server:
        assert server.result("mnist", DIGIT)["label"] == "7"
        assert server.client.get("/playground/main.js").status_code == 200


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if blocks(page)], ids=lambda page: page.stem)
def test_a_pages_commands(data, page, tmp_path):
    readers_folder(tmp_path, data)
    follow(page, tmp_path, FRESH | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"})


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)


def test_every_setting_is_documented():
    text = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in Settings.__dataclass_fields__ if f"`CNNSERVE_{name.upper()}`" not in text] == []
