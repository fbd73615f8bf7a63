import io
import itertools
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper
from PIL import ExifTags, Image

import cnnserve
from cnnserve.card import Provenance
from cnnserve_training.exporting.model_file import first_card, with_card
from tests.api.test_predict import LOUD, QUIET, printed
from tests.support.handwriting import encoded
from tests.support.models import favouring, model_bytes, put, signal_spec
from tests.support.server import DIGIT, ECG, ROOT, SIGNAL

MNIST, AMPLITUDE, CIFAR = (cnnserve.load(name) for name in ("mnist", "amplitude", "cifar10"))
DIGIT_FILE = ROOT / "examples/digit.png"
COLOURS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [("mnist", DIGIT, {"top_k": 2}), ("amplitude", SIGNAL * 3, {"hop": 700}), ("ecg", ECG, {"sample_rate": 240})],
    ids=["image", "signal", "beats"],
)
def test_a_result_equals_the_servers(server, name, content, options):
    model = cnnserve.load(name)
    result, served = model.predict(content, **options), server.result(name, content, params=options)
    assert result.to_dict() == served
    assert (result.label, result.probability, result.uncertain) == (served["label"], served["probability"], False)
    assert [each.label for each in result.top] == [each["label"] for each in served["top"]]
    assert [each.start for each in result.windows] == [each["start"] for each in served.get("windows", [])]
    assert model.probabilities([content], **options)[0, result.index] == pytest.approx(result.probability, abs=1e-6)
    explained = model.explain(content, **options).to_dict()
    served = server.result(name, content, action="explain", params=options)
    assert explained | {"heat": 0} == served | {"heat": 0}
    assert np.shape(explained["heat"]) == np.shape(served["heat"])


PICTURE_FORMS = {
    "string": lambda path: str(path),
    "bytes": lambda path: path.read_bytes(),
    "open file": lambda path: io.BytesIO(path.read_bytes()),
    "Pillow": lambda path: Image.open(io.BytesIO(path.read_bytes())),
    "array": lambda path: COLOURS,
    "channels first": lambda path: COLOURS.transpose(2, 0, 1),
    "floats to 1": lambda path: COLOURS / 255,
    "floats to 255": lambda path: COLOURS.astype(np.float32),
    "16 bits": lambda path: COLOURS.astype(np.uint16) * 257,
    "lists": lambda path: COLOURS.tolist(),
}


@pytest.mark.parametrize("form", PICTURE_FORMS)
def test_a_picture_in_any_form(tmp_path, form):
    path = put(tmp_path / "a.png", encoded(COLOURS))
    assert CIFAR.predict(PICTURE_FORMS[form](path)) == CIFAR.predict(path)


def test_a_pillow_image_is_turned_as_its_file_is_and_left_unchanged():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    content = encoded(np.rot90(COLOURS), exif=exif)
    image = Image.open(io.BytesIO(content))
    assert CIFAR.predict(image) == CIFAR.predict(image) == CIFAR.predict(content) == CIFAR.predict(COLOURS)
    assert (image.size, image.getexif()[ExifTags.Base.Orientation]) == ((48, 64), 6)


def test_a_signal_in_any_form():
    forms = [LOUD, LOUD.tolist(), LOUD[:, np.newaxis], json.dumps({"signal": LOUD.tolist()}).encode()]
    assert [AMPLITUDE.predict(each) for each in forms] == [AMPLITUDE.predict(LOUD)] * 4
    assert AMPLITUDE.predict(np.stack([QUIET, LOUD]), column=1).label == "high"


@pytest.mark.parametrize(
    ("model", "given", "options", "cause"),
    [
        (MNIST, "absent.png", {}, "absent.png: it cannot be read"),
        (MNIST, ROOT / "examples/signal.csv", {}, "signal.csv: this model takes images"),
        (MNIST, COLOURS / 128 - 1, {}, "pixels run from -"),
        (MNIST, COLOURS[np.newaxis].repeat(2, 0), {}, r"shape \(2, 48, 64, 3\) is not one picture"),
        (MNIST, None, {}, "not this NoneType"),
        (MNIST, [DIGIT_FILE, DIGIT_FILE], {}, "not this list"),
        (MNIST, DIGIT, {"topk": 2}, "no option 'topk'"),
        (MNIST, DIGIT, {"top_k": 0}, "top_k"),
        (AMPLITUDE, Image.new("L", (9, 9)), {}, "takes signals"),
        (AMPLITUDE, [[1, 2], [3]], {}, "cannot be read as an array"),
        (AMPLITUDE, b'{"signals": [[1], [2]]}', {}, "several inputs"),
    ],
    ids=range(11),
)
def test_a_bad_input_raises_an_error_that_names_it(model, given, options, cause):
    with pytest.raises(cnnserve.CnnserveError, match=cause):
        model.predict(given, **options)


@pytest.mark.parametrize("wrong", [{"device": "gpu"}, {"precision": "int4"}, {"threads": 0}])
def test_a_wrong_way_to_load_is_refused(wrong):
    with pytest.raises(cnnserve.CnnserveError, match=next(iter(wrong))):
        cnnserve.load("mnist", **wrong)


