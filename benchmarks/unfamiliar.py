"""What the detectors catch, their false alarms and their cost: python -m benchmarks.unfamiliar --data DIR"""

import argparse
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx

import cnnserve
from benchmarks.contenders import WORK
from cnnserve.card import reference_inputs
from cnnserve.engine.session import Session
from cnnserve_training import train
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.discover import open_dataset
from cnnserve_training.graphs.edits import drop_unused_nodes
from tests.support import foreign
from tests.support.handwriting import ALTERATIONS, drawn
from tests.support.paper_photos import SCENES

_BUNDLED = ("mnist", "fashion-mnist", "cifar10")
_UNSEEN_SPEAKERS = ("george", "theo")
_FOREIGN, _ALTERED = 2000, 300

Inputs = dict[str, Iterable[object]]
Case = tuple[str, cnnserve.Classifier, Inputs, Inputs]  # with its familiar inputs, and its foreign ones


def _trained(name: str, data: object, **options: object) -> cnnserve.Classifier:
    if not (path := WORK / "models" / f"{name}.onnx").exists():
        train("auto", data=data, out=path, report=False, **options)
    return cnnserve.load(path, threads=1)


def _cases(data: Path, random: np.random.Generator) -> Iterator[Case]:
    photos = {"ImageNet photos": sorted((data / "imagenet-sample").glob("*.JPEG"))}
    tests = {name: open_dataset(data, name, DataOptions()).parts["test"].items for name in _BUNDLED}
    for name in _BUNDLED:
        familiar: Inputs = {"test data": tests[name]}
        others = {other: items[:_FOREIGN] for other, items in tests.items() if other != name}
        others |= {"noise": foreign.noise_pictures(random, 400), "flat": foreign.flat_pictures(random, 50)}
        if name == "mnist":
            changes = (ALTERATIONS | SCENES).items()
            familiar |= {how: [change(digit, random) for digit in tests[name][:_ALTERED]] for how, change in changes}
            familiar["drawn"] = [drawn(number % 10, random) for number in range(_ALTERED)]
        yield name, cnnserve.load(name, threads=1), familiar, others | (photos if name != "cifar10" else {})

    for name, folder, held_out in (("ants and bees", "photos", "val"), ("tiles", "tiles", "test")):
        model = _trained(folder, data / folder, pretrained="auto")
        own = {"held-out photos": sorted((data / folder / held_out).rglob("*.jpg"))}
        yield name, model, own, photos | {"black frames": foreign.black_frames(random, 40)}

    model = _trained("watch", data / "watch")
    own = {"unseen people": sorted((data / "watch/test").rglob("*.csv"))}
    yield "watch", model, own, foreign.idle_signals(random, model.card.input, 1500, 137, 40)

    clips = sorted((data / "spoken-digits/recordings").glob("*.wav"))
    seen = [clip for clip in clips if clip.stem.split("_")[1] not in _UNSEEN_SPEAKERS]
    digits, speakers = zip(*(clip.stem.split("_")[:2] for clip in seen), strict=True)
    model = _trained("spoken-digits", (seen, digits), groups=speakers)
    own = {"unseen people": sorted(set(clips) - set(seen))}
    yield "spoken digits", model, own, foreign.idle_signals(random, model.card.input, 4800, 8000, 40)
    yield "ecg", cnnserve.load("ecg", threads=1), {}, foreign.strips_without_a_heart(random, 40)


def _flagged(model: cnnserve.Classifier, inputs: Iterable[object]) -> str:
    options = {"sample_rate": 360} if model.card.input.kind == "beats" else {}
    answers = list(model.predict_many(inputs, return_errors=True, **options))
    results = [each for each in answers if isinstance(each, cnnserve.Result)]
    refused = f" ({len(answers) - len(results)} refused)" if len(results) < len(answers) else ""
    return (f"{np.mean([each.unfamiliar for each in results]):.1%}" if results else "-") + refused


def _added_time(model: cnnserve.Classifier, rows: int) -> float:
    """Taking turns with the same graph less its detector."""
    plain = onnx.load_from_string(model.network.file.content)
    del plain.graph.output[1:]
    drop_unused_nodes(plain.graph)
    sessions = Session(plain.SerializeToString()), Session(model.network.file.content)
    batch, seconds = reference_inputs(0, rows, model.card.input.shape), np.empty((30, 2))
    for turn in seconds:
        for side, session in enumerate(sessions):
            started = time.thread_time()
            session.run(batch)
            turn[side] = time.thread_time() - started
    return float(seconds[:, 1].min() / seconds[:, 0].min() - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    print("| model | false alarms | caught | added time: batch, lone row |\n" + "| --- " * 4 + "|")
    for name, model, *sides in _cases(parser.parse_args().data, np.random.default_rng(7)):
        cells = ["; ".join(f"{what} {_flagged(model, inputs)}" for what, inputs in side.items()) for side in sides]
        added = f"{_added_time(model, model.network.batch_rows):.0%}, {_added_time(model, 1):.0%}"
        print(f"| {name}, {model.precision} | {cells[0]} | {cells[1]} | {added} |", flush=True)


if __name__ == "__main__":
    main()
