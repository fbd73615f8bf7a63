"""What a caller can say about a request besides its inputs."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Annotated, TypedDict

from pydantic import ConfigDict, Field, ValidationError

from cnnserve.card import Strict
from cnnserve.errors import BadRequestError, describe_invalid


class Options(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    top_k: Annotated[int, Field(ge=1, description="How many classes to list in `top`.")] = 5
    sample_rate: Annotated[
        float | None,
        Field(ge=1e-6, le=1e12, description="In hertz. Default: the file's own, else the model's (not for ECG)."),
    ] = None
    hop: Annotated[
        int | None, Field(ge=1, le=10**9, description="Samples, at the signal's own rate, from one window to the next.")
    ] = None
    column: Annotated[
        str | None,
        Field(description="The column or channel to use: its name, pattern or number, with commas between several."),
    ] = None

    def updated(self, fields: Mapping[str, object]) -> Options:
        """These options, overridden by those among `fields`."""
        refuse_misspelt(fields)
        known = {name: value for name, value in fields.items() if name in OPTION_NAMES and value is not None}
        try:
            return Options.model_validate(self.__dict__ | known) if known else self
        except ValidationError as error:
            raise BadRequestError(describe_invalid(error)) from error


class OptionKeywords(TypedDict, total=False):
    """The same options, as keyword arguments."""

    top_k: int
    sample_rate: float | None
    hop: int | None
    column: str | int | None


OPTION_NAMES = frozenset(Options.model_fields)
DEFAULT_OPTIONS = Options()
_OTHER_SPELLINGS = {"fs": "sample_rate", "sr": "sample_rate", "rate": "sample_rate"}


def refuse_misspelt(names: Iterable[str]) -> None:
    """Unrelated fields are harmless, but an ignored `samplerate` would give a wrong answer."""
    for name in names:
        if name not in OPTION_NAMES:
            close = difflib.get_close_matches(name[:40].lower(), OPTION_NAMES, n=1, cutoff=0.8)
            if meant := _OTHER_SPELLINGS.get(name) or next(iter(close), None):
                raise BadRequestError(f"there is no option {name[:40]!r}: did you mean {meant!r}?")
