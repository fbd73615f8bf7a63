"""The detector that training builds into a model."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto

import cnnserve
from cnnserve.answers.unfamiliarity import unfamiliar_inputs
from cnnserve.card import Detector
from cnnserve.engine.session import Session
from cnnserve_training import export, train
from cnnserve_training.graphs.nodes import Nodes
from cnnserve_training.unfamiliarity.distance import add_logs, fit_distance
from tests.support import foreign
from tests.support.datasets import stripes
from tests.support.models import graph_of

TIME = np.arange(1500) / 1000


def calls(random, high):
    """A tone that swells and fades, in a little noise."""
    swell = 0.55 + 0.45 * np.sin(2 * np.pi * random.uniform(3, 6) * TIME + random.uniform(0, 6))
    pitch = random.uniform(0.9, 1.1) * (200 if high else 80)
    return random.uniform(0.5, 1.5) * swell * np.sin(2 * np.pi * pitch * TIME) + random.normal(0, 0.03, len(TIME))


def share_unfamiliar(model, inputs):
    results = list(model.predict_many(inputs))
    assert all(each.uncertain for each in results if each.unfamiliar)
    return np.mean([each.unfamiliar for each in results])


@pytest.fixture(scope="module")
def listener(tmp_path_factory):
    random, out = np.random.default_rng(0), tmp_path_factory.mktemp("calls") / "m.onnx"
    x, y = [calls(random, number % 2)[: 1200 + 3 * number] for number in range(80)], np.arange(80) % 2
    train("auto", data=(x, y), out=out, epochs=2, sample_rate=1000, report=False)
    return cnnserve.load(out)


def test_signals_that_are_no_call_are_unfamiliar_at_any_level(listener):
    random, levels = np.random.default_rng(1), np.geomspace(1e-4, 100, 20)
    assert share_unfamiliar(listener, [calls(random, number % 2) for number in range(100)]) <= 0.05
    assert share_unfamiliar(listener, [level * random.standard_normal(1500) for level in levels]) == 1
    assert share_unfamiliar(listener, [level * np.sin(2 * np.pi * 50 * TIME) for level in levels]) == 1
    assert share_unfamiliar(listener, [np.full(1500, level) for level in (0, 0.3, -7)]) == 1


def test_a_burst_of_noise_marks_its_own_windows_and_not_the_recording(listener):
    random = np.random.default_rng(2)
    result = listener.predict(np.concatenate([*(calls(random, 1) for _ in range(9)), 3 * random.standard_normal(1500)]))
    assert (result.unfamiliar, result.windows[-1].unfamiliar, result.windows[0].unfamiliar) == (False, True, False)


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_an_import_with_typical_inputs_gets_one_in_both_precisions(tmp_path, precision):
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(1, 32, 3, 2), torch.nn.ReLU(), torch.nn.Conv2d(32, 64, 3), torch.nn.ReLU()]
    layers += [torch.nn.Conv2d(64, 64, 3), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()]
    module, random = torch.nn.Sequential(*layers, torch.nn.Linear(64, 2)), np.random.default_rng(0)
    module[-1].bias.data[0] = 3  # so sure of one class that int8 must agree
    typical = [stripes(random, number % 2, 48) for number in range(400)]
    export(module, tmp_path / "m.onnx", size=48, mean=0.5, std=0.25, framing="stretch", calibrate=typical[:300])
    model = cnnserve.load(tmp_path / "m.onnx", precision=precision)
    onnx.checker.check_model(onnx.load_from_string(model.network.file.content))
    assert model.precision == ("int8" if precision == "auto" else precision)
    assert share_unfamiliar(model, typical[300:]) <= 0.08
    assert share_unfamiliar(model, random.integers(0, 256, (20, 48, 48), np.uint8)) == 1
    assert share_unfamiliar(model, [np.full((48, 48), level, np.uint8) for level in (0, 128, 255)]) == 1


def test_the_graph_computes_the_distances_that_were_fitted():
    random = np.random.default_rng(0)
    classes, wide = np.arange(90) % 4, random.normal(3, 1, (90, 200)).astype(np.float32)
    views = {"input": wide + classes[:, np.newaxis].astype(np.float32), "few": wide[:, :5]}
    nodes = Nodes(graph_of([], [("input", TensorProto.FLOAT, ["n", 200])], [], {}))
    few = nodes.add("Slice", "input", *map(nodes.integers, ([0], [5], [1])))
    fitted = {"input": fit_distance(views["input"], classes), few: fit_distance(views["few"], classes % 2)}
    nodes.model.graph.output.add(name=add_logs(nodes, fitted))
    others = random.normal(3, 2, (7, 200)).astype(np.float32)
    expected = np.column_stack([fitted["input"].log_of(others), fitted[few].log_of(others[:, :5])])
    np.testing.assert_allclose(Session(nodes.model.SerializeToString()).run(others)[0], expected, atol=1e-3)


def test_no_example_is_kept():
    """Not even that of a class of one: the stored directions leave most of each example out."""
    view = np.random.default_rng(0).standard_normal((30, 500)).astype(np.float32)
    fitted = fit_distance(view, np.array([0] * 14 + [1] * 15 + [2]))
    assert not fitted.centres[2].any()
    centred = view - fitted.mean
    rebuilt = fitted.directions @ np.linalg.lstsq(fitted.directions, centred.T)[0]
    assert (np.linalg.norm(rebuilt.T - centred, axis=1) > 0.4 * np.linalg.norm(centred, axis=1)).all()


def test_a_short_signal_is_held_to_looser_limits_than_a_long_one():
    detector = Detector(views=["a"], row_limits=[3], mean_limits=[1], usual_rows=16)
    distances, first_rows = np.full((1 + 2 + 16, 1), 2, np.float32), np.array([0, 1, 3])
    assert unfamiliar_inputs(detector, distances, first_rows).tolist() == [False, False, True]


@pytest.mark.parametrize("members", [2, 3])
def test_an_ensemble_on_channels_that_mostly_never_change(tmp_path, members):
    random, recipe = np.random.default_rng(0), tmp_path / "m.toml"
    x = [
        np.vstack([calls(random, number % 2)[:512], random.uniform(0.5, 2, (5, 1)) * np.ones(512)])
        for number in range(300)
    ]
    recipe.write_text(f"""
        members = {members}
        layers = [
            {{ type = "conv", channels = 24, kernel = 7, activation = "relu" }},
            {{ type = "conv", channels = 24, kernel = 7, activation = "relu" }},
            {{ type = "max_pool", size = 50 }},
            {{ type = "dense" }},
        ]
        input = {{ kind = "signal", channels = 6, length = 512 }}
        training = {{ epochs = 1, batch_size = 32, learning_rate = 0.003 }}
    """)
    model = cnnserve.load(train(recipe, data=(x[:200], np.arange(200) % 2), out=tmp_path / "m.onnx"))
    assert "spectrum" in model.card.detector.views
    assert share_unfamiliar(model, x[200:]) <= 0.1
    assert share_unfamiliar(model, [each + random.standard_normal(each.shape) for each in x[:20]]) == 1


def test_a_frame_of_sensor_noise_is_not_a_grainy_surface(tmp_path):
    random = np.random.default_rng(0)

    def surface():
        light = np.linspace(0, random.uniform(15, 60), 64) + random.uniform(0, 100)
        return (light + random.normal(0, random.uniform(0.5, 4), (64, 64))).clip(0, 255).astype(np.uint8)

    torch.manual_seed(0)
    layers = torch.nn.Conv2d(1, 64, 5), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()
    module, typical = torch.nn.Sequential(*layers, torch.nn.Linear(64, 2)), [surface() for _ in range(300)]
    export(module, tmp_path / "m.onnx", size=64, mean=0.5, std=0.25, framing="stretch", calibrate=typical[:200])
    model = cnnserve.load(tmp_path / "m.onnx", precision="float32")
    frames = foreign.black_frames(random, 40, 64)
    assert share_unfamiliar(model, typical[200:]) <= 0.08
    assert share_unfamiliar(model, frames) == 1
    plainness = model.card.detector.views.index("plainness")
    batch = (np.float32(frames)[:, np.newaxis] / 255 - 0.5) / 0.25
    distances = Session(model.network.file.content).run(batch)[1]
    assert distances[:, plainness].min() > model.card.detector.row_limits[plainness]
