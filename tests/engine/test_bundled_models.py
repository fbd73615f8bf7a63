"""The cards' figures, recomputed."""

import numpy as np
import pytest

import cnnserve
from cnnserve.engine.loading import bundled_names
from cnnserve.settings import BUNDLED_MODELS
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.discover import open_dataset
from cnnserve_training.data.heartbeats import MITDB_RECORDS
from cnnserve_training.data.published import find_idx
from cnnserve_training.recipe import load_recipe
from tests.support import foreign
from tests.support.commands import run
from tests.support.handwriting import ALTERATIONS, drawn
from tests.support.heartbeats import score_records
from tests.support.paper_photos import SCENES

LEAST_ACCURACY = {"amplitude": 1, "cifar10": 0.92, "ecg": 0.955, "fashion-mnist": 0.94, "mnist": 0.995}


def test_the_bundle():
    assert bundled_names() == sorted(LEAST_ACCURACY)
    assert sum(file.stat().st_size for file in BUNDLED_MODELS.iterdir()) <= 20e6
    assert "Not a medical device" in cnnserve.load("ecg").card.description


@pytest.mark.parametrize("name", LEAST_ACCURACY)
def test_each_was_made_by_todays_recipe(name):
    recorded = cnnserve.load(name).card.provenance.recipe
    assert recorded == load_recipe(name).model_dump(mode="json", exclude={"description"}, exclude_defaults=True)


@pytest.mark.parametrize("file", sorted(BUNDLED_MODELS.glob("*.onnx")), ids=lambda file: file.stem)
def test_the_cards_figures(data, file):
    name, stated = file.stem.removesuffix(".int8"), cnnserve.load(file, precision="float32").card.quality
    found = run(
        "evaluate", file, "--data", name if name == "amplitude" else data, "--json", "--precision", "float32"
    ).json()
    assert (stated.split, found["count"]) == ("test", stated.count)
    for figure in ("accuracy", "calibration_error", "uncertain_share", "unfamiliar_share"):
        assert found[figure] == pytest.approx(getattr(stated, figure), abs=5e-4)
    assert [each["recall"] for each in found["classes"]] == pytest.approx(
        [each.recall for each in stated.classes], abs=5e-3
    )
    assert found["accuracy"] >= LEAST_ACCURACY[name]
    assert name == "ecg" or found["calibration_error"] <= 0.02


@pytest.mark.parametrize("alteration", ALTERATIONS)
def test_digits_as_people_make_them(data, alteration):
    test, random = find_idx(data / "mnist").parts["test"], np.random.default_rng(0)
    digits = (ALTERATIONS[alteration](digit, random) for digit in test.items[::25])
    results = list(cnnserve.load("mnist").predict_many(digits))
    assert np.mean(np.array([result.label for result in results]) == test.labels[::25]) >= 0.98
    assert np.mean([result.unfamiliar for result in results]) <= 0.05


def test_drawn_digits_are_familiar():
    random, digits = np.random.default_rng(0), np.arange(200) % 10
    results = list(cnnserve.load("mnist").predict_many(drawn(digit, random) for digit in digits))
    assert np.mean([int(result.label) for result in results] == digits) >= 0.98
    assert np.mean([result.unfamiliar for result in results]) <= 0.05


@pytest.mark.parametrize("precision", ["auto", "float32"])
@pytest.mark.parametrize(
    ("name", "other", "least"),
    [("mnist", "fashion-mnist", 0.95), ("fashion-mnist", "mnist", 0.85), ("cifar10", "fashion-mnist", 0.85)],
)
def test_foreign_pictures_are_unfamiliar(data, name, other, least, precision):
    model, random = cnnserve.load(name, precision=precision), np.random.default_rng(0)

    def caught(pictures):
        return np.mean([result.unfamiliar and result.uncertain for result in model.predict_many(pictures)])

    assert model.card.quality.unfamiliar_share <= 0.02
    assert caught(open_dataset(data, other, DataOptions()).parts["test"].items[:2000]) >= least
    assert caught(foreign.noise_pictures(random, 200)) >= 0.95
    assert caught(foreign.flat_pictures(random, 20)) == 1


def test_strips_without_a_heart_are_never_believed():
    model = cnnserve.load("ecg")
    for strips in foreign.strips_without_a_heart(np.random.default_rng(0), 20).values():
        results = list(model.predict_many(strips, sample_rate=360))
        assert all(result.uncertain for result in results)
        assert np.mean([result.unfamiliar for result in results]) >= 0.95


@pytest.mark.parametrize("scene", SCENES)
def test_digits_photographed_on_paper(data, scene):
    test, random = find_idx(data / "mnist").parts["test"], np.random.default_rng(0)
    model = cnnserve.load("mnist")
    results = model.predict_many(SCENES[scene](digit, random) for digit in test.items[::67])
    assert np.mean(np.array([result.label for result in results]) == test.labels[::67]) >= 0.97
    blank_pages = model.predict_many(SCENES[scene](test.items[0] * 0, random) for _ in range(20))
    assert sum(result.probability == 0.1 for result in blank_pages) >= 12  # the rest show a shadow and nothing else


def test_whole_ecg_records_through_http(data, server):
    found = score_records(server.client, [data / f"mitdb/{record}.hea" for record in MITDB_RECORDS["test"]])
    assert min(found["detection"]) >= 0.998
    assert found["accuracy"] >= max(0.955, cnnserve.load("ecg").card.quality.accuracy - 0.003)
    assert found["V"][0] >= 0.93 and found["V"][1] >= 0.90
    assert found["S"][0] >= 0.58 and found["S"][1] >= 0.60  # the goal for sensitivity, 0.60, is missed
    assert found["unfamiliar"] <= 0.02
