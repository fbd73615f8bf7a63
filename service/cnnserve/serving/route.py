"""Which of a model's versions answers a request, and which shadows it."""

import random

from cnnserve.errors import NotFoundError, NotReadyError
from cnnserve.serving.served_model import ServedModel
from cnnserve.serving.shadow import Shadow
from cnnserve.serving.traffic import TRAFFIC_FILE, Traffic, Unreadable


class Route:
    """The versions of one name that are in service. None gets traffic because a file could not be read."""

    def __init__(
        self, name: str, versions: dict[str, ServedModel], wanted: Traffic | Unreadable, before: Route | None
    ) -> None:
        self.name, self.wanted = name, wanted
        self.versions = {number: versions[number] for number in sorted(versions, key=int)}
        self.problem = _problem(wanted, self.versions)
        # While the file cannot be followed, requests go where they went before, or else nowhere.
        self._traffic: Traffic | None = before._traffic if before else None
        if isinstance(wanted, Traffic) and (default := _default(wanted, list(self.versions))):
            self._traffic = wanted.model_copy(update={"default": default})
        traffic = self._traffic or Traffic()
        self.default = versions.get(traffic.default or "")
        self.candidate = versions.get(traffic.candidate or "") if self.default else None
        self._share = traffic.share
        self._shadow = Shadow(self.candidate) if self.candidate and traffic.shadow else None

    def find(self, version: str | None) -> ServedModel:
        if not version:
            if self.default is None:
                raise NotReadyError(f"{self.name!r} has no default version. Mend its {TRAFFIC_FILE}: {self.problem}")
            return self.default
        if version not in self.versions:
            raise NotFoundError(
                f"{self.name!r} has no version {version[:20]!r}: choose from {', '.join(self.versions)}"
            )
        return self.versions[version]

    def choose(self, version: str | None) -> tuple[ServedModel, Shadow | None]:
        if version or self.candidate is None:
            return self.find(version), None
        if random.random() < self._share:
            return self.candidate, None
        return self.find(None), self._shadow


def _default(traffic: Traffic, numbers: list[str]) -> str | None:
    if traffic.default:
        return traffic.default if traffic.default in numbers else None
    return next((number for number in reversed(numbers) if number != traffic.candidate), None)


def _problem(wanted: Traffic | Unreadable, versions: dict[str, ServedModel]) -> str | None:
    if isinstance(wanted, Unreadable):
        return wanted.reason
    for number in (wanted.default, wanted.candidate):
        if number and number not in versions:
            return f"version {number} is not loaded"
    return None if _default(wanted, list(versions)) else "no version is loaded but the candidate"
