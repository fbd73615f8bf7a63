"""Image classifiers of the transformers library, from their configuration and safetensors alone."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

from cnnserve.errors import BadModelError, CnnserveError, first_line
from cnnserve_training.importing.hub import CONFIG, PREPROCESSOR, WEIGHTS, model_file, read_config
from cnnserve_training.notes import only_errors_from


def load_transformers(source: str) -> tuple[Any, Any]:
    """The network and its image processor."""
    _require_plain_classifier(source, read_config(source))
    config, processor = model_file(source, CONFIG), model_file(source, PREPROCESSOR)
    with _quietly():
        try:
            prepare = transformers.AutoImageProcessor.from_pretrained(processor.parent, trust_remote_code=False)
            return _network(source, config), prepare
        except CnnserveError:
            raise
        except Exception as error:  # transformers, safetensors and torch each have their own types
            raise BadModelError(f"transformers cannot load {source}: {first_line(error)}") from error


def labels_of(network: Any) -> list[str] | None:
    names = [str(name) for _, name in sorted(network.config.id2label.items())]
    placeholders = [f"LABEL_{number}" for number in range(len(names))]
    return None if names == placeholders else names


@contextmanager
def _quietly() -> Iterator[None]:
    def hidden_bar(make_bar: Any, arguments: Any, options: dict[str, Any]) -> Any:
        return make_bar(*arguments, **options | {"disable": True})

    users_hook = transformers.logging.set_tqdm_hook(hidden_bar)
    try:
        with only_errors_from(logging.getLogger("transformers")):
            yield
    finally:
        transformers.logging.set_tqdm_hook(users_hook)


def _require_plain_classifier(source: str, config: dict[str, Any]) -> None:
    kind = str(config.get("model_type"))
    if "auto_map" in config and kind not in transformers.CONFIG_MAPPING:
        raise BadModelError(
            f"{source} needs code of its own, which is never run here: load it yourself, and `export` it"
        )
    if not any("ForImageClassification" in name for name in config.get("architectures") or []):
        raise BadModelError(f"{source} is not an image classifier: it is {config.get('architectures') or kind}")
    if config.get("problem_type") not in (None, "single_label_classification", "multi_label_classification"):
        raise BadModelError(f"{source} is for {config['problem_type']}, and not for classification")
    if config.get("quantization_config"):
        raise BadModelError(f"{source} is quantised: import the model that it was made from")


def _network(source: str, config_file: Path) -> Any:
    config = transformers.AutoConfig.from_pretrained(config_file.parent, trust_remote_code=False)
    # Given the weights, transformers opens no file. Any other attention could be a kernel from the hub.
    network, report = getattr(transformers, config.architectures[0]).from_pretrained(
        None,
        config=config,
        state_dict=load_file(model_file(source, WEIGHTS)),
        dtype=torch.float32,
        attn_implementation="eager",
        output_loading_info=True,
    )
    if missing := sorted(report["missing_keys"]):  # they would be random
        raise BadModelError(f"the weights of {source} lack {missing[0]}, of {len(missing)} that are missing")
    return network.eval()
