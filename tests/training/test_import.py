import io
import shutil

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper
from PIL import Image

from cnnserve import load
from cnnserve.answers.decisions import softmax
from tests.support.commands import card_of, refusal, run
from tests.support.datasets import picture_folders
from tests.support.handwriting import encoded
from tests.support.models import graph_of, prepared

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(0, 0.1, (3 * 8 * 8, 3)).astype(np.float32)
PIXELS = RANDOM.integers(0, 256, (5, 8, 8, 3), np.uint8)
UNIT = ("--mean", "0", "--std", "1", "--framing", "stretch")
TRUTH = softmax(PIXELS.transpose(0, 3, 1, 2).reshape(5, -1) / 255 @ WEIGHTS, 1)


def foreign(batch="n", last=False, uint8=False, ending=None, merged=False, opset=17, bgr=False, side=8, classes=3):
    """One linear classifier, written in the many ways that exporters have."""
    weights = WEIGHTS.reshape(3, 8, 8, 3)[:: -1 if bgr else 1, ..., :classes] / np.float32(255 if uint8 else 1)
    weights = (weights.transpose(1, 2, 0, 3) if last else weights).reshape(-1, classes)
    constants = {"w": weights, "flat": [batch, -1] if isinstance(batch, int) else [-1, 192], "merged": [192]}
    nodes = [helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT)]
    nodes += [helper.make_node("Reshape", ["floats", "merged"], ["one"])] if merged else []
    nodes += [
        helper.make_node("Reshape", ["one" if merged else "floats", "flat"], ["rows"]),
        helper.make_node("MatMul", ["rows", "w"], ["scores"]),
    ]
    nodes.append(helper.make_node(ending or "Identity", ["scores"], ["y"]))
    source = (
        "x",
        TensorProto.UINT8 if uint8 else TensorProto.FLOAT,
        [batch, side, side, 3] if last else [batch, 3, side, side],
    )
    return graph_of(nodes, [source], [("y", TensorProto.FLOAT, [batch, classes])], constants, opset)


def imported(graph, folder, *options, **saving):
    onnx.save(graph, folder / "theirs.onnx", **saving)
    run("import", folder / "theirs.onnx", "--out", folder / "out/ours.onnx", *options)
    return load(folder / "out/ours.onnx").probabilities([encoded(each) for each in PIXELS])


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ({}, UNIT),
        ({"batch": 1}, UNIT),
        ({"batch": 4, "ending": "Softmax"}, UNIT),
        ({"batch": 1, "merged": True}, UNIT),
        ({"last": True, "uint8": True, "batch": 1, "ending": "Softmax"}, UNIT[-2:]),
        ({"ending": "LogSoftmax", "opset": 9}, UNIT),
        ({"bgr": True}, (*UNIT, "--bgr")),
        ({"side": "free"}, (*UNIT, "--size", "8x8")),
    ],
    ids=str,
)
def test_an_imported_model_gives_the_originals_probabilities(tmp_path, form, options):
    np.testing.assert_allclose(imported(foreign(**form), tmp_path, *options), TRUTH, atol=1e-4)


def test_external_weights_are_taken_in(tmp_path):
    found = imported(foreign(), tmp_path, *UNIT, save_as_external_data=True, location="weights.bin")
    np.testing.assert_allclose(found, TRUTH, atol=1e-4)
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["ours.onnx"]


@pytest.mark.parametrize("ending", ["Sigmoid", None])
def test_one_output_becomes_two_classes(tmp_path, ending):
    logit = PIXELS.transpose(0, 3, 1, 2).reshape(5, -1) / 255 @ WEIGHTS[:, 0]
    np.testing.assert_allclose(
        imported(foreign(classes=1, ending=ending), tmp_path, *UNIT)[:, 1], 1 / (1 + np.exp(-logit)), atol=1e-4
    )


def test_a_channels_last_signal_model(tmp_path):
    nodes = [helper.make_node("ReduceMean", ["x"], ["y"], axes=[1], keepdims=0)]
    onnx.save(
        graph_of(nodes, [("x", TensorProto.FLOAT, [1, 50, 2])], [("y", TensorProto.FLOAT, [1, 2])], {}),
        tmp_path / "theirs.onnx",
    )
    (tmp_path / "labels.txt").write_text("\ufeffleft\r\nright\r\n\r\n")
    run(
        "import",
        tmp_path / "theirs.onnx",
        "--out",
        tmp_path / "m.onnx",
        "--mean",
        0,
        "--std",
        1,
        "--labels",
        tmp_path / "labels.txt",
    )
    (tmp_path / "s.csv").write_text("x,y\n" + "1,4\n" * 50)
    assert run("predict", tmp_path / "m.onnx", tmp_path / "s.csv", "--format", "jsonl").json()["label"] == "right"


