"""The four workloads: their models, and bodies with the answers that are right for them."""

import io
import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

import cnnserve
import cnnserve_training
from benchmarks.contenders import WORK
from cnnserve.engine.loading import find_model
from cnnserve_training.data.published import find_idx
from tests.support.handwriting import encoded

NAMES = ("digit", "signal", "photo", "phone")
_CLEAR_MARGIN = 2  # in logits: bodies are used only if any sound preprocessing must give the same class


@dataclass(frozen=True)
class Workload:
    name: str
    model: Path
    bodies: list[tuple[bytes, int]]
    connections: int

    @property
    def patience(self) -> int:
        """How many times longer its runs are: work still in flight at a run's end is lost to the count."""
        return 3 if self.name in ("photo", "phone") else 1


def model_file(name: str, data: Path) -> Path:
    """Made on first use, and again once the code that makes it has changed."""
    makers = {
        "lenet5": ["train", "lenet5", "--data", data],
        "resnet18": ["import", "timm/resnet18.a1_in1k", "--calibrate", data / "photos/train"],
        "alexnet": ["train", "alexnet", "--data", data / "photos", "--epochs", "1"],
    }
    if name not in makers:
        return find_model(name)
    sources = (file for file in Path(cnnserve_training.__file__).parent.rglob("*") if file.suffix in (".py", ".toml"))
    path = WORK / "models" / f"{name}.onnx"
    if not path.exists() or path.stat().st_mtime < max(file.stat().st_mtime for file in sources):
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
    path = model_file({"digit": "lenet5", "signal": "amplitude"}.get(name, "resnet18"), data)
    model = cnnserve.load(path, precision="float32", threads=1)

    def answered(bodies: Iterator[bytes]) -> Iterator[tuple[bytes, int]]:
        for body in bodies:
            [probabilities] = model.probabilities([body])
            runner_up, best = np.log(np.sort(probabilities)[-2:]) * model.card.calibration.temperature
            if best - runner_up > _CLEAR_MARGIN:
                yield body, int(probabilities.argmax())

    bodies = digits(data) if name == "digit" else signals() if name == "signal" else photos(data)
    if name == "phone":
        return Workload(name, path, list(islice(answered(phone_photo(body) for body, _ in answered(bodies)), 4)), 8)
    return Workload(name, path, list(islice(answered(bodies), 24 if name == "photo" else 64)), 32)
