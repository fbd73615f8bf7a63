"""The recipe for a set of signals: whether level counts, waveform or spectrogram, and how much to vary them."""

import math

import numpy as np

from cnnserve.card import InputSpec
from cnnserve_training.auto.draft import FROM_SCRATCH, HALVING_POOL, Fields, conv
from cnnserve_training.auto.schedule import scheduled
from cnnserve_training.auto.signal_survey import survey_signals
from cnnserve_training.auto.steering import Steering
from cnnserve_training.auto.trials import Trials
from cnnserve_training.auto.windows import LEAST_SOUND_RATE, are_clips, signal_input
from cnnserve_training.evidence import Outcome
from cnnserve_training.fitting.probes import features_of
from cnnserve_training.network.features import MeanSpectrum
from cnnserve_training.network.spectrogram import DECIBELS
from cnnserve_training.notes import note
from cnnserve_training.recipe import ProbeName, Recipe, parse_recipe

_LEAST_FOR_SPECTROGRAM = 1024  # samples
_SOUND_FRAME, _MOST_FRAMES, _BANDS = 0.032, 128, 32
_TRIAL_STEPS, _LEAST_TRIAL_STEPS = 500, 40  # for all the recipes together, and for each
_LONGEST_FOR_PROBES, _MOST_ROWS_FOR_KERNELS = 4096, 2000
_LONGEST_ZOOMED = 2048  # beyond it the ends would move by more than a shift moves them
_CLEAR_OF_NOISE = 30  # decibels below the peak
_ERRORS_LEFT = 0.6  # level is the signal if knowing it leaves less than this share of the errors


def recipe_for_signals(trials: Trials, steering: Steering) -> Recipe:
    survey = survey_signals(trials.part, trials.options)
    spec, rows = signal_input(survey, len(trials.part.items), trials.options, steering)
    is_sound = survey.is_mixed_down or (survey.rate or 0) >= LEAST_SOUND_RATE
    if is_sound and trials.are_possible and not _level_is_the_signal(spec, trials):
        spec = _level_free(spec)

    drafts = {"the waveform, varied": _on_waveform(spec, varied=True)}
    if spec["length"] >= _LEAST_FOR_SPECTROGRAM:
        spectrogram = {"a spectrogram": _on_spectrogram(spec, are_clips(survey))}
        drafts = spectrogram | drafts if is_sound else drafts | spectrogram
    if not (is_sound and len(drafts) > 1):
        drafts["the waveform as it is"] = _on_waveform(spec, varied=False)
    recipes = {name: scheduled(fields, rows, trials, steering) for name, fields in drafts.items()}
    recipe = _best_in_trials(recipes, rows, trials)
    return recipe.model_copy(update={"probes": _probes(recipe, rows)})


def _level_free(spec: Fields) -> Fields:
    return spec | {"standardise_each_window": True, "mean": [0] * spec["channels"], "std": [1] * spec["channels"]}


def _level_is_the_signal(spec: Fields, trials: Trials) -> bool:
    """Level nearly always helps a little, through who spoke or where the microphone stood. That does not carry over."""
    specs = [parse_recipe({"input": each, "training": FROM_SCRATCH}).input for each in (spec, _level_free(spec))]
    examples, spectrum, device = trials.examples(specs[0]), MeanSpectrum(spec["length"]), trials.hardware.device

    def tried(on: InputSpec) -> Outcome:
        levels = features_of(spectrum.to(device), on, examples, device)
        # Quiet recordings have more noise beside the sound, which would give their level away.
        return trials.of_probe(levels.maximum(levels.amax(1, keepdim=True) - _CLEAR_OF_NOISE / DECIBELS), examples)[0]

    known, hidden = map(tried, specs)
    helps_much = 1 - known.recall < _ERRORS_LEFT * (1 - hidden.recall) or hidden.loses_a_class_of(known)
    is_signal = helps_much and known.beats(hidden, by_errors=2)
    verdict = "level tells the classes apart, so it is kept" if is_signal else "level plays no part"
    note(f"tried a spectrum with the level ({known.recall:.0%}) and without ({hidden.recall:.0%}): {verdict}")
    return is_signal


