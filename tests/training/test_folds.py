"""Ensembles whose members each leave out a fold, and the probes that vote with them."""

import threading

import numpy as np
import pytest
import torch

from cnnserve.errors import UsageError
from cnnserve_training import train
from cnnserve_training.data.split import deal_folds
from cnnserve_training.fitting.checkpoint import Checkpoint
from cnnserve_training.fitting.ridge import Ridge
from cnnserve_training.recipe import parse_recipe


@pytest.mark.parametrize("seed", range(20))
def test_groups_stay_whole_and_every_member_meets_every_class(seed):
    random = np.random.default_rng(seed)
    groups = random.integers(random.integers(3, 30), size=60)
    targets = (groups + (random.random(60) < 0.1)) % random.integers(2, 4)
    folds = deal_folds(targets, groups, 4, seed)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert all(set(targets[folds != fold]) == set(targets) for fold in range(4))
    assert (folds >= 0).any()


@pytest.mark.parametrize("width", [5, 200])
def test_a_probes_answers_out_of_fold_owe_nothing_to_that_fold(width):
    torch.manual_seed(0)
    targets, folds = np.arange(60) % 3, np.arange(60) // 10
    features = torch.randn(60, width) + torch.randn(3, width)[targets]
    ridge = Ridge(features, torch.eye(3)[targets], torch.ones(60), folds)
    design, wanted = ridge._design.numpy(), np.eye(3)[targets]
    penalty = (1 / ridge._best.inverse - ridge._spectrum).mean().item()
    for fold in range(6):
        seen = design[folds != fold]
        weights = np.linalg.solve(seen.T @ seen + penalty * np.eye(width + 1), seen.T @ wanted[folds != fold])
        for found in (ridge.out_of_fold(), ridge.out_of_fold_for(features)):
            np.testing.assert_allclose(found[folds == fold], design[folds == fold] @ weights, atol=1e-3)


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_members_side_by_side_resume_to_the_same_weights(easy, tmp_path, monkeypatch, two_threads):
    def weights(name):
        return train("auto", easy["signal"], out=tmp_path / name, epochs=3, report=False).card.weights_id

    def save_and_stop(*arguments, save=Checkpoint.save):
        save(*arguments)
        raise KeyboardInterrupt

    before = torch.get_num_threads(), threading.active_count()
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            weights("stopped.onnx")
    assert (tmp_path / "stopped.checkpoint").exists()
    assert weights("stopped.onnx") == weights("unbroken.onnx")
    assert (torch.get_num_threads(), threading.active_count()) == before


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"probes": ["samples"]}, "folds = true"),
        ({"folds": True}, "2 with `folds`"),
        ({"members": 0}, "at least 1"),
        ({"folds": True, "members": 0, "probes": ["backbone"]}, "needs `pretrained`"),
        ({"augment": {"tilt": 3}}, "needs a spectrogram"),
        ({"augment": {"transpose": True}}, "is for pictures"),
    ],
)
def test_a_recipe_whose_parts_do_not_fit_is_refused(fields, message):
    plain = {"input": {"kind": "signal", "length": 64}, "training": {"epochs": 1, "batch_size": 8, "learning_rate": 1}}
    with pytest.raises(UsageError, match=message):
        parse_recipe(plain | {"layers": [{"type": "dense"}]} | fields)
