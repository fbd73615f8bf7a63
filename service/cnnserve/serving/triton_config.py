"""Triton's config.pbtxt."""

import re
from dataclasses import dataclass
from pathlib import Path

from cnnserve.errors import BadModelError


@dataclass(frozen=True)
class TritonConfig:
    """The parts of a config.pbtxt that change what a model's callers send or get."""

    labels: tuple[str, ...] = ()
    hides_batch: bool = False


def read_triton_config(model: Path) -> TritonConfig:
    folder = model.parent.parent
    if model.name != "model.onnx" or not (folder / "config.pbtxt").is_file():
        return TritonConfig()
    try:
        config = re.sub(r"#.*", "", (folder / "config.pbtxt").read_text(encoding="utf-8-sig"))
        labels: list[str] = []
        if named := re.search(r'label_filename\s*:\s*"([^"]+)"', config):
            if Path(named[1]).name != named[1]:
                raise BadModelError("label_filename in its config.pbtxt must name a file in the model's own folder")
            labels = (folder / named[1]).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise BadModelError(f"its config.pbtxt or labels cannot be read: {error}") from error
    batched = re.search(r"max_batch_size\s*:\s*[1-9]", config)
    return TritonConfig(tuple(labels), hides_batch=not batched and bool(re.search(r"\breshape\b", config)))
