"""What keeps a GPU quick while batch sizes change, and the command that checks one. All of it runs on the CPU here."""

import time

import numpy as np
import pytest

from cnnserve.classifier import Classifier
from cnnserve.engine.fixed_sizes import FixedSizes
from cnnserve.engine.session import Session
from tests.support.commands import attempt, refusal, run
from tests.support.models import favouring


def test_each_session_sees_one_shape_and_each_row_gets_its_own_answer():
    graph, shapes = favouring(0, depth=1).SerializeToString(), {}

    class Watched(Session):
        def run(self, batch, outputs=None):
            shapes.setdefault(self, set()).add(batch.shape)
            return super().run(batch, outputs)

    fixed, plain = FixedSizes(lambda: Watched(graph)), Session(graph)
    for count in (1, 2, 4, 5, 17, 64, 65, 150):
        rows = np.random.default_rng(count).normal(0, 100, (count, 3, 16, 16)).astype(np.float32)
        np.testing.assert_allclose(fixed.run(rows, ["logits"])[0], plain.run(rows)[0], atol=1e-5)
    assert [len(each) for each in shapes.values()] == [1] * 4


def test_the_check_refuses_a_gpu_that_is_not_there():
    assert "CUDA was asked for, but" in refusal("check-device", "amplitude")


@pytest.mark.parametrize("fault", ["wrong answers", "slow to change size"])
def test_the_check_finds_a_faulty_device(monkeypatch, fault):
    sound, last_sizes = Classifier.run_normalized, {}

    def faulty(self, batch):
        if fault == "wrong answers":
            return sound(self, batch + 0.3 * (len(batch) == 17))
        if last_sizes.get(self) != len(batch):
            time.sleep(0.05)
        last_sizes[self] = len(batch)
        return sound(self, batch)

    monkeypatch.setattr(Classifier, "run_normalized", faulty)
    finished = attempt("check-device", "mnist", "--device", "cpu")
    assert finished.status == 1
    assert ("differ from the CPU's" if fault == "wrong answers" else "times as slow") in finished.out


def test_the_check_passes_a_sound_device():
    assert run("check-device", "mnist", "--device", "cpu").out.splitlines()[-1].startswith("passed")