def test_it_asks_for_what_it_cannot_know(tmp_path):
    source, out = tmp_path / "theirs.onnx", ("--out", tmp_path / "m.onnx")
    onnx.save(foreign(), source)
    assert "give --mean, --std, --framing" in refusal("import", source, *out)
    (tmp_path / "labels.json").write_text('{"0": "a", "1": "b"}')
    assert "3 outputs, but there are 2 labels" in refusal(
        "import", source, *out, *UNIT, "--labels", tmp_path / "labels.json"
    )
    assert "would be lost" in refusal("import", source, "--out", source, *UNIT)
    onnx.save(foreign(side="free"), source)
    assert "--size" in refusal("import", source, *out, *UNIT)
    assert not (tmp_path / "m.onnx").exists()


@pytest.fixture(scope="module")
def resnet(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("resnet") / "resnet.onnx"
    run("import", "timm/resnet18.a1_in1k", "--out", out, "--calibrate", data / "photos/val/bees")
    return out


def test_a_timm_model_gives_timms_answers_on_photos_and_enlarged_copies(data, resnet):
    import timm

    network = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    model = load(resnet, precision="float32")
    photos = [file.read_bytes() for file in sorted((data / "imagenet-sample").glob("*.JPEG"))]
    pictures = (Image.open(io.BytesIO(each)) for each in photos)
    enlarged = [
        encoded(each.resize((each.width * (2 + n % 4), each.height * (2 + n % 4))), "JPEG", quality=90)
        for n, each in enumerate(pictures)
    ]
    for files in (photos, enlarged):
        with torch.no_grad():
            theirs = [
                int(network(transform(Image.open(io.BytesIO(each)).convert("RGB"))[None]).argmax()) for each in files
            ]
        ours = model.probabilities(files).argmax(axis=1)
        assert np.mean(ours == theirs) >= 0.98
    assert model.card.labels[1].startswith("goldfish")


def test_int8_keeps_its_accuracy_on_other_photos(data, resnet):
    found = {
        each: run("evaluate", resnet, "--data", data / "imagenet-sample", "--json", "--precision", each).json()
        for each in ("auto", "float32")
    }
    assert [each["precision"] for each in found.values()] == ["int8", "float32"]
    assert found["float32"]["accuracy"] > 0.75
    assert found["auto"]["accuracy"] >= found["float32"]["accuracy"] - 2.5 / 120


def test_int8_stays_close_to_float32(data, resnet):
    """Rounding each weight to its nearest step gives a gap of 0.45, and changes one answer in eight."""
    models = [load(resnet, precision=each) for each in ("auto", "float32")]
    files = sorted((data / "photos/val/ants").iterdir())[:32]
    rows = np.concatenate([prepared(models[0].card.input, file.read_bytes()).rows for file in files])
    assert np.sqrt(np.mean(np.square(models[0].run(rows).logits - models[1].run(rows).logits))) < 0.32


def test_a_stale_or_wrong_int8_file_is_not_served(resnet, tmp_path):
    from cnnserve_training.exporting.model_file import with_card

    shutil.copy(resnet, tmp_path / "m.onnx")
    twin = resnet.with_suffix(".int8.onnx")
    card, graph = load(twin).card, onnx.load(twin)
    shifted = card.reference.model_copy(update={"logits": (np.array(card.reference.logits) + 1).tolist()})
    for change, precision in (
        ({}, "int8"),
        ({"quantised_from": "other"}, "float32"),
        ({"reference": shifted}, "float32"),
    ):
        (tmp_path / "m.int8.onnx").write_bytes(with_card(graph, card.model_copy(update=change)))
        assert load(tmp_path / "m.onnx").precision == precision


def test_fine_tuning_a_backbone(data, tmp_path):
    backbone = ("--pretrained", "timm/mobilenetv3_small_100.lamb_in1k")
    run(
        "train",
        "auto",
        "--data",
        picture_folders(tmp_path / "data"),
        *backbone,
        "--epochs",
        1,
        "--out",
        tmp_path / "m.onnx",
    )
    card = card_of(tmp_path / "m.onnx")
    assert (card["labels"], card["input"]["width"], card["quality"]["accuracy"]) == (["flat", "upright"], 224, 1)
