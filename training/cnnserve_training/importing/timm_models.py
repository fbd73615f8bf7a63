"""timm's pretrained models, with the preprocessing and labels of their own configuration."""

import logging
from typing import Any

import timm
import timm.data
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from cnnserve.card import ImageInput
from cnnserve.errors import UsageError, first_line
from cnnserve_training.notes import only_errors_from


def load_timm(name: str) -> Any:
    """From safetensors only: timm's own loader would fall back to a pickle."""
    if not name.startswith("timm/"):
        raise UsageError(f"{name!r} is not a timm model: name one like timm/resnet18.a1_in1k")
    try:
        with only_errors_from(logging.getLogger("huggingface_hub")):
            network = timm.create_model(f"hf-hub:{name}", pretrained=False)
            weights = load_file(hf_hub_download(name, "model.safetensors"))
        network.load_state_dict(weights)
    except Exception as error:  # the hub, its HTTP client and timm each have their own types
        raise UsageError(f"cannot load {name} from huggingface.co: {first_line(error)}") from error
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
