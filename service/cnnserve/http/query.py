"""An inference route's path and query."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal
from urllib.parse import parse_qsl

from pydantic import Field, ValidationError

from cnnserve.card import Strict
from cnnserve.errors import BadRequestError, describe_invalid
from cnnserve.inputs.options import DEFAULT_OPTIONS, OPTION_NAMES, Options

_V1 = re.compile(r"/v1/models/(?P<model>[^/]+)/(?P<action>predict|explain)")
_V2 = re.compile(r"/v2/models/(?P<model>[^/]+)(?:/versions/(?P<version>[^/]+))?/(?P<action>infer)")


@dataclass(frozen=True, slots=True)
class Target:
    model: str
    action: str
    version: str | None = None


class ExplainOptions(Strict):
    format: Literal["json", "png", "npy"] | None = Field(
        None,
        description="The form of the answer. Default: json. npy gives only the whole signal, as the model reads it.",
    )
    window: int | None = Field(None, ge=0, lt=10**9, description="Default: the one most sure of the answer.")
    label: str | None = Field(None, description="The label whose evidence is shown. Default: the answer.")


@dataclass(frozen=True, slots=True)
class Query:
    version: str | None
    options: Options
    explain: ExplainOptions


@lru_cache(maxsize=256)
def target_of(path: str) -> Target | None:
    match = _V1.fullmatch(path) or _V2.fullmatch(path)
    return Target(**match.groupdict()) if match else None


@lru_cache(maxsize=256)
def parse_query(action: str, query_string: bytes) -> Query:
    """Callers repeat their queries, so each is parsed and checked once."""
    pairs = parse_qsl(query_string.decode("latin-1"), keep_blank_values=True)
    given = dict(pairs)
    if len(given) < len(pairs):
        raise BadRequestError("a query parameter is given twice")
    version = given.pop("version", None)
    for_explain = {
        name: given.pop(name) for name in ExplainOptions.model_fields if action == "explain" and name in given
    }
    options = DEFAULT_OPTIONS.updated(given)
    if action != "infer" and (unknown := given.keys() - OPTION_NAMES):  # /v2's clients add their own, for gateways
        known = sorted({"version", *OPTION_NAMES, *(ExplainOptions.model_fields if action == "explain" else ())})
        raise BadRequestError(f"there is no query parameter {min(unknown)[:40]!r}: choose from {', '.join(known)}")
    try:
        return Query(version, options, ExplainOptions.model_validate(for_explain))
    except ValidationError as error:
        raise BadRequestError(describe_invalid(error)) from error
