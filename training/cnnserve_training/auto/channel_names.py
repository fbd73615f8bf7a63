"""The names by which a model's channels are found, in its training files and in those that it is sent later."""

import re
from collections import Counter
from collections.abc import Sequence

from cnnserve.errors import UsageError
from cnnserve.inputs.signal.names import are_unnamed, folded, is_by_number, is_pattern, match_each, terms_of
from cnnserve_training.options import option

Names = tuple[str, ...]

_MOST_STRAYS = 0.1  # as a share of the files. So few are left out, each with its reason
_WORD_BREAK = re.compile(r"([\W_]+)")


def shared_names(by_file: Sequence[Names], column: str | None) -> Names | None:
    """`by_file` has the names of the channels that `column` chose in each file, all of one count."""
    named = [names for names in by_file if _tell_apart(names, column)]
    if not named:
        return None
    usual = Counter(named).most_common(1)[0][0]
    if column and is_by_number(column):  # the places count, so names are kept only if they say the same
        return usual if len({tuple(map(folded, names)) for names in named}) == 1 else None
    if column and any(map(is_pattern, terms := terms_of(column))):
        usual = tuple(terms) if len(terms) == len(usual) else _with_varying_words_open(named, usual)
    strays = [names for names in named if not match_each(dict(enumerate(names)), usual)]
    if len(strays) <= _MOST_STRAYS * len(named):
        return usual
    if len(usual) == 1:
        return None
    places = ",".join(map(str, range(len(usual))))
    raise UsageError(
        f"the files name their channels differently: some have {', '.join(usual)}, and others {', '.join(strays[0])}. "
        f"Rename them, or choose with {option('column')} by patterns like *_x, or by column numbers like {places}"
    )


def _tell_apart(names: Names, column: str | None) -> bool:
    if not (names and all(names) and len(set(names)) == len(names)):
        return False
    is_asked_for = column is not None and not is_by_number(column)
    return is_asked_for or not are_unnamed(names)


def _with_varying_words_open(by_file: list[Names], usual: Names) -> Names:
    """Where one pattern chose several channels: X097_DE_time and X105_DE_time make *_DE_time."""
    patterns = {}
    for own, *others in zip(*(sorted(names, key=folded) for names in [usual, *by_file]), strict=True):
        words = _WORD_BREAK.split(own)
        for other in map(_WORD_BREAK.split, others):
            if len(other) == len(words):
                words = [word if folded(word) == folded(twin) else "*" for word, twin in zip(words, other, strict=True)]
        patterns[own] = "".join(words)
    return tuple(patterns[name] for name in usual)
