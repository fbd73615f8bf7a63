"""Workers that freeze or cannot start, and folders that go away."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tests.end_to_end.test_lifecycle import gone
from tests.end_to_end.test_live_models import A, B, load_on
from tests.support.models import put
from tests.support.server import DIGIT, Server, eventually


def first_worker(server):
    return server.logged("ready")[0]["pid"]


def ends_on_sigterm(server, seconds):
    family = server.family()
    server.process.terminate()
    server.process.wait(seconds)
    return eventually(lambda: gone(family), 5)


def test_a_frozen_worker_is_replaced_and_holds_up_neither_a_rollout_nor_the_end(tmp_path):
    def rollout():
        put(tmp_path / "rolling/m.onnx", A)
        with Server(tmp_path / "rolling", workers=2) as server:
            os.kill(frozen := first_worker(server), signal.SIGSTOP)
            put(tmp_path / "rolling/m.onnx", B)
            eventually(lambda: len(server.logged("ready")) == 3, 60)
            assert [each["worker"] for each in server.logged("killing a frozen worker")] == [frozen]
            eventually(lambda: server.result("m", DIGIT, headers={"connection": "close"})["label"] == "b")
            eventually(lambda: server.metric("workers") == 2)

    def ending():
        with Server(put(tmp_path / "m.onnx", A), workers=2) as server:
            os.kill(first_worker(server), signal.SIGSTOP)
            assert ends_on_sigterm(server, 60)

    with ThreadPoolExecutor() as pool:  # side by side, since each mostly waits
        for each in [pool.submit(rollout), pool.submit(ending)]:
            each.result()


def test_sigterm_ends_a_replacement_that_waits_for_a_truncated_file(tmp_path):
    put(tmp_path / "m.onnx", A)
    with Server(tmp_path, workers=2) as server:
        os.truncate(tmp_path / "m.onnx", 100)
        eventually(lambda: len(server.logged("cannot load")) == 2)
        os.kill(first_worker(server), signal.SIGKILL)
        eventually(lambda: len(server.logged("cannot load")) == 3)
        assert ends_on_sigterm(server, 20)


IMPATIENT = (
    "import sys, cnnserve.settings as s; s.FINISHING_SECONDS = 1; from cnnserve.cli.main import main; sys.exit(main())"
)


def test_sigterm_ends_a_worker_whose_thread_is_stuck_on_a_file(tmp_path):
    put(tmp_path / "m/1/model.onnx", A)
    with Server(tmp_path, command=(sys.executable, "-c", IMPATIENT)) as server:
        os.mkfifo(tmp_path / "m/traffic.toml")  # reading it never returns, as on a network volume that hangs
        time.sleep(0.5)
        assert server.result("m", DIGIT)["label"] == "a"
        assert ends_on_sigterm(server, 20)
        assert server.process.returncode == 1


def test_a_death_while_the_folder_is_away_leaves_the_other_worker_serving(tmp_path):
    put(tmp_path / "models/m.onnx", A)
    with Server(tmp_path / "models", workers=2) as server:
        (tmp_path / "models").rename(tmp_path / "away")
        os.kill(first_worker(server), signal.SIGKILL)
        eventually(lambda: server.logged("replacing a worker"))
        with load_on(server, callers=1, fresh_connections=True) as seen:
            eventually(lambda: len(server.logged("a worker cannot start")) == 2)
            assert "models cannot be read" in server.logged("a worker cannot start")[0]["reason"]
            (tmp_path / "away").rename(tmp_path / "models")
            eventually(lambda: len(server.logged("ready")) == 3)
        assert set(seen) == {(200, "1", "a")}
        assert len(server.logged("the models folder cannot be read")) == 1


def test_a_server_keeps_nothing_in_the_temporary_folder(tmp_path, monkeypatch):
    """So it cannot matter whether that is full, or is cleaned."""
    put(tmp_path / "models/m.onnx", A)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    with Server(tmp_path / "models", workers=2) as server:
        assert server.result("m", DIGIT, action="explain")["label"] == "a"
        held = [each.path for process in server.family() for each in process.memory_maps()]
        assert not [path for path in held if path.startswith(str(temporary))]
        temporary.rmdir()  # fails unless it is empty
        put(tmp_path / "models/m.onnx", B)
        os.kill(first_worker(server), signal.SIGKILL)
        eventually(lambda: len(server.logged("ready")) == 3)
        eventually(lambda: server.result("m", DIGIT, headers={"connection": "close"})["label"] == "b")
        assert server.metric("requests_total", model="m", code="200") >= 2
