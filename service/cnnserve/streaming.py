"""Any number of inputs through a Classifier: in order, in batches, in bounded memory, going on past bad ones."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

from cnnserve.answers.answer import Answer
from cnnserve.errors import CnnserveError, about
from cnnserve.in_order import in_order
from cnnserve.inputs.options import Options
from cnnserve.inputs.prepared import Prepared, all_rows
from cnnserve.inputs.sources import Input
from cnnserve.inputs.unpacking import Given, name_of, unpack_given
from cnnserve.limits import DEFAULT_LIMITS

if TYPE_CHECKING:
    from cnnserve.classifier import Classifier

_GROUP_SECONDS = 0.03  # of the network's time
_LEAST_IN_GROUP, _MOST_IN_GROUP = 4, 256
_MOST_GROUP_BYTES = 2**23
# Preparing a smaller input is mostly Python, and threads would only pass the interpreter lock back and forth.
_LEAST_BYTES_FOR_THREADS = 8192


@dataclass(slots=True)
class Outcome:
    """What became of one thing that a caller passed. It has several answers if it is a JSON file of several inputs."""

    name: str
    inputs: list[Input] = field(default_factory=list)
    waiting: Prepared | None = None
    answers: list[Answer] = field(default_factory=list)
    error: CnnserveError | None = None

    def fail(self, error: CnnserveError) -> None:
        self.answers, self.error = [], about("", error)  # a copy, whose traceback does not hold the input


def group_size(classifier: Classifier) -> int:
    return max(_LEAST_IN_GROUP, min(int(_GROUP_SECONDS / classifier.network.row_seconds), _MOST_IN_GROUP))


def classify_stream(classifier: Classifier, many: Iterable[Given], options: Options) -> Iterator[Outcome]:
    groups, threads = _groups(classifier, many, options), classifier.network.placement.threads
    first_groups = list(islice(groups, 2 if threads > 1 else 0))
    work, groups = partial(_classify_group, classifier), chain(first_groups, groups)
    if len(first_groups) < 2:
        yield from chain.from_iterable(map(work, groups))
        return
    del first_groups
    with ThreadPoolExecutor(threads, "cnnserve") as pool:
        yield from chain.from_iterable(in_order(pool, work, groups, ahead=threads))


def _groups(classifier: Classifier, many: Iterable[Given], options: Options) -> Iterator[list[Outcome]]:
    """Each thing is read as it is taken, since a generator may close or refill it to make the next."""
    group: list[Outcome] = []
    size, held_bytes = group_size(classifier), 0
    for given in many:
        group.append(outcome := Outcome(name_of(given)))
        try:
            outcome.inputs = unpack_given(classifier.kind, given, options, DEFAULT_LIMITS)
        except CnnserveError as error:
            outcome.fail(error)
        held_bytes += (own_bytes := sum([each.size for each in outcome.inputs]))
        if 0 < own_bytes < _LEAST_BYTES_FOR_THREADS:
            _prepare(classifier, outcome)
        if len(group) == size or held_bytes > _MOST_GROUP_BYTES:
            yield group
            group, held_bytes = [], 0
    if group:
        yield group


def _classify_group(classifier: Classifier, group: list[Outcome]) -> list[Outcome]:
    for outcome in group:
        if outcome.inputs:
            _prepare(classifier, outcome)
    waiting = [(outcome, outcome.waiting) for outcome in group if outcome.waiting]
    if waiting:
        scores = classifier.run(all_rows([prepared for _, prepared in waiting]))
        for row, (outcome, prepared) in enumerate(waiting):
            try:
                outcome.answers = classifier.answer([prepared], scores, row)
            except CnnserveError as error:
                outcome.fail(error)
    return group


def _prepare(classifier: Classifier, outcome: Outcome) -> None:
    """A lone row is left waiting for its group. A long recording is answered now, so that few are in memory."""
    inputs, outcome.inputs = outcome.inputs, []
    try:
        for prepared in classifier.prepare(inputs):
            if len(inputs) == 1 and not prepared.spans:
                outcome.waiting = prepared
            else:
                outcome.answers += classifier.answer([prepared], classifier.run(prepared.rows))
                prepared.release()
    except CnnserveError as error:
        outcome.fail(error)
