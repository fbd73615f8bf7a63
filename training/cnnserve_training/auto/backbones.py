"""The recipe for a set of pictures, from a pretrained backbone: which, at what size, and whether to tune it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cnnserve.card import Framing, ImageInput
from cnnserve.errors import UsageError
from cnnserve_training.auto.draft import Fields
from cnnserve_training.auto.image_survey import ImageSurvey, survey_images
from cnnserve_training.auto.image_trials import choose_framing, harmless_changes
from cnnserve_training.auto.schedule import batching_for, is_lopsided
from cnnserve_training.auto.steering import Steering
from cnnserve_training.auto.trials import Trials
from cnnserve_training.data.split import FOLDS
from cnnserve_training.evidence import Outcome
from cnnserve_training.fitting.probes import features_of
from cnnserve_training.importing.preprocessing import Preprocessing
from cnnserve_training.importing.timm_models import input_of, load_timm
from cnnserve_training.network.backbone import Pooled, pooled, width_of
from cnnserve_training.network.features import RandomPatches
from cnnserve_training.notes import note
from cnnserve_training.options import option, refuse_given
from cnnserve_training.recipe import Pooling, Recipe, parse_recipe

# Each with a side to try it at. The first also settles framing and flips.
_SMALL, _LARGE = "timm/mobilenetv3_small_100.lamb_in1k", "timm/mobilenetv3_large_100.ra_in1k"
_PLAIN = "timm/mobilenetv4_conv_small.e2400_r224_in1k"  # only convolutions and ReLU, so it alone gains from int8
_CHEAP = ((_SMALL, 224), (_SMALL, 160), (_PLAIN, 224), (_LARGE, 224))
_COSTLY = ((_LARGE, 320), ("timm/efficientnet_b0.ra_in1k", 224))  # tried only where the cheap ones leave much to gain
_USUAL_SIDE = 224
_WORK_FOR_AN_ACTIVATION = 60  # multiply-adds that take as long as writing one, which rules a MobileNet's time
_TUNING_BUDGET = 2.4e12  # in that work, of forward passes
_LEAST_EPOCHS, _MOST_EPOCHS = 3, 12
_FAMILIAR_TASK = 0.9  # the mean recall of fixed features, from which tuning has little to add
_MOST_PICTURES_FOR_A_PROBE = 2500


@dataclass(frozen=True)
class _Candidate:
    name: str
    backbone: Any
    spec: ImageInput

    def __str__(self) -> str:
        return f"{self.name} at {self.spec.height}x{self.spec.width}"

    @cached_property
    def work(self) -> float:
        """For one picture. Counted and not timed, so that the choice is the same on a busy machine."""
        counts = []

        def count(layer: Any, _: object, output: Tensor) -> None:
            counts.append(output.numel() * (layer.weight[0].numel() + _WORK_FOR_AN_ACTIVATION))

        layers = [each for each in self.backbone.modules() if isinstance(each, nn.Conv2d | nn.Linear)]
        hooks = [layer.register_forward_hook(count) for layer in layers]
        with torch.no_grad():
            self.backbone(next(self.backbone.parameters()).new_zeros(1, *self.spec.shape))
        for hook in hooks:
            hook.remove()
        return float(sum(counts))

    def framed(self, framing: Framing) -> _Candidate:
        return _Candidate(self.name, self.backbone, self.spec.model_copy(update={"framing": framing}))


@dataclass(frozen=True)
class _Tried:
    candidate: _Candidate
    pooling: Pooling
    outcome: Outcome


def recipe_for_backbone(wanted: str, trials: Trials, steering: Steering, stated: Preprocessing) -> Recipe:
    if stated.framing == "ink":
        raise UsageError(f"ink framing is for a network from scratch: leave out {option('pretrained')}")
    survey = survey_images(trials.part)
    candidates = _candidates(_CHEAP if wanted == "auto" else [(wanted, None)], survey, stated)
    first = candidates[0]
    scout = Pooled(first.backbone, _poolings(first.backbone)[0])
    framing = stated.framing or choose_framing(scout, first.spec, survey, trials)
    # A backbone's pooling hides where things are, so it alone could miss that a flip changes the label.
    patches = nn.Sequential(nn.AvgPool2d(4, ceil_mode=True), RandomPatches(first.spec.channels))
    changes = harmless_changes([scout, patches], first.framed(framing).spec, trials)

    chosen, pooling, recall = first.framed(framing), "own", 1.0
    if trials.are_possible:
        tried = [_try(each.framed(framing), trials) for each in candidates]
        if wanted == "auto" and max(each.outcome.recall for each in tried) < _FAMILIAR_TASK:
            costly = [each.framed(framing) for each in _candidates(_COSTLY, survey, stated)]
            tried += [_try(each, trials) for each in costly if str(each) not in map(str, candidates)]
        best = _cheapest_of_the_best(tried)
        chosen, pooling, recall = best.candidate, best.pooling, best.outcome.recall
    augment = {"shift": min(chosen.spec.shape[1:]) // 32, **changes}
    fields = {"pretrained": chosen.name, "pooling": pooling, "input": chosen.spec.model_dump(), "augment": augment}
    return parse_recipe(fields | _schedule(chosen, recall, trials, steering))


def _candidates(
    listed: Iterable[tuple[str, int | None]], survey: ImageSurvey, stated: Preprocessing
) -> list[_Candidate]:
    """A side of None stands for the backbone's own size."""
    candidates, load = {}, cache(load_timm)
    most_useful_side = max(_USUAL_SIDE, 1.5 * math.sqrt(math.prod(survey.typical_size)))
    for name, side in listed:
        if side and side > most_useful_side:
            continue
        backbone = load(name)
        own = input_of(backbone)
        if backbone.pretrained_cfg.get("fixed_input_size"):
            refuse_given(f"{name} takes only {own.height}x{own.width}", size=stated.size)
        height, width = stated.sizes(axes=2) or (side or own.height, side or own.width)
        spec = own.model_copy(update={"height": height, "width": width, "framing": "stretch", "crop_share": 1.0})
        candidates[name, height, width] = _Candidate(name, backbone, ImageInput.model_validate(spec.model_dump()))
    return list(candidates.values())


