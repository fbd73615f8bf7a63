"""NAME/traffic.toml: which version answers callers who name none."""

import difflib
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, ValidationError, model_validator

from cnnserve.card import Share, Strict
from cnnserve.errors import describe_invalid

TRAFFIC_FILE = "traffic.toml"
_SETTINGS_SUFFIXES = (".toml", ".tml", ".txt", ".yaml", ".yml")


class Traffic(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    default: str | None = None
    candidate: str | None = None
    share: Share = 0
    shadow: bool = False

    @model_validator(mode="after")
    def _shares_need_a_candidate(self) -> Self:
        if (self.share or self.shadow) and not self.candidate:
            raise ValueError("share and shadow need a candidate")
        return self


@dataclass(frozen=True)
class Unreadable:
    reason: str


def read_traffic(folder: Path) -> Traffic | Unreadable | None:
    """None only if there is plainly no such file, since then the highest version takes all requests."""
    try:
        names = os.listdir(folder)  # noqa: PTH208
        if TRAFFIC_FILE not in names:
            near = [name for name in names if _is_misspelt(name)]
            return Unreadable(f"{near[0]} is not read: name it {TRAFFIC_FILE}, or remove it") if near else None
        traffic = Traffic.model_validate(tomllib.loads((folder / TRAFFIC_FILE).read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        return Unreadable(describe_invalid(error))
    except (OSError, ValueError) as error:
        return Unreadable(f"it is not readable TOML: {error}")
    if not (traffic.default or traffic.candidate):
        return Unreadable("it names no default and no candidate: remove it for the highest version to answer")
    return traffic


def _is_misspelt(name: str) -> bool:
    path = Path(name.lower())
    stem = path.stem.removesuffix(".toml")
    return path.suffix in _SETTINGS_SUFFIXES and bool(difflib.get_close_matches(stem, ["traffic"], cutoff=0.85))
