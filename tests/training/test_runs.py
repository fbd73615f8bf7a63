"""Runs are repeatable, and survive being stopped."""

import signal
import subprocess
import sys

import pytest
import torch

from cnnserve.errors import UsageError
from cnnserve_training.fitting.hardware import training_hardware
from tests.support.commands import card_of, refusal, run
from tests.support.datasets import CONV
from tests.support.server import COMMAND, eventually

SHAKY = {
    "layers": f'{CONV}, {{ type = "dropout", rate = 0.2 }}',
    "training": 'learning_rate = 0.01\noptimizer = "muon"\n[augment]\nshift = 2',
}


def test_the_seed_decides_the_weights(recipe, easy, tmp_path):
    def weights(seed):
        run("train", recipe(**SHAKY), "--data", easy["image"], "--out", tmp_path / "m.onnx", "--seed", seed)
        return card_of(tmp_path / "m.onnx")["weights_id"]

    assert weights(1) == weights(1) != weights(2)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_weights(recipe, easy, tmp_path, stop):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would pass on ignoring it
    command = ["train", recipe(**SHAKY, epochs=60), "--data", easy["image"], "--out"]
    with subprocess.Popen([*COMMAND, *command, tmp_path / "m.onnx"], stderr=subprocess.PIPE, text=True) as process:
        eventually((tmp_path / "m.checkpoint").exists, 90)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert not (tmp_path / "m.onnx").exists()
    assert "another recipe, data or seed" in refusal(*command, tmp_path / "m.onnx", "--seed", 5)
    assert "resuming" in run(*command, tmp_path / "m.onnx").err
    run(*command, tmp_path / "unbroken.onnx")
    assert card_of(tmp_path / "m.onnx")["weights_id"] == card_of(tmp_path / "unbroken.onnx")["weights_id"]
    assert not (tmp_path / "m.checkpoint").exists()


def test_a_pickle_is_not_taken_for_a_checkpoint(recipe, easy, tmp_path):
    torch.save({}, tmp_path / "m.checkpoint")
    assert "is not a checkpoint" in refusal("train", recipe(), "--data", easy["image"], "--out", tmp_path / "m.onnx")


def test_a_diverged_run_stops_and_keeps_the_old_model(recipe, easy, tmp_path):
    run("train", recipe(epochs=1), "--data", easy["image"], "--out", tmp_path / "m.onnx")
    old = (tmp_path / "m.onnx").read_bytes()
    wild = recipe(training='learning_rate = 1e30\noptimizer = "sgd"')
    assert "diverged in epoch 1" in refusal("train", wild, "--data", easy["image"], "--out", tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == old


def test_two_processes_under_torchrun(recipe, easy, tmp_path):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
        "-m",
        "cnnserve",
    ]
    finished = subprocess.run(
        [*launch, "train", recipe(), "--data", easy["image"], "--out", tmp_path / "m.onnx", "--device", "cpu"],
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert finished.returncode == 0, finished.stderr
    assert (finished.stderr.count("2 processes"), finished.stdout.count("model:")) == (1, 1)
    assert card_of(tmp_path / "m.onnx")["quality"]["accuracy"] >= 0.95


def test_bfloat16_learns_too(recipe, easy, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    assert "bfloat16" in run("train", recipe(**SHAKY), "--data", easy["image"], "--out", tmp_path / "m.onnx").err
    assert card_of(tmp_path / "m.onnx")["quality"]["accuracy"] >= 0.95


def test_a_gpu_that_torch_lists_but_cannot_run_on_is_passed_over(monkeypatch):
    def without_kernels(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", without_kernels)
    with training_hardware() as hardware:
        assert hardware.device.type == "cpu"
    with pytest.raises(UsageError, match=r"cannot run on this GPU: .* no kernel image"), training_hardware("cuda"):
        pass


@pytest.mark.gpu
def test_training_takes_the_gpu(recipe, easy, tmp_path):
    with training_hardware() as hardware:
        assert hardware.device.type == "cuda"
    run("train", recipe(**SHAKY), "--data", easy["image"], "--out", tmp_path / "m.onnx")
    assert card_of(tmp_path / "m.onnx")["quality"]["accuracy"] >= 0.95
