"""What `check` finds, and in what time: python -m benchmarks.auditing --data DIR"""

import argparse
import importlib.util
import io
import re
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

import cnnserve
from cnnserve_training import check
from cnnserve_training.data.dataset import DataOptions, Part, class_indices
from cnnserve_training.data.discover import open_dataset

_PLANTED, _SWAPPED_SHARE = 300, 0.05


def _altered(image: Image.Image, how: int) -> Image.Image:
    if how == 0:
        return image.resize((image.width * 3 // 2, image.height * 3 // 2), Image.Resampling.BICUBIC)
    if how == 1:
        image.save(file := io.BytesIO(), "JPEG", quality=60)
        return Image.open(file)
    return ImageEnhance.Brightness(image).enhance(0.6)


def _planted_copies(name: str, part: Part) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for label in (classes := class_indices(part.labels, sorted(set(part.labels)))):
            Path(folder, str(label)).mkdir(exist_ok=True)
        for number, (pixels, label) in enumerate(zip(part.items, classes, strict=True)):
            (image := Image.fromarray(pixels)).save(f"{folder}/{label}/{number}.png", compress_level=1)
            if number < _PLANTED:
                _altered(image, number % 3).save(f"{folder}/{label}/{number}-copy.png")
        started = time.perf_counter()
        audit = check(folder)
        seconds = time.perf_counter() - started
    sets = [{Path(each.input).stem for each in alike} for alike in audit.near_copies]
    found = [any({str(number), f"{number}-copy"} <= each for each in sets) for number in range(_PLANTED)]
    shares = ", ".join(f"{how} {np.mean(found[at::3]):.0%}" for at, how in enumerate(("resized", "JPEG", "darker")))
    others = sum(not any(stem.endswith("copy") for stem in each) for each in sets)
    print(f"{name}: {audit.count:,} files in {seconds:.0f} s; found {shares}; and {others} other sets", flush=True)


def _repeated_shots(tiles: Path) -> None:
    audit = check(tiles)
    sets = [[re.sub(r"/[^/]+$", "", each.input) for each in alike] for alike in audit.near_copies]
    mixed = sum(len(set(each)) > 1 for each in sets)
    print(f"tiles: {sum(map(len, sets))} of {audit.count} in {len(sets)} sets, of which {mixed} mix tiles", flush=True)


def _swapped_labels(name: str, part: Part) -> None:
    model, random = cnnserve.load(name), np.random.default_rng(0)
    labels, classes = class_indices(part.labels, model.labels), len(model.labels)
    swapped = random.permutation(len(labels))[: round(_SWAPPED_SHARE * len(labels))]
    labels[swapped] = (labels[swapped] + random.integers(1, classes, len(swapped))) % classes
    suspects = check((part.items, np.array(model.labels)[labels]), model).suspects or []
    firsts = {"ours": [int(each.input[2:-1]) for each in suspects]}
    if importlib.util.find_spec("cleanlab"):
        from cleanlab.filter import find_label_issues

        probabilities = model.probabilities(part.items)
        firsts["cleanlab"] = find_label_issues(
            labels, probabilities, return_indices_ranked_by="self_confidence", n_jobs=1
        )
    shares = (f"{who} {np.isin(own[: len(swapped)], swapped).sum() / len(swapped):.1%}" for who, own in firsts.items())
    print(f"{name}, swapped labels among as many first suspects: {', '.join(shares)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    _repeated_shots(data / "tiles")
    for name in ("mnist", "fashion-mnist", "cifar10"):
        parts = open_dataset(data, name, DataOptions()).parts
        _swapped_labels(name, parts["test"])
        _planted_copies(name, parts["train"])


if __name__ == "__main__":
    main()