def _best_in_trials(recipes: dict[str, Recipe], rows: int, trials: Trials) -> Recipe:
    """The first, unless a trial shows that another is better."""
    names, first = list(recipes), next(iter(recipes.values()))
    steps_of_the_run = first.training.epochs * first.training.passes * rows // first.training.batch_size
    steps = min(_TRIAL_STEPS // max(2, len(recipes)), steps_of_the_run // 2)
    if steps < _LEAST_TRIAL_STEPS or not trials.are_possible:
        return first
    small_batches = [each.with_training(batch_size=min(32, each.training.batch_size)) for each in recipes.values()]
    outcomes = trials.of_networks(small_batches, trials.examples(first.input), steps)
    best = int(np.argmin([each.loss for each in outcomes]))
    chosen = names[best if outcomes[best].beats(outcomes[0]) else 0]
    tried = ", ".join(f"{name} ({outcome.recall:.0%})" for name, outcome in zip(names, outcomes, strict=True))
    note(f"tried {tried}: chose {chosen}")
    return recipes[chosen]


def _on_waveform(spec: Fields, varied: bool) -> Fields:
    """Strided and pooled down to a hundred steps, then dilated kernels, which see most of what is left."""
    length = spec["length"]
    stride = max(2, math.ceil(length / 800)) if length > 400 else 1
    layers = [{"type": "slopes"}, {"type": "batch_norm"}, conv(32, max(9, 2 * stride + 1), stride)]
    steps = length // stride
    while steps > 100:
        layers, steps = [*layers, HALVING_POOL, conv(32, 5)], steps // 2
    layers += [conv(64, 5, dilation=2), HALVING_POOL, conv(64, 5, dilation=2), conv(64, 5, dilation=4)]
    layers += [{"type": "global_pool"}, {"type": "dense"}]
    augment = {
        "shift": max(1, length // 32),
        "zoom": 0.05 if length <= _LONGEST_ZOOMED else 0,
        "whole_samples": True,
        "gain": 0.1,
    }
    return {"layers": layers, "input": spec, "training": FROM_SCRATCH, "augment": augment if varied else {}}


def _on_spectrogram(spec: Fields, clips: bool) -> Fields:
    length, rate = spec["length"], spec["sample_rate"]
    frame = 2 ** round(math.log2(_SOUND_FRAME * rate if clips else np.clip(2 * math.sqrt(length), 64, 256)))
    frame = min(frame, length // 16 * 2)
    frames = 2 * length // frame
    front = {"type": "spectrogram", "frame": frame, "bands": _BANDS, "mel_rate": rate if clips else None}
    front["from_peak"] = spec.get("standardise_each_window", False)
    layers = [front, conv(16, 3, stride=2 if frames > _MOST_FRAMES else 1), HALVING_POOL, conv(32, 3), HALVING_POOL]
    layers += [conv(64, 3), conv(64, 3), {"type": "global_pool", "mode": "max" if clips else "average"}]
    augment: Fields = {"shift": max(1, frames // 8), "tilt": 2}
    if clips:  # voices and rooms differ far more than one machine does from itself
        augment |= {"zoom": 0.2, "tilt": 10, "noise_floor": 25, "mask": 0.15}
    return {"layers": [*layers, {"type": "dense"}], "input": spec, "training": FROM_SCRATCH, "augment": augment}


def _probes(recipe: Recipe, rows: int) -> tuple[ProbeName, ...]:
    """None for clips: they learn from unvaried examples, and would undo what varying gained for new voices."""
    if not recipe.folds or getattr(recipe.input, "find_sound", False):
        return ()
    if recipe.spectrogram or math.prod(recipe.input.shape) > _LONGEST_FOR_PROBES:
        return ("spectrum",)
    return ("samples", "spectrum", "kernels") if rows <= _MOST_ROWS_FOR_KERNELS else ("samples", "spectrum")
