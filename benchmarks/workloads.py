"""The workloads: their models, and bodies with the answers that are right for them."""

import io
import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

import cnnserve
import cnnserve_training
from benchmarks.contenders import WORK
from cnnserve.engine.loading import find_model, int8_path
from cnnserve_training.data.published import find_idx
from tests.support.handwriting import encoded

NAMES = ("digit", "signal", "photo", "phone", "insects")
_CLEAR_MARGIN = 2  # in logits: bodies are used only if any sound preprocessing must give the same class

Bodies = list[tuple[bytes, int | None]]  # each with its class, where that is clear


@dataclass(frozen=True)
class Workload:
    name: str
    connections: int
    model: Path
    bodies: Bodies
    peers_model: Path  # without a detector, which the peers would not use
    peers_bodies: Bodies

    @property
    def patience(self) -> int:
        """How many times longer its runs are: work still in flight at a run's end is lost to the count."""
        return 1 if self.name in ("digit", "signal") else 2


def model_file(name: str, data: Path) -> Path:
    """Made on first use, and again once the code that makes it has changed."""
    on_insects = ["train", "auto", "--data", data / "photos", "--pretrained"]
    by_speaker = ["--name-pattern", "{label}_{group}_*"]
    makers = {
        "lenet5": ["train", "lenet5", "--data", data],
        "resnet18": ["import", "timm/resnet18.a1_in1k", "--calibrate", data / "photos/train"],
        "alexnet": ["train", "alexnet", "--data", data / "photos", "--epochs", "1"],
        "insects": [*on_insects, "auto"],
        "insects-resnet18": [*on_insects, "timm/resnet18.a1_in1k", "--framing", "stretch", "--epochs", "3"],
        "spoken": ["train", "auto", "--data", data / "spoken-digits/recordings", *by_speaker, "--epochs", "2"],
    }
    if name not in makers:
        return find_model(name)
    sources = (file for file in Path(cnnserve_training.__file__).parent.rglob("*") if file.suffix in (".py", ".toml"))
    path = WORK / "models" / f"{name}.onnx"
    if not path.exists() or path.stat().st_mtime < max(file.stat().st_mtime for file in sources):
        path.unlink(missing_ok=True)
        subprocess.run([sys.executable, "-m", "cnnserve", *makers[name], "--out", path], check=True, stdout=sys.stderr)
    return path


def digits(data: Path) -> Iterator[bytes]:
    dataset = find_idx(data / "mnist")
    assert dataset, f"{data / 'mnist'} holds no IDX files"
    return (encoded(Image.fromarray(pixels), "PNG") for pixels in dataset.parts["test"].items)


def signals() -> Iterator[bytes]:
    random = np.random.default_rng(0)
    for number in range(1000):
        yield json.dumps({"signal": random.uniform(0, 20 if number % 2 else 1, 2048).round(4).tolist()}).encode()


def photos(data: Path) -> Iterator[bytes]:
    files = sorted((data / "imagenet-sample").glob("*.JPEG"))
    return (file.read_bytes() for file in files if Image.open(file).size == (500, 375))


def phone_photo(photo: bytes) -> bytes:
    """Enlarged to 12 megapixels, with the sensor noise that makes a real one about 3 MB."""
    pixels = np.asarray(Image.open(io.BytesIO(photo)).convert("RGB").resize((4000, 3000), Image.Resampling.BICUBIC))
    grain = 3 * np.random.default_rng(0).standard_normal((3000, 4000, 1), np.float32)
    return encoded(Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)), "JPEG", quality=92)


def workload(name: str, data: Path) -> Workload:
    ours = model_file({"digit": "lenet5", "signal": "amplitude", "insects": "insects"}.get(name, "resnet18"), data)
    theirs = model_file("insects-resnet18", data) if name == "insects" else ours
    # The bodies of `insects` are those of `photo`, which are chosen by ResNet-18's answers.
    judge = cnnserve.load(model_file("resnet18", data) if name == "insects" else ours, precision="float32")

    def clear(bodies: Iterator[bytes]) -> Iterator[bytes]:
        return (body for body in bodies if _clear_answer(judge, body) is not None)

    if name == "phone":
        bodies = list(islice(clear(map(phone_photo, clear(photos(data)))), 4))
    elif name in ("photo", "insects"):
        bodies = list(islice(clear(photos(data)), 24))
    else:
        bodies = list(islice(clear(digits(data) if name == "digit" else signals()), 64))

    def answered(path: Path) -> Bodies:
        model = cnnserve.load(path, precision="float32")
        return [(body, _clear_answer(model, body)) for body in bodies]

    return Workload(name, 8 if name == "phone" else 32, ours, answered(ours), logits_only(theirs), answered(theirs))


def _clear_answer(model: cnnserve.Classifier, body: bytes) -> int | None:
    [probabilities] = model.probabilities([body])
    runner_up, best = np.log(np.sort(probabilities)[-2:]) * model.card.calibration.temperature
    return int(probabilities.argmax()) if best - runner_up > _CLEAR_MARGIN else None


def logits_only(model: Path) -> Path:
    """A copy of the model, and of its int8 file, with nothing in it but what gives the logits."""
    (folder := WORK / "for-peers").mkdir(exist_ok=True)
    for file in (model, int8_path(model)):
        (folder / file.name).unlink(missing_ok=True)
        if file.exists():
            onnx.utils.extract_model(file, folder / file.name, ["input"], ["logits"])
    return folder / model.name
