"""What `train auto` reaches, and in what time: python -m benchmarks.auto --data DIR [NAME ...]"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import soundfile

import cnnserve
from cnnserve.card import Quality
from tests.support.server import background
from tests.support.vibration import FAULTS, RATE, vibration

# Its test accuracy, from results-InceptionTime-128.csv in the repository hfawaz/InceptionTime.
_INCEPTION_TIME = {
    "ACSF1": 92.0,
    "AllGestureWiimoteX": 79.0,
    "ArrowHead": 84.6,
    "Beef": 70.0,
    "Car": 88.3,
    "ChlorineConcentration": 87.7,
    "Computers": 79.6,
    "CricketY": 85.1,
    "DistalPhalanxOutlineCorrect": 78.3,
    "FacesUCR": 97.1,
    "Fish": 98.3,
    "GestureMidAirD1": 74.6,
}
_BUSY = sys.executable, "-c", "while True: pass"
_OTHER_UCR = ("ECG200", "ECG5000", "GunPoint")
_IS_TEST_CLIP: dict[str, Callable[[str, int], bool]] = {
    "spoken": lambda _, take: take < 5,
    "spoken-unseen": lambda speaker, _: speaker in ("george", "theo"),
}
_NAMES = ("photos", "tiles", *_IS_TEST_CLIP, "watch", "vibration", *_INCEPTION_TIME, *_OTHER_UCR)


def _laid_out(name: str, data: Path, folder: Path) -> tuple[Path, list[str]]:
    """The data set, and the options that it is trained with."""
    if name in _IS_TEST_CLIP:
        for clip in (data / "spoken-digits/recordings").glob("*.wav"):
            digit, speaker, take = clip.stem.split("_")
            link = folder / ("test" if _IS_TEST_CLIP[name](speaker, int(take)) else "train") / digit / clip.name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(clip.resolve())
        return folder, []
    if name == "vibration":
        random = np.random.default_rng(0)
        for load, fault in ((load, fault) for load in range(4) for fault in FAULTS):
            (own := folder / ("test" if load == 3 else "train") / fault).mkdir(parents=True, exist_ok=True)
            np.save(own / f"load{load}.npy", vibration(fault, load, random))
        return folder, ["--sample-rate", str(RATE)]
    if name in ("photos", "tiles"):
        return data / name, ["--pretrained", "auto"]
    return data / name if name == "watch" else data / "ucr" / name, []


def _altered_clips(model: cnnserve.Classifier, folder: Path) -> dict[str, float]:
    clips, random = sorted(folder.glob("test/*/*.wav")), np.random.default_rng(0)

    def amid_noise(clip: np.ndarray) -> np.ndarray:
        padded = np.pad(clip, 8000)
        return padded + 0.003 * np.abs(clip).max() * random.standard_normal(len(padded))

    changes = {
        "a tenth": lambda clip: clip / 10,
        "amid silence": lambda clip: np.pad(clip, 8000),
        "amid noise": amid_noise,
    }
    found = {}
    for name, change in changes.items():
        results = model.predict_many((change(soundfile.read(clip)[0]) for clip in clips), sample_rate=8000)
        found[name] = np.mean([result.label == clip.parent.name for result, clip in zip(results, clips, strict=True)])
    return found


def _figures(quality: Quality) -> dict[str, float | None]:
    recalls = [each.recall for each in quality.classes if each.recall is not None]
    figures = {"accuracy": quality.accuracy, "mean recall": float(np.mean(recalls))}
    return figures | {"windows": quality.window_accuracy, "unfamiliar": quality.unfamiliar_share}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=_NAMES, help=", ".join(_NAMES))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--keep", type=Path, help="a folder for the models and their logs")
    parser.add_argument("--busy", action="store_true", help="beside one process that keeps a core busy")
    options, accuracies = parser.parse_args(), {}
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder:
            data, stated = _laid_out(name, options.data, Path(folder, name))
            out = (options.keep or Path(folder)) / f"{name}.onnx"
            command = [sys.executable, "-m", "cnnserve", "train", "auto", "--data", data, "--out", out, "--overwrite"]
            out.parent.mkdir(parents=True, exist_ok=True)
            started = time.perf_counter()
            with out.with_suffix(".log").open("w") as log, background(*_BUSY) if options.busy else nullcontext():
                subprocess.run([*command, *stated], stdout=log, stderr=log, check=True)
            seconds, model = time.perf_counter() - started, cnnserve.load(out, threads=1)
            assert model.card.quality
            figures = _figures(model.card.quality) | (_altered_clips(model, data) if name in _IS_TEST_CLIP else {})
        shown = {key: round(100 * value, 1) for key, value in figures.items() if value is not None}
        outside = f" (InceptionTime {_INCEPTION_TIME[name]})" if name in _INCEPTION_TIME else ""
        cost = f"{1000 * model.network.row_seconds:.2g} ms a row in {model.precision}"
        print(f"{name}: {json.dumps(shown)}{outside}, {seconds:.0f} s, {cost}", flush=True)
        accuracies[name] = shown["accuracy"]
    if accuracies.keys() >= _INCEPTION_TIME.keys():
        ours, theirs = np.mean([accuracies[name] for name in _INCEPTION_TIME]), np.mean([*_INCEPTION_TIME.values()])
        print(f"mean of the twelve UCR sets: {ours:.1f} (InceptionTime {theirs:.1f})")


if __name__ == "__main__":
    main()
