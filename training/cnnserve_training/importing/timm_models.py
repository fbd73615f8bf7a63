"""timm's pretrained models, with the preprocessing and labels of their own configuration."""

import logging
from typing import Any

import timm
import timm.data

from cnnserve.card import ImageInput
from cnnserve.errors import BadModelError, UsageError
from cnnserve_training.importing.hub import CONFIG, WEIGHTS, model_file, read_config
from cnnserve_training.notes import only_errors_from


def load_timm(name: str) -> Any:
    if not name.startswith("timm/"):
        raise UsageError(f"{name!r} is not a timm model: name one like timm/resnet18.a1_in1k")
    return load_timm_from(name)


def load_timm_from(source: str) -> Any:
    """Through timm's loader, which renames older weights. Left to find their file itself, it could take a pickle."""
    architecture = str(read_config(source).get("architecture"))
    if not timm.is_model(architecture):
        raise BadModelError(f"timm {timm.__version__} has no architecture {architecture!r}, which {source} needs")
    folder, weights = model_file(source, CONFIG).parent, model_file(source, WEIGHTS)
    only_these_weights = {"source": "", "file": str(weights), "state_dict": None, "custom_load": False}
    try:
        with only_errors_from(logging.getLogger("timm")):
            network = timm.create_model(
                f"local-dir:{folder}", pretrained=True, pretrained_cfg_overlay=only_these_weights
            )
    except Exception as error:  # timm, safetensors and torch each have their own types
        reason = " ".join(str(error).split())[:300]  # torch names the keys after its first line
        raise BadModelError(f"timm cannot load the weights of {source} into {architecture}: {reason}") from error
    return network.eval()


def input_of(network: Any) -> ImageInput:
    config = timm.data.resolve_model_data_config(network)  # type: ignore[attr-defined,no-untyped-call]
    channels, height, width = config["input_size"]
    if config["crop_mode"] != "center" and (config["crop_mode"], config["crop_pct"]) != ("squash", 1):
        raise UsageError(
            f"this model crops by {config['crop_mode']!r} at {config['crop_pct']}, which cards cannot state"
        )
    return ImageInput(
        kind="image",
        channels=channels,
        height=height,
        width=width,
        mean=config["mean"],
        std=config["std"],
        framing="crop" if config["crop_mode"] == "center" else "stretch",
        crop_share=min(1, config["crop_pct"]),
        interpolation=config["interpolation"],
        background=255,
    )


def labels_of(network: Any) -> list[str] | None:
    if names := network.pretrained_cfg.get("label_names"):
        return list(names)
    if subset := timm.data.infer_imagenet_subset(network):  # type: ignore[attr-defined]
        info = timm.data.ImageNetInfo(subset)  # type: ignore[attr-defined]
        return [info.index_to_description(index) for index in range(info.num_classes())]
    return None
