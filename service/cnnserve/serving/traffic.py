"""Which of a model's versions answers a request, and which shadows it."""

import random
import tomllib
from pathlib import Path

from pydantic import ConfigDict, ValidationError

from cnnserve.card import Share, Strict
from cnnserve.errors import BadModelError, NotFoundError, describe_invalid
from cnnserve.serving.served_model import ServedModel
from cnnserve.serving.shadow import Shadow


class Traffic(Strict):
    """NAME/traffic.toml: which version answers callers who name none."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    default: str | None = None
    candidate: str | None = None
    share: Share = 0
    shadow: bool = False


def read_traffic(folder: Path) -> Traffic:
    try:
        return Traffic.model_validate(tomllib.loads((folder / "traffic.toml").read_text(encoding="utf-8-sig")))
    except (FileNotFoundError, NotADirectoryError):
        return Traffic()
    except ValidationError as error:
        raise BadModelError(describe_invalid(error)) from error
    except (OSError, ValueError) as error:
        raise BadModelError(f"it is not readable TOML: {error}") from error


class Route:
    """All the versions of one name that are in service."""

    def __init__(self, versions: dict[str, ServedModel], traffic: Traffic) -> None:
        self.versions = {number: versions[number] for number in sorted(versions, key=int)}
        self.traffic = traffic
        settled = [number for number in self.versions if number != traffic.candidate] or list(self.versions)
        self.default = versions[traffic.default if traffic.default in versions else settled[-1]]
        self.candidate = versions.get(traffic.candidate or "")
        self._shadow = Shadow(self.candidate) if self.candidate and traffic.shadow else None

    def find(self, version: str | None) -> ServedModel:
        if not version:
            return self.default
        if version not in self.versions:
            known = ", ".join(self.versions)
            raise NotFoundError(f"{self.default.name!r} has no version {version[:20]!r}: choose from {known}")
        return self.versions[version]

    def choose(self, version: str | None) -> tuple[ServedModel, Shadow | None]:
        if version or self.candidate is None:
            return self.find(version), None
        if random.random() < self.traffic.share:
            return self.candidate, None
        return self.default, self._shadow
