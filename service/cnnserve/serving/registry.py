"""The models in service, kept in step with the models folder and with the other workers."""

import asyncio
import logging
import time
from dataclasses import dataclass
from pathlib import Path

from cnnserve.engine.devices import Placement
from cnnserve.engine.loading import load_network
from cnnserve.errors import BadModelError, NotFoundError, UsageError
from cnnserve.limits import Limits
from cnnserve.logs import log
from cnnserve.serving.catalog import ModelFile, scan
from cnnserve.serving.metrics import WorkerMeters
from cnnserve.serving.served_model import ServedModel
from cnnserve.serving.team import Team, Version
from cnnserve.serving.traffic import Route, Traffic, read_traffic
from cnnserve.serving.triton_config import TritonConfig, read_triton_config

_TRAFFIC = "traffic.toml"  # stands where a version would, in the list of failures


@dataclass(frozen=True)
class Failure:
    stamp: int
    reason: str


class Registry:
    def __init__(self, source: Path, placement: Placement, limits: Limits, team: Team, meters: WorkerMeters) -> None:
        self._source, self._placement, self._limits = source, placement, limits
        self._team, self._meters = team, meters
        self._serving: dict[Version, ServedModel] = {}
        self._staged: dict[Version, ServedModel] = {}  # warm here, and waiting for the other workers
        self._traffic: dict[str, Traffic] = {}
        self._refreshing = asyncio.Lock()
        self.files: dict[Version, ModelFile] = {}
        self.failures: dict[Version, Failure] = {}
        self.routes: dict[str, Route] = {}

    def start(self) -> None:
        while True:
            try:
                self.files = scan(self._source)
            except OSError as error:
                raise UsageError(f"{self._source} cannot be read: {error.strerror}") from error
            for version, file in self._changed_files():
                self._stage(version, self._load(version, file))
            # A replacement worker takes no traffic while it lacks a model that the others still serve from memory.
            if not any(self._team.any_holds(version) for version in self.failures):
                break
            time.sleep(0.5)
        self._settle(starting=True)
        if not self.routes and not any(self._team.is_unloaded(name) for name, _ in self.files):
            reasons = [f"{self.files[version].path}: {failure.reason}" for version, failure in self.failures.items()]
            raise UsageError(reasons[0] if reasons else f"{self._source} holds no NAME.onnx or NAME/VERSION/model.onnx")

    def route(self, name: str, version: str | None = None) -> Route:
        route = self.routes.get(name)
        if self._staged and (route is None or (version and version not in route.versions)):
            self._promote()  # another worker may be serving it already
            route = self.routes.get(name)
        if route:
            return route
        for (failed_name, _), failure in self.failures.items():
            if failed_name == name:
                raise NotFoundError(f"the model {name!r} failed to load: {failure.reason}")
        raise NotFoundError(f"there is no model {name[:100]!r}: choose from {', '.join(list(self.routes)[:20])}")

    def find(self, name: str, version: str | None = None) -> ServedModel:
        return self.route(name, version).find(version)

    async def set_unloaded(self, name: str, unloaded: bool, patience: float) -> None:
        """Takes a model out of service in every worker, or puts it back. Returns once the others have followed."""
        await self.refresh()
        if not (versions := [version for version in self.files if version[0] == name]):
            raise NotFoundError(f"the models folder holds no model {name[:100]!r}")
        self._team.set_unloaded(name, unloaded)
        await self.refresh()
        is_pending = self._team.any_holds if unloaded else self._staged.__contains__
        deadline = time.monotonic() + patience
        while any(map(is_pending, versions)) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            self._promote()
        if not unloaded:
            self.find(name)

    async def refresh(self) -> None:
        async with self._refreshing:
            try:
                files_before, self.files = self.files, await asyncio.to_thread(scan, self._source)
            except OSError:
                return  # a volume that is away for a moment takes no model out of service
            for version, file in self._changed_files():
                self._stage(version, await asyncio.to_thread(self._load, version, file))
            for version in {*self._serving, *self._staged, *self.failures}:
                # A file must be missing twice running, so that deleting and then copying leaves no gap.
                is_gone = version not in self.files and version not in files_before
                if version[1] != _TRAFFIC and (is_gone or self._team.is_unloaded(version[0])):
                    self._retire(version)
            self._settle()

    def _changed_files(self) -> list[tuple[Version, ModelFile]]:
        changed = []
        for version, file in self.files.items():
            tried = [held[version].stamp for held in (self._serving, self._staged, self.failures) if version in held]
            if file.stamp not in tried and not self._team.is_unloaded(version[0]):
                changed.append((version, file))
        return changed

    def _load(self, version: Version, file: ModelFile) -> ServedModel | Failure:
        try:
            network = load_network(file.path, self._placement)
            triton = read_triton_config(file.path.parent.parent) if file.path.name == "model.onnx" else TritonConfig()
            triton.check(network)
        except BadModelError as error:
            return Failure(file.stamp, str(error))
        if not network.card and version in self._serving and self._serving[version].network.card:
            return Failure(file.stamp, "it has no card, but the file that it replaces has: is it all written?")
        return ServedModel(*version, file.stamp, network, triton, self._limits, self._team.own)

    def _stage(self, version: Version, loaded: ServedModel | Failure) -> None:
        if isinstance(loaded, Failure):
            self._fail(version, loaded)
        else:
            self.failures.pop(version, None)
            self._staged[version] = loaded

    def _fail(self, version: Version, failure: Failure) -> None:
        if self.failures.get(version) != failure:
            self.failures[version] = failure
            self._meters.count_load_failure(version[0])
            log("cannot load", logging.ERROR, model=version[0], version=version[1], reason=failure.reason)

    def _retire(self, version: Version) -> None:
        """Requests in flight hold their model, which is freed after the last of them."""
        self._staged.pop(version, None)
        if self.failures.pop(version, None):
            self._meters.show_load_failing(version[0], False)
        if retired := self._serving.pop(version, None):
            retired.meters.show(in_service=False)
            log("unloaded", model=retired.name, version=retired.version)

    def _settle(self, starting: bool = False) -> None:
        self._read_traffic()
        self._team.post(_stamps(self._serving), _stamps(self._staged))
        self._promote(starting)

    def _read_traffic(self) -> None:
        loaded = {*self._serving, *self._staged}
        for name in {name for name, _ in loaded} | {name for name, version in self.failures if version == _TRAFFIC}:
            try:
                traffic = read_traffic(self._source / name)
                for number in filter(None, (traffic.default, traffic.candidate)):
                    if (name, number) not in loaded:
                        self._traffic.setdefault(name, traffic)
                        raise BadModelError(f"version {number} is not loaded")
                self._traffic[name] = traffic
                self._retire((name, _TRAFFIC))
            except BadModelError as error:
                self._fail((name, _TRAFFIC), Failure(0, str(error)))

    def _promote(self, starting: bool = False) -> None:
        """Puts in service the staged models that every worker has."""
        for version, model in list(self._staged.items()):
            if starting or self._team.all_hold(version, model.stamp):
                if replaced := self._serving.get(version):
                    replaced.meters.show(in_service=False)
                self._serving[version] = self._staged.pop(version)
                model.meters.show(in_service=True)
                placed = {"device": model.network.placement.device, "precision": model.network.precision}
                log("loaded", logging.INFO, False, model=model.name, version=model.version, **placed)
        self.routes = {name: self._route_for(name) for name in sorted({name for name, _ in self._serving})}
        failing = {name for name, _ in self.failures}
        for name in {*self.routes, *failing}:
            self._meters.show_load_failing(name, name in failing)

    def _route_for(self, name: str) -> Route:
        """The one in use if nothing has changed, since its shadow keeps count of what it holds."""
        versions = {model.version: model for model in self._serving.values() if model.name == name}
        traffic, in_use = self._traffic.get(name) or Traffic(), self.routes.get(name)
        if in_use and (in_use.versions, in_use.traffic) == (versions, traffic):
            return in_use
        return Route(versions, traffic)


def _stamps(models: dict[Version, ServedModel]) -> dict[Version, int]:
    return {version: model.stamp for version, model in models.items()}