def _poolings(backbone: Any) -> list[Pooling]:
    """A transformer gives tokens, or maps with their channels last."""
    with torch.no_grad():
        maps = backbone.forward_features(next(backbone.parameters()).new_zeros(1, *input_of(backbone).shape))
    has_maps = maps.dim() == 4 and maps.shape[1] == backbone.num_features
    has_classes = isinstance(backbone.get_classifier(), nn.Linear)
    own: Pooling = "with_classes" if has_classes else "own"
    return ["average_and_max", own] if has_maps else [own]


def _try(candidate: _Candidate, trials: Trials) -> _Tried:
    """With the best of its poolings, which share one pass."""
    device, examples = trials.hardware.device, trials.examples(candidate.spec)
    backbone, poolings = candidate.backbone.to(device, memory_format=torch.channels_last), _poolings(candidate.backbone)

    def in_each_way(pictures: Tensor) -> Tensor:
        maps = backbone.forward_features(pictures)
        return torch.cat([pooled(backbone, maps, each) for each in poolings], dim=1)

    widths = [width_of(backbone, each) for each in poolings]
    side_by_side = features_of(in_each_way, candidate.spec, examples, device)
    features = dict(zip(poolings, torch.split(side_by_side, widths, dim=1), strict=True))
    tried = (_Tried(candidate, pooling, trials.of_probe(own, examples)[0]) for pooling, own in features.items())
    return min(tried, key=lambda each: each.outcome.loss)


def _cheapest_of_the_best(tried: list[_Tried]) -> _Tried:
    tried = sorted(tried, key=lambda each: each.candidate.work)
    best = min(tried, key=lambda each: each.outcome.loss)
    chosen = next(each for each in tried if each.outcome.is_as_good_as(best.outcome))
    for each in tried:
        cost = each.candidate.work / tried[0].candidate.work
        found = each.outcome
        figures = f"{each.pooling} pooling, mean recall {found.recall:.1%}, loss {found.loss:.3f}, cost {cost:.1f}"
        note(
            f"tried {each.candidate}: {figures}"
            + ("; the cheapest that is as good as the best" if each is chosen else "")
        )
    return chosen


def _schedule(chosen: _Candidate, recall: float, trials: Trials, steering: Steering) -> Fields:
    """Few pictures get a probe on the fixed backbone, and tuned copies too where that leaves much to gain."""
    count, is_familiar = len(trials.part.items), recall >= _FAMILIAR_TASK
    training = batching_for(trials.part, count) | {"weight_decay": 0.01, "learning_rate": 1e-4 if is_familiar else 3e-4}
    training |= {"balance": 0, "even_draws": 0.8 if is_lopsided(trials.part) else 0}
    affordable = _TUNING_BUDGET / chosen.work / count  # epochs
    is_few = trials.are_possible and count <= _MOST_PICTURES_FOR_A_PROBE
    tunes_in_folds = affordable / (FOLDS - 1) >= (steering.epochs or _LEAST_EPOCHS)
    ensemble: Fields = {"folds": True, "probes": ["backbone"]}
    if is_few and is_familiar and not steering.schedule:
        return ensemble | {"members": 0, "training": training | {"epochs": 1}}
    if is_few and tunes_in_folds and not steering.schedule:
        ensemble, affordable = ensemble | {"members": FOLDS}, affordable / (FOLDS - 1)
    else:
        ensemble = {}
    epochs = _LEAST_EPOCHS if is_familiar else int(np.clip(affordable, _LEAST_EPOCHS, _MOST_EPOCHS))
    return ensemble | {"training": training | {"epochs": epochs} | steering.schedule}
