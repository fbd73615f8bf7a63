"""A model that takes an input and gives an answer: prepare, run, answer.

Every interface goes through these three steps, so none can disagree with another. Nothing here knows of an event loop,
of HTTP or of metrics.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Unpack, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cnnserve.answers.answer import Answer
from cnnserve.answers.result import Result
from cnnserve.answers.scores import Scores
from cnnserve.arrays import Doubles, Floats
from cnnserve.cpus import usable_cpus
from cnnserve.engine.devices import Placement
from cnnserve.engine.loading import find_model, load_network
from cnnserve.engine.network import Network
from cnnserve.engine.onnx_file import OnnxFile
from cnnserve.errors import BadInputError, BadModelError, CnnserveError, NoCardError, UsageError, about
from cnnserve.explain.explanation import Explanation
from cnnserve.explain.study import Study
from cnnserve.inputs.kinds import kind_of
from cnnserve.inputs.options import DEFAULT_OPTIONS, OPTION_NAMES, OptionKeywords, Options
from cnnserve.inputs.prepared import Prepared, Rows, all_rows
from cnnserve.inputs.sources import Input
from cnnserve.inputs.unpacking import Given, name_of, unpack_given
from cnnserve.limits import DEFAULT_LIMITS, Limits, require_within
from cnnserve.settings import Device, Precision
from cnnserve.streaming import classify_stream

_SEVERAL_INPUTS = "it holds several inputs: pass them one by one"


def load(
    model: str | os.PathLike[str], *, device: Device = "cpu", precision: Precision = "auto", threads: int | None = None
) -> Classifier:
    """Opens an ONNX file that has a card, or a bundled model by its name.

    `precision="auto"` takes the int8 file beside it, on the CPU. `threads` defaults to the usable CPUs.
    """
    placement = Placement.chosen(device, precision, usable_cpus() if threads is None else threads)
    name = os.fspath(model)
    try:
        return Classifier(load_network(find_model(name), placement))
    except (BadModelError, NoCardError) as error:
        raise about(name, error) from error


class Classifier:
    """Any number of threads may use one at once. A pickled one carries its weights, and needs no file."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.card = network.require_card()
        self.kind = kind_of(self.card.input)

    @property
    def labels(self) -> list[str]:
        """The classes, in the order of `probabilities`."""
        return list(self.card.labels)

    @property
    def device(self) -> str:
        return self.network.placement.device

    @property
    def precision(self) -> str:
        """The one in use: float32 or int8."""
        return self.network.precision

    def __repr__(self) -> str:
        return f"<Classifier of {len(self.card.labels)} classes, {self.precision} on {self.device}>"

    def predict(self, given: Given, /, **options: Unpack[OptionKeywords]) -> Result:
        """Classifies a path, bytes, an open file, a Pillow image or an array."""
        return self._answer_one(given, _checked(options)).result()

    @overload
    def predict_many(
        self, many: Iterable[Given], /, *, return_errors: Literal[False] = False, **options: Unpack[OptionKeywords]
    ) -> Iterator[Result]: ...

    @overload
    def predict_many(
        self, many: Iterable[Given], /, *, return_errors: bool, **options: Unpack[OptionKeywords]
    ) -> Iterator[Result | CnnserveError]: ...

    def predict_many(
        self, many: Iterable[Given], /, *, return_errors: bool = False, **options: Unpack[OptionKeywords]
    ) -> Iterator[Result | CnnserveError]:
        """One result for each input, in order, made a batch at a time as they are asked for.

        A bad input raises its error when its turn comes. With `return_errors`, the error is yielded in its place.
        """
        answers = self._answer_many(_several(many), _checked(options), return_errors)
        return (each.result() if isinstance(each, Answer) else each for each in answers)

    def probabilities(self, many: Iterable[Given], /, **options: Unpack[OptionKeywords]) -> Doubles:
        """One row for each input, and one column for each of `labels`."""
        answers = self._answer_many(_several(many), _checked(options), return_errors=False)
        rows = [each.probabilities() for each in answers if isinstance(each, Answer)]
        return np.array(rows).reshape(len(rows), len(self.card.labels))

    def explain(
        self, given: Given, /, *, window: int | None = None, label: str | None = None, **options: Unpack[OptionKeywords]
    ) -> Explanation:
        """The result, with a heat map of the evidence for it.

        Or for another `label`, or another `window` of a long signal."""
        study = self.study(self._answer_one(given, _checked(options)), window, label)
        return study.conclude([self.run_normalized(batch) for batch in study.trials()])

    # The steps, which a server takes one at a time, with other callers' rows in the same batch.

    def prepare(self, inputs: Iterable[Input], limits: Limits = DEFAULT_LIMITS) -> Iterator[Prepared]:
        """Decodes each input into rows for the network."""
        rows = 0
        for each in inputs:
            try:
                if each.options is not DEFAULT_OPTIONS:
                    self.kind.refuse_idle_options(each.options)
                prepared = self.kind.prepare(each.source, each.options, limits)
            except CnnserveError as error:
                raise about(each.name, error) from error
            prepared.name, prepared.top_k = each.name, each.options.top_k
            rows += len(prepared.rows)
            require_within(rows, limits.max_windows, "windows", "hop or max_windows")
            yield prepared

    def run(self, rows: Rows) -> Scores:
        """Scores any number of prepared rows, a batch at a time."""
        size = self.network.batch_rows
        return Scores.joined([self.run_batch(rows[start : start + size]) for start in range(0, len(rows), size)])

    def run_batch(self, rows: NDArray[Any]) -> Scores:
        logits, *distances = self.network.run(self.kind.normalize(rows))
        if distances and (flat := self.kind.flat_rows(rows)) is not None:
            distances[0][flat] = np.inf
        return Scores(self.card, logits, self.kind.blank_rows(rows), *distances)

    def run_normalized(self, batch: Floats) -> Scores:
        """Scores a batch that goes to the network as it is."""
        logits, *distances = self.network.run(batch)
        return Scores(self.card, logits, None, *distances)

    def answer(self, inputs: Sequence[Prepared], scores: Scores, first_row: int = 0) -> list[Answer]:
        """Gives each input its own rows of `scores`, where they lie in order from `first_row`."""
        answers = []
        for prepared in inputs:
            answers.append(Answer(prepared, scores, first_row))
            first_row += len(prepared.rows)
        return answers

    def study(self, answer: Answer, window: int | None, label: str | None) -> Study:
        return Study(self.network, self.kind, answer, window, label)

    def _answer_one(self, given: Given, options: Options) -> Answer:
        try:
            inputs = unpack_given(self.kind, given, options, DEFAULT_LIMITS)
            if len(inputs) > 1:
                raise BadInputError(_SEVERAL_INPUTS)
            prepared = list(self.prepare(inputs))
            scores = self.run(all_rows(prepared))
            return self.answer(prepared, scores)[0]
        except CnnserveError as error:
            raise about(name_of(given), error) from None

    def _answer_many(
        self, many: Iterable[Given], options: Options, return_errors: bool
    ) -> Iterator[Answer | CnnserveError]:
        for index, outcome in enumerate(classify_stream(self, many, options)):
            if len(outcome.answers) == 1:
                yield outcome.answers[0]
                continue
            error = about(outcome.name or f"item {index}", outcome.error or BadInputError(_SEVERAL_INPUTS))
            if not return_errors:
                raise error
            yield error

    def __reduce__(self) -> tuple[Any, ...]:
        network = self.network
        return _unpickled, (network.float32_file, network.file, network.placement)


def _unpickled(float32_file: OnnxFile, file: OnnxFile, placement: Placement) -> Classifier:
    """The machine that it arrives on may have fewer CPUs."""
    placement = Placement.chosen(placement.device, placement.precision, min(placement.threads, usable_cpus()))
    return Classifier(Network(file, placement, float32_file))


def _checked(options: Mapping[str, object]) -> Options:
    if not options:
        return DEFAULT_OPTIONS
    if unknown := options.keys() - OPTION_NAMES:
        raise UsageError(f"there is no option {min(unknown)!r}: choose from {', '.join(sorted(OPTION_NAMES))}")
    return DEFAULT_OPTIONS.updated(options)


def _several(many: Iterable[Given]) -> Iterable[Given]:
    if isinstance(many, str | bytes | os.PathLike | Image.Image):
        raise UsageError("this takes several inputs, such as a list of paths: for one, use `predict`")
    return many
