import numpy as np
import pytest

from tests.support.datasets import CONV, INPUTS, SMALL, stripes, tone


@pytest.fixture(scope="session")
def easy(tmp_path_factory):
    """An NPZ file of each kind that any working network can learn."""
    folder, random, classes = tmp_path_factory.mktemp("easy"), np.random.default_rng(0), np.arange(240) % 2
    for kind, make in (("image", stripes), ("signal", tone)):
        inputs = np.stack([make(random, each) for each in classes])
        np.savez(folder / kind, x_train=inputs[:160], y_train=classes[:160], x_test=inputs[160:], y_test=classes[160:])
    return {kind: folder / f"{kind}.npz" for kind in INPUTS}


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def recipe(tmp_path):
    def write(kind="image", layers=CONV, training="learning_rate = 0.02", epochs=6):
        (path := tmp_path / "small.toml").write_text(
            SMALL.format(layers=layers, input=INPUTS[kind], training=training, epochs=epochs)
        )
        return path

    return write
