import base64
import io

import numpy as np
import pytest
from PIL import Image

import cnnserve
from cnnserve.http.schemas import Explanation
from tests.api.test_predict import LOUD, QUIET, printed
from tests.support.commands import run
from tests.support.models import image_spec, model_bytes, prepared, put
from tests.support.server import DIGIT, ECG, ROOT
from tests.support.signal_files import npy


def explained(server, model, content, **params):
    response = server.predict(model, content, "explain", params=params)
    return Explanation.model_validate(response.json(), extra="forbid").results[0]


def test_an_images_explanation(server):
    result = explained(server, "mnist", DIGIT)
    assert (result.label, np.shape(result.heat), np.max(result.heat)) == ("7", (28, 28), 1)
    assert [layer.shape for layer in result.feature_maps] == [[24, 28, 28], [48, 10, 10]]
    seen = Image.open(io.BytesIO(base64.b64decode(result.input.partition(",")[2])))
    assert (np.asarray(seen) == prepared(cnnserve.load("mnist").card.input, DIGIT).rows[0, 0]).all()


def test_hiding_the_hottest_region_hurts_more_than_hiding_a_random_one():
    model, random = cnnserve.load("mnist"), np.random.default_rng(0)
    hottest, elsewhere = [], []
    for digit in range(10):
        framed = prepared(model.card.input, printed(digit))
        found = model.explain(printed(digit))
        inked = np.argwhere(framed.rows[0, 0] > 128)  # a random place on the paper would be too easy to beat
        for drops, places in (
            (hottest, [np.unravel_index(found.heat.argmax(), (28, 28))]),
            (elsewhere, random.choice(inked, 10)),
        ):
            for row, column in places:
                hidden = framed.rows.copy()
                hidden[..., max(0, row - 4) : row + 5, max(0, column - 4) : column + 5] = 0
                after = model.run(hidden).by_row().probabilities
                drops.append(found.probability - after[0, found.index])
    assert np.mean(hottest) > 1.5 * np.mean(elsewhere)


def test_a_slow_networks_heat_comes_from_one_pass_and_lies_on_its_evidence(tmp_path):
    model = cnnserve.load(put(tmp_path / "m.onnx", model_bytes(spec=image_spec(12), depth=1)))
    model.network.row_seconds = 0.01
    picture = np.zeros((12, 12, 3), np.uint8)
    picture[1:4, 7:11] = 255
    runs, run_network = [], model.network.run
    model.network.run = lambda batch: runs.append(len(batch)) or run_network(batch)
    heat = np.maximum(*(model.explain(picture, label=label).heat for label in "ab"))
    assert runs == [1, 1]
    assert heat[:5, 6:].max() == 1
    assert heat[6:].max() == heat[:, :5].max() == 0


def test_a_signals_heat_lies_on_its_evidence(server):
    result = explained(server, "amplitude", npy(np.concatenate([QUIET[:1200], 2 * LOUD[:848]])))
    assert result.label == "high"
    assert np.mean(result.heat[1250:1950]) > 0.3 > 10 * np.mean(result.heat[:1100])


def test_any_beat_can_be_explained(server):
    result = explained(server, "ecg", ECG, window=7)
    assert (result.label, result.explained.label, result.overview.samples) == ("N", "V", 3000)
    assert "no window 99" in server.predict("ecg", ECG, "explain", params={"window": 99}).text


@pytest.mark.parametrize(("model", "content"), [("mnist", DIGIT), ("ecg", ECG)], ids=["image", "signal"])
def test_a_png_on_request(server, model, content):
    for asking in ({"params": {"format": "png"}}, {"headers": {"accept": "image/png"}}):
        assert Image.open(io.BytesIO(server.predict(model, content, "explain", **asking).content)).width == 800


def test_the_whole_signal_on_request(server):
    for signal in (QUIET, np.tile(LOUD, 3)):
        sent_back = server.predict("amplitude", npy(signal), "explain", params={"format": "npy"})
        np.testing.assert_array_equal(np.load(io.BytesIO(sent_back.content)), [signal.astype(np.float32)])
    assert server.predict("mnist", DIGIT, "explain", params={"format": "npy"}).status_code == 400
    assert server.predict("ecg", ECG, "explain", params={"format": "npy", "window": 1}).status_code == 400


def test_the_command_gives_the_same(server, tmp_path):
    found = run("explain", "mnist", ROOT / "examples/digit.png").json()
    np.testing.assert_allclose(found["heat"], explained(server, "mnist", DIGIT).heat, atol=0.01)
    run("explain", "mnist", ROOT / "examples/digit.png", "--out", tmp_path / "why.png")
    assert Image.open(io.BytesIO((tmp_path / "why.png").read_bytes())).format == "PNG"
