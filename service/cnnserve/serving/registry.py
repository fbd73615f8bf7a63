"""The models in service, kept in step with the models folder and with the other workers."""

import asyncio
import logging
import random
import time
from dataclasses import dataclass, field
from pathlib import Path

from cnnserve.errors import BadModelError, NotFoundError, UsageError
from cnnserve.limits import Limits
from cnnserve.logs import log
from cnnserve.metrics import LOAD_FAILING, LOAD_FAILURES
from cnnserve.runtime.board import Board
from cnnserve.runtime.catalog import Key, ModelFile, Traffic, TritonConfig, read_traffic, read_triton_config, scan
from cnnserve.runtime.model import Model, load_model
from cnnserve.runtime.predictor import Predictor
from cnnserve.runtime.session import Placement

_TRAFFIC = "traffic.toml"  # stands where a version would, in the list of failures


@dataclass
class Loaded:
    stamp: str
    predictor: Predictor
    triton: TritonConfig


@dataclass(frozen=True)
class Failure:
    stamp: str
    reason: str


@dataclass
class Route:
    """All the versions of one name."""

    versions: dict[str, Loaded]
    default: Predictor
    traffic: Traffic = field(default_factory=Traffic)
    candidate: Predictor | None = None


class Registry:
    def __init__(self, source: Path, placement: Placement, limits: Limits, board: Board) -> None:
        self._source, self._placement, self._limits, self._board = source, placement, limits, board
        self._serving: dict[Key, Loaded] = {}
        self._staged: dict[Key, Loaded] = {}  # warm here, and waiting for the other workers
        self._refreshing = asyncio.Lock()
        self._traffic: dict[str, Traffic] = {}
        self.files: dict[Key, ModelFile] = {}
        self.failures: dict[Key, Failure] = {}
        self.routes: dict[str, Route] = {}

    def start(self) -> None:
        while True:
            try:
                self.files = scan(self._source)
            except OSError as error:
                raise UsageError(f"{self._source} cannot be read: {error.strerror}") from error
            for key, file in self._changed():
                self._stage(key, file, self._load(file))
            # A replacement worker takes no traffic while it lacks a model that the others still serve from memory.
            lacking = tuple("/".join([*key, ""]) for key in self.failures if key in self.files)
            if not any(stamp.startswith(lacking) for stamp in self._board.ready_anywhere()):
                break
            time.sleep(0.5)
        self._settle(alone=True)
        if not self.routes and not self._board.unloaded():
            reasons = [f"{self.files[key].path}: {failure.reason}" for key, failure in self.failures.items()]
            raise UsageError(reasons[0] if reasons else f"{self._source} holds no NAME.onnx or NAME/VERSION/model.onnx")

    def find(self, name: str, version: str | None = None) -> Loaded:
        route = self.routes.get(name)
        if self._staged and (route is None or (version and version not in route.versions)):
            self._promote()  # another worker may be serving it already
            route = self.routes.get(name)
        if route is None:
            failed = next((failure.reason for key, failure in self.failures.items() if key[0] == name), None)
            raise NotFoundError(
                f"the model {name!r} failed to load: {failed}"
                if failed
                else f"there is no model {name[:100]!r}: choose from {', '.join(list(self.routes)[:20])}"
            )
        if (loaded := route.versions.get(version or route.default.version)) is None:
            raise NotFoundError(
                f"{name!r} has no version {str(version)[:20]!r}: choose from {', '.join(route.versions)}"
            )
        return loaded

    def choose(self, name: str, version: str | None) -> tuple[Loaded, Predictor | None]:
        """Who answers a request, and who shadows it."""
        loaded = self.find(name, version)
        route = self.routes[name]
        if version or route.candidate is None:
            return loaded, None
        if random.random() < route.traffic.share:
            return route.versions[route.candidate.version], None
        return loaded, route.candidate if route.traffic.shadow else None

    async def set_unloaded(self, name: str, unloaded: bool, patience: float) -> None:
        """Takes a model out of service in every worker, or puts it back. Returns once the others have followed."""
        await self.refresh()
        if not (stamps := {file.stamp for key, file in self.files.items() if key[0] == name}):
            raise NotFoundError(f"the models folder holds no model {name[:100]!r}")
        self._board.set_unloaded(name, unloaded)
        await self.refresh()
        for _ in range(int(patience / 0.05)):
            pending = self._board.ready_anywhere() & stamps if unloaded else any(key[0] == name for key in self._staged)
            if not pending:
                break
            await asyncio.sleep(0.05)
            self._promote()
        if not unloaded:
            self.find(name)

    async def refresh(self) -> None:
        async with self._refreshing:
            try:
                before, self.files = self.files, await asyncio.to_thread(scan, self._source)
            except OSError:
                return  # a volume that is away for a moment takes no model out of service
            for key, file in self._changed():
                self._stage(key, file, await asyncio.to_thread(self._load, file))
            # A file must be missing twice running, so that deleting and then copying leaves no gap.
            unloaded = self._board.unloaded()
            for key in {*self._serving, *self._staged, *self.failures}:
                if key[1] != _TRAFFIC and (key[0] in unloaded or not (key in self.files or key in before)):
                    self._retire(key)
            self._settle(alone=False)

    def _changed(self) -> list[tuple[Key, ModelFile]]:
        unloaded = self._board.unloaded()
        known = {each.stamp for each in (*self._serving.values(), *self._staged.values())}
        known |= {failure.stamp for failure in self.failures.values()}
        return [(key, file) for key, file in self.files.items() if file.stamp not in known and key[0] not in unloaded]

    def _load(self, file: ModelFile) -> tuple[Model, TritonConfig] | str:
        """Or the reason why not."""
        try:
            return load_model(file.path, self._placement), read_triton_config(file.path)
        except BadModelError as error:
            return str(error)

    def _stage(self, key: Key, file: ModelFile, found: tuple[Model, TritonConfig] | str) -> None:
        if isinstance(found, str):
            self._fail(key, Failure(file.stamp, found))
        elif not found[0].card and key in self._serving and self._serving[key].predictor.model.card:
            self._fail(
                key, Failure(file.stamp, "it has no card, but the file that it replaces has: is it all written?")
            )
        else:
            self.failures.pop(key, None)
            predictor = Predictor(*key, found[0], self._limits, self._placement.threads)
            self._staged[key] = Loaded(file.stamp, predictor, found[1])

    def _settle(self, alone: bool) -> None:
        self._read_traffic()
        self._board.post(sorted(each.stamp for each in (*self._serving.values(), *self._staged.values())))
        self._promote(alone)

    def _fail(self, key: Key, failure: Failure) -> None:
        if self.failures.get(key) != failure:
            self.failures[key] = failure
            LOAD_FAILURES.labels(key[0]).inc()
            log("cannot load", logging.ERROR, model=key[0], version=key[1], reason=failure.reason)

    def _retire(self, key: Key) -> None:
        """Requests in flight hold their predictor, which is freed after the last of them."""
        self._staged.pop(key, None)
        if self.failures.pop(key, None):
            LOAD_FAILING.labels(key[0]).set(0)
        if retired := self._serving.pop(key, None):
            retired.predictor.meters.show(in_service=False)
            log("unloaded", model=key[0], version=key[1])

    def _read_traffic(self) -> None:
        loaded = {*self._serving, *self._staged}
        for name in {key[0] for key in loaded} | {key[0] for key in self.failures if key[1] == _TRAFFIC}:
            try:
                traffic = read_traffic(self._source / name)
                if absent := [
                    each for each in (traffic.default, traffic.candidate) if each and (name, each) not in loaded
                ]:
                    self._traffic.setdefault(name, traffic)
                    raise BadModelError(f"version {absent[0]} is not loaded")
                self._traffic[name] = traffic
                self._retire((name, _TRAFFIC))
            except BadModelError as error:
                self._fail((name, _TRAFFIC), Failure("", str(error)))

    def _promote(self, alone: bool = False) -> None:
        ready = self._board.ready_everywhere() if self._staged else set()
        for key, loaded in list(self._staged.items()):
            if alone or loaded.stamp in ready:
                if replaced := self._serving.get(key):
                    replaced.predictor.meters.show(in_service=False)
                self._serving[key] = self._staged.pop(key)
                model = loaded.predictor.model
                loaded.predictor.meters.show(in_service=True)
                log("loaded", model=key[0], version=key[1], device=model.device, precision=model.precision)
        self.routes = {name: self._route(name) for name in sorted({key[0] for key in self._serving})}
        failing = {key[0] for key in self.failures}
        for name in {*self.routes, *failing}:
            LOAD_FAILING.labels(name).set(name in failing)

    def _route(self, name: str) -> Route:
        numbers = sorted((key[1] for key in self._serving if key[0] == name), key=int)
        versions = {number: self._serving[name, number] for number in numbers}
        traffic = self._traffic.get(name) or Traffic()
        settled = [number for number in numbers if number != traffic.candidate] or numbers
        default = versions[traffic.default if traffic.default in versions else settled[-1]].predictor
        candidate = versions.get(traffic.candidate or "")
        return Route(versions, default, traffic, candidate.predictor if candidate else None)
