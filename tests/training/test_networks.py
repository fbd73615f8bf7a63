import pytest
import torch

from cnnserve.errors import BadModelError
from cnnserve_training.exporting.graph import to_onnx
from cnnserve_training.network import modules
from tests.support.commands import card_of, refusal, run
from tests.support.datasets import CONV

LAYERS = [
    *(
        f'{{ type = "conv", channels = 8, kernel = 5, activation = "{name}" }}'
        for name in ("sigmoid", "tanh", "gaussian", "gelu")
    ),
    *(f'{CONV}, {{ type = "{name}_pool", size = 2 }}' for name in ("max", "average", "stochastic", "mixed")),
    *(
        f"{CONV}, {more}"
        for more in (
            '{ type = "max_pool", size = 3, stride = 2 }',
            '{ type = "global_pool" }',
            '{ type = "global_pool", mode = "max" }',
            '{ type = "pyramid_pool", levels = [1, 2, 5] }',
            '{ type = "spectral_pool", size = 5 }',
            '{ type = "conv", channels = 8, kernel = 3, stride = 2, padding = 1, groups = 4, batch_norm = true }',
            '{ type = "local_response_norm" }, { type = "batch_norm" }',
            '{ type = "flatten" }, { type = "dropout", rate = 0.3 }',
            '{ type = "dense", units = 16, batch_norm = true }, { type = "relu" }',
        )
    ),
    '{ type = "repeat", times = 2, widen = 2, layers = ['
    '{ type = "conv", channels = 4, kernel = 3, activation = "relu" }, { type = "max_pool", size = 2 }] }',
]
TRAINING = [
    *(f'learning_rate = 0.02\nloss = "{name}"' for name in ("logistic", "squared_error", "hinge")),
    'learning_rate = 0.03\noptimizer = "sgd"\nschedule = "constant"\ninit = "glorot"',
    'learning_rate = 0.02\noptimizer = "muon"\ninit = "he"\nlabel_smoothing = 0.1',
    "learning_rate = 0.02\n[augment]\nflip = true\nshift = 2\ngain = 0.1\nnoise = 0.1\ninvert = 0.2",
    "learning_rate = 0.02\n[augment]\nrotate = 10\nzoom = 0.1\nshift = 1",
]


@pytest.mark.parametrize("kind", ["image", "signal"])
@pytest.mark.parametrize(
    "choice", [*({"layers": each} for each in LAYERS), *({"training": each} for each in TRAINING)], ids=str
)
def test_each_option_learns_and_exports(recipe, easy, tmp_path, kind, choice):
    """Export itself fails unless ONNX Runtime gives torch's outputs."""
    run(
        "train",
        recipe(kind, **choice, epochs=40 if "sigmoid" in str(choice) else 6),
        "--data",
        easy[kind],
        "--out",
        tmp_path / "m.onnx",
    )
    assert card_of(tmp_path / "m.onnx")["quality"]["accuracy"] >= 0.95


def test_export_refuses_a_network_that_only_works_at_one_batch_size():
    class Brittle(torch.nn.Module):
        def forward(self, x):
            return x.flatten(1) * float(len(x))

    with pytest.raises(BadModelError, match="disagree at a batch size of 1"):
        to_onnx(Brittle(), (1, 4))


def test_the_modules_that_torch_lacks():
    x = torch.rand(2, 7, 6, 6) * 30
    for beta in (0.75, 0.6):
        torch.testing.assert_close(
            modules.LocalResponseNorm(5, 1e-2, beta, 2)(x), torch.nn.LocalResponseNorm(5, 1e-2, beta, 2)(x)
        )
    torch.testing.assert_close(modules.SpectralPool((6, 6), 6)(x), x, atol=1e-3, rtol=0)
    torch.testing.assert_close(modules.SpectralPool((6, 6), 1)(x), x.mean((2, 3), keepdim=True))
    torch.manual_seed(0)
    pool, pairs = modules.StochasticPool(1, 2, 2), torch.tensor([1.0, 3.0]).repeat(1, 1, 5000)
    assert (pool(pairs) == 3).float().mean() == pytest.approx(0.75, abs=0.02)
    assert pool.eval()(pairs)[0, 0, 0] == pytest.approx(2.5)


def column(name, field):
    return [layer[field] for layer in run("inspect", name, "--json").json()["layers"] if layer["parameters"]]


def test_the_classic_networks_have_their_published_shapes():
    assert column("lenet5-sigmoid", "parameters") == [156, 2416, 30840, 10164, 850]
    assert "44,426" in run("inspect", "lenet5-sigmoid").out
    assert column("lenet5-1998", "shape") == [[6, 28, 28], [16, 10, 10], [120, 1, 1], [84], [10]]
    assert column("toolbox-cnn", "shape") == [[6, 24, 24], [12, 8, 8], [10]]
    assert not any("dense" in name for name in column("neocognitron", "name"))
    assert [layer["shape"] for layer in card_of("cifar10-tiny")["layers"]] == [[12, 32, 32], [12, 16, 16], [10]]
    assert (column("alexnet", "shape")[0], round(sum(column("alexnet", "parameters")) / 1e6)) == ([96, 55, 55], 61)
    assert column("alexnet", "multiply_adds")[0] == 96 * 55 * 55 * 11 * 11 * 3
    assert column("fingerprint", "shape")[0] == [96, 38, 38]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"layers": f'{CONV}, {{ type = "max_pool", size = 13 }}'},
            "layer 2 (max_pool): its size of 13 does not fit in its input of 12x12",
        ),
        ({"layers": f'{{ type = "flatten" }}, {CONV}'}, "layer 2 (conv): it needs feature maps"),
        ({"layers": '{ type = "conv", channels = 8, kernel = 3, groups = 3 }'}, "layer 1 (conv): 3 groups"),
        ({"layers": f'{CONV}, {{ type = "conv", kernal = 3 }}'}, "layer 2: conv.kernel: Field required; conv.kernal"),
        ({"layers": '{ type = "convolution" }'}, "layer 1: Input tag 'convolution'"),
        ({"training": "learning_rate = -1"}, "training.learning_rate"),
        ({"training": "learning_rate = 1\nepoch = 3"}, "training.epoch"),
        ({"training": "learning_rate ="}, "not valid TOML"),
    ],
)
def test_a_wrong_recipe_names_the_key_or_layer(recipe, change, cause):
    assert cause in refusal("inspect", recipe(**change))
    assert cause in refusal("train", recipe(**change))
