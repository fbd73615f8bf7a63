"""A user's own torch module, behind the interface that our networks have."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from cnnserve.arrays import Floats
from cnnserve.card import reference_inputs
from cnnserve.errors import BadModelError, UsageError, first_line
from cnnserve_training.exporting.graph import copy_of, to_onnx
from cnnserve_training.importing.outputs import TINY, sum_to_one
from cnnserve_training.importing.preprocessing import Preprocessing

Shape = tuple[int, ...]

_TRIAL_ROWS = 5  # unlike any usual count of channels, so that a batch is not taken for one unbatched picture

_LEAST_SIGMOID = 1e-6


class OwnModule(nn.Module):
    """Works on a float32 copy on the CPU, so that the user's keeps its weights, mode and device."""

    def __init__(self, module: nn.Module, stated: Preprocessing) -> None:
        super().__init__()
        self.inner = copy_of(_uncompiled(module)).to("cpu", torch.float32)
        self.name = type(self.inner).__name__
        self._bgr, self._channels_last = stated.bgr, stated.channels_last
        self._ends_in_softmax = self._ends_in_sigmoids = self._takes_bare_samples = False
        self.eval()

    def forward(self, batch: Tensor) -> Tensor:
        scores = self._own_scores(batch)
        width = int(scores.numel()) // int(batch.shape[0])
        scores = scores.reshape(-1, width)  # it may have axes of size 1, or have squeezed away a batch of one
        if self._ends_in_sigmoids:
            return torch.logit(scores, eps=_LEAST_SIGMOID)
        return torch.log(scores + TINY) if self._ends_in_softmax else scores

    def input_shape(self, stated: Preprocessing) -> Shape:
        """The one shape that both the user's options and the module allow."""
        if stated.size is None:
            raise UsageError("a module does not say how large its input is: give `size`, like (224, 224) or a length")
        is_image = len(stated.size) == 2 or stated.framing is not None
        sizes = [stated.sizes(axes) or () for axes in ([2] if is_image else [1, 2])]
        fitting = self.shapes_that_fit([(count, *each) for each in sizes for count in self._channel_counts(stated)])
        if len(fitting) > 1:
            shapes = " and ".join(map(str, fitting))
            raise UsageError(f"{self.name} takes inputs of shape {shapes}: say which with `channels` and `size`")
        return fitting[0]

    def shapes_that_fit(self, shapes: list[Shape]) -> list[Shape]:
        """At least one, or an error."""
        fitting, failures = [], []
        for shape in shapes:
            try:
                self._trial_scores(shape)
                fitting.append(shape)
            except BadModelError:
                raise
            except Exception as error:  # whatever the user's code raises
                failures.append(f"For {shape}: {first_line(error)}")
        if not fitting:
            raise UsageError(f"{self.name} fails on its input: check `size` and `channels`. " + ". ".join(failures))
        return fitting

    @torch.no_grad()
    def _has_bounded_outputs(self, shape: Shape) -> bool:
        """Inputs this large would drive any logit far from 0 to 1."""
        scores = self._own_scores(1e4 * torch.from_numpy(reference_inputs(0, 8, shape)))
        return bool(scores.min() >= 0 and scores.max() <= 1)

    def get_ready_to_learn(self, shape: Shape, classes: int, multi_label: bool) -> None:
        scores = self._trial_scores(shape)
        if scores.shape[1] != classes:
            raise UsageError(
                f"{self.name} has {scores.shape[1]} outputs, but it needs one for each of {classes} classes"
            )
        if not any(each.requires_grad for each in self.parameters()):
            raise UsageError(f"{self.name} has no parameters that can learn: use `export` to write it as it is")
        self._ends_in_softmax = sum_to_one(scores)  # the loss takes logits
        self._ends_in_sigmoids = multi_label and self._has_bounded_outputs(shape)
        to_onnx(self, shape)  # a layer that cannot be exported is reported before the training, not after it

    def copy_weights_to(self, module: nn.Module) -> None:
        _uncompiled(module).load_state_dict(self.inner.state_dict())

    @torch.no_grad()
    def _trial_scores(self, shape: Shape) -> Floats:
        batch = torch.from_numpy(reference_inputs(1, _TRIAL_ROWS, shape))
        if len(shape) == 2 and shape[0] == 1:  # a module for one signal may expect no axis of channels
            self._takes_bare_samples = False
            self._takes_bare_samples = not self._gives_rows(batch) and self._gives_rows(batch[:, 0])
        scores = self._own_scores(batch)
        if scores.shape[:1] != (_TRIAL_ROWS,):
            raise ValueError(f"its output for {_TRIAL_ROWS} inputs has shape {tuple(scores.shape)}")
        return scores.reshape(_TRIAL_ROWS, -1).numpy()

    def _gives_rows(self, batch: Tensor) -> bool:
        try:
            scores = self._own_scores(batch)
        except Exception:  # whatever the user's code raises
            return False
        return scores.dim() == 2 and len(scores) == len(batch)

    def _own_scores(self, batch: Tensor) -> Tensor:
        if self._bgr:
            batch = batch.flip(1)
        if self._takes_bare_samples and batch.dim() == 3 and int(batch.shape[1]) == 1:
            batch = batch[:, 0]
        elif self._channels_last:
            batch = batch.movedim(1, -1).contiguous()
        return _scores_in(self.inner(batch))

    def _channel_counts(self, stated: Preprocessing) -> list[int]:
        if stated.channels:
            return [stated.channels]
        if stated.mean and len(stated.mean) > 1:
            return [len(stated.mean)]
        of_convolutions = [each.in_channels for each in self.modules() if isinstance(each, nn.Conv1d | nn.Conv2d)]
        return sorted({1, 3, *of_convolutions[:1]} - {0})  # a lazy layer has 0


def _uncompiled(module: nn.Module) -> nn.Module:
    """What torch.compile returns cannot be traced, but shares its weights with the module that it holds."""
    original: nn.Module = getattr(module, "_orig_mod", module)
    return original


def _scores_in(output: object) -> Tensor:
    scores = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", output)
    if not isinstance(scores, Tensor) or not scores.is_floating_point():
        raise BadModelError(
            f"the module returns a {type(output).__name__}, but a classifier returns one tensor of floating-point "
            "scores, or has it as `logits`: wrap it in a module that does"
        )
    if sum(size > 1 for size in scores.shape[1:]) > 1:
        raise ValueError(f"its output has shape {tuple(scores.shape)}, not one score for each class")
    return scores