@pytest.mark.parametrize("threads", [1, 2])
def test_many_keep_their_order_and_can_go_on_past_a_bad_one(threads):
    model, digits = cnnserve.load("mnist", threads=threads), [printed(digit) for digit in range(10)]
    inputs = [*digits * 70, "absent.png", DIGIT[:60], *digits]
    found = list(model.predict_many(inputs, return_errors=True))
    labels = [model.predict(each).label for each in digits]
    assert len(set(labels)) > 8
    assert [each.label for each in found[:700] + found[702:]] == labels * 71
    assert str(found[700]).startswith("absent.png: it cannot be read")
    assert str(found[701]).startswith("item 701: this PNG file is truncated")
    results = model.predict_many(inputs)
    assert len(list(itertools.islice(results, 700))) == 700
    with pytest.raises(cnnserve.CnnserveError, match=r"absent\.png"):
        next(results)


def test_many_are_taken_lazily_and_as_they_were_when_given():
    taken = itertools.count()

    def from_one_buffer():
        buffer = np.empty(2048, np.float32)
        for signal in itertools.cycle([QUIET, LOUD]):
            buffer[:] = signal
            next(taken)
            yield buffer

    results = AMPLITUDE.predict_many(from_one_buffer())
    assert next(taken) == 0
    assert [each.label for each in itertools.islice(results, 600)] == ["low", "high"] * 300
    assert next(taken) < 600 + 256 * (AMPLITUDE.network.placement.threads + 2)


def test_probabilities_have_a_row_for_each_input():
    found = AMPLITUDE.probabilities([QUIET, np.tile(LOUD, 3), QUIET])
    assert [AMPLITUDE.labels[index] for index in found.argmax(axis=1)] == ["low", "high", "low"]
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert MNIST.probabilities([]).shape == (0, 10)
    assert MNIST.probabilities(np.zeros((3, 28, 28), np.uint8)).tolist() == [[0.1] * 10] * 3
    with pytest.raises(cnnserve.CnnserveError, match="for one, use `predict`"):
        MNIST.probabilities("digit.png")


def test_threads_share_one_classifier():
    model, digits = cnnserve.load("mnist"), [printed(digit) for digit in range(10)]
    alone = [model.predict(each) for each in digits]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(model.predict, digits * 40)) == alone * 40
        assert [each.label for each in pool.map(model.explain, digits[:4])] == [each.label for each in alone[:4]]


def test_a_pickle_needs_no_file(tmp_path):
    model = cnnserve.load(put(tmp_path / "m.onnx", model_bytes(1)))
    (tmp_path / "m.onnx").unlink()
    assert pickle.loads(pickle.dumps(model)).predict(DIGIT) == model.predict(DIGIT)
    copy = pickle.loads(pickle.dumps(CIFAR))
    assert (copy.precision, copy.predict(COLOURS)) == ("int8", CIFAR.predict(COLOURS))
    assert pickle.loads(pickle.dumps(copy.explain(COLOURS))).feature_maps
    assert pickle.loads(pickle.dumps(copy.predict(COLOURS))) == copy.predict(COLOURS)


UNDISTURBED = """
import gc, logging, os, signal, sys, threading, warnings
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy, prometheus_client
from PIL import Image

def state():
    counter = prometheus_client.Counter("mine", "", registry=None)
    return (
        dict(os.environ), list(warnings.filters), numpy.geterr(), gc.get_threshold(), gc.get_freeze_count(),
        Image.MAX_IMAGE_PIXELS, "HEIF" in Image.OPEN, list(logging.root.handlers), logging.root.level,
        signal.getsignal(signal.SIGTERM), threading.active_count(), len(counter.collect()[0].samples),
        [each.name for each in prometheus_client.REGISTRY.collect()],
    )

import fastapi  # it has warning filters of its own
before = state()
import cnnserve
assert not {"onnxruntime", "cnnserve.http", "torch"} & set(sys.modules)
assert [each.label for each in cnnserve.load("mnist").predict_many(sys.argv[1:])] == ["7", "7"]
assert not cnnserve.load("amplitude").predict(numpy.zeros(2048)).windows
cnnserve.create_app()
assert state() == before, [(then, now) for then, now in zip(before, state()) if then != now]
"""


def test_the_rest_of_the_process_is_left_alone_and_nothing_is_printed(tmp_path):
    from tests.inputs.test_images import save

    heic = put(tmp_path / "a.heic", save(Image.open(io.BytesIO(DIGIT)).convert("RGB"), "HEIF"))
    finished = subprocess.run([sys.executable, "-c", UNDISTURBED, DIGIT_FILE, heic], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "", "")


TELEMETRY = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY")

def check(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ.get("ORT_DISABLE_TELEMETRY") == "1"  # or else it is not loaded at all
        print("off")

sys.addaudithook(check)
import cnnserve
cnnserve.load("amplitude")
print(os.environ.get("ORT_DISABLE_TELEMETRY"))
"""


def test_telemetry_is_off_while_onnx_runtime_loads():
    assert subprocess.check_output([sys.executable, "-c", TELEMETRY], text=True) == "off\nNone\n"


def test_a_graph_that_mixes_rows_answers_each_input_as_it_would_alone(tmp_path):
    graph, steps = favouring(0, shape=(1, 64)), ["levels", "scale", "zero"]
    graph.graph.node[0].input[0] = "rounded"
    graph.graph.node.insert(0, helper.make_node("DequantizeLinear", steps, ["rounded"]))
    graph.graph.node.insert(0, helper.make_node("DynamicQuantizeLinear", ["input"], steps))
    card = first_card(graph, "", ["a", "b"], signal_spec(), Provenance(source="test"), [])
    model = cnnserve.load(put(tmp_path / "m.onnx", with_card(graph, card)))
    faint, loud = np.full(64, 90.0), np.full(64, 1e6)
    assert model.probabilities([faint, loud])[0].tolist() == model.probabilities([faint])[0].tolist()
