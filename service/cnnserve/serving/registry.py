"""The models in service, kept in step with the models folder and with the other workers."""

import asyncio
import logging
import time
from dataclasses import dataclass

from cnnserve.engine.devices import Placement
from cnnserve.engine.loading import load_network
from cnnserve.errors import BadModelError, NotFoundError, UsageError
from cnnserve.logs import log
from cnnserve.serving.catalog import Catalog, Listing
from cnnserve.serving.file_sets import FileSet
from cnnserve.serving.metrics import WorkerMeters
from cnnserve.serving.route import Route
from cnnserve.serving.served_model import ServedModel
from cnnserve.serving.team import Team, Version
from cnnserve.serving.traffic import TRAFFIC_FILE, Traffic
from cnnserve.serving.triton_config import TritonConfig, read_triton_config
from cnnserve.settings import AppSettings

_RETRY_SECONDS = 0.25
_HAS_DEFAULT = 1  # stands where a stamp would, for a name's traffic file


@dataclass(frozen=True)
class Attempt:
    """What came of loading a version's latest files."""

    files: FileSet
    model: ServedModel | None = None
    failure: str | None = None


class Registry:
    def __init__(self, settings: AppSettings, placement: Placement, team: Team, meters: WorkerMeters) -> None:
        self._settings, self._placement, self._team, self._meters = settings, placement, team, meters
        self._catalog = Catalog(settings.models, settings.model_name)
        self._serving: dict[Version, Attempt] = {}
        self._pending: dict[Version, Attempt] = {}  # failed, or warm here and waiting for the other workers
        self._first_seen: dict[Version, tuple[int, float]] = {}  # the latest stamp, and when
        self._refreshing = asyncio.Lock()
        self._folder_is_away = False
        self.listing = Listing()
        self.routes: dict[str, Route] = {}
        self.failures: dict[Version, str] = {}  # a traffic file's stands under its name, in place of a version
        self.never_routed: set[str] = set()  # names that have had no default version since the start

    def start(self) -> None:
        while True:
            try:
                self.listing = self._catalog.scan()
            except OSError as error:
                raise UsageError(f"{self._catalog.source} cannot be read: {error.strerror}") from error
            for version, files in self._untried():
                self._record(version, self._load(version, files))
            self._promote()
            if not self._untried() and not self._lacks_what_others_serve():
                break
            time.sleep(_RETRY_SECONDS)
        if not self.routes and not any(self._team.is_unloaded(name) for name, _ in self.listing.files):
            reasons = [f"{attempt.files.path}: {attempt.failure}" for attempt in self._pending.values()]
            empty = f"{self._catalog.source} holds no NAME.onnx or NAME/VERSION/model.onnx"
            raise UsageError(reasons[0] if reasons else empty)
        self.never_routed = {name for name, route in self.routes.items() if route.default is None}
        self._tell_team()

    def route(self, name: str, version: str | None = None) -> Route:
        route = self.routes.get(name)
        if self._pending and (route is None or (version and version not in route.versions)):
            self._promote()  # another worker may be serving it already
            route = self.routes.get(name)
        if route:
            return route
        for (failed_name, _), reason in self.failures.items():
            if failed_name == name:
                raise NotFoundError(f"the model {name!r} failed to load: {reason}")
        raise NotFoundError(f"there is no model {name[:100]!r}: choose from {', '.join(list(self.routes)[:20])}")

    def find(self, name: str, version: str | None = None) -> ServedModel:
        return self.route(name, version).find(version)

    async def set_unloaded(self, name: str, unloaded: bool, patience: float) -> None:
        """Takes a model out of service in every worker, or puts it back. Returns once the others have followed."""
        await self.refresh()
        if not (versions := [version for version in self.listing.files if version[0] == name]):
            raise NotFoundError(f"the models folder holds no model {name[:100]!r}")
        self._team.set_unloaded(name, unloaded)
        await self.refresh()
        is_under_way = self._team.any_holds if unloaded else self._is_being_taken_up
        deadline = time.monotonic() + patience
        while any(map(is_under_way, versions)) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            await self.refresh()
        if not unloaded:
            self.route(name)

    async def refresh(self) -> None:
        async with self._refreshing:
            try:
                self.listing, self._folder_is_away = await asyncio.to_thread(self._catalog.scan), False
            except OSError as error:  # a volume that is away takes no model out of service
                if not self._folder_is_away:
                    log("the models folder cannot be read", logging.ERROR, reason=str(error))
                self._folder_is_away = True
                return
            if self._pending:
                self._promote()  # first, or what the others already serve could be dropped here for a newer file
            self._forget_what_is_gone()
            for version, files in self._untried():
                if self._has_settled(version, files):
                    self._record(version, await asyncio.to_thread(self._load, version, files))
            self._tell_team()
            self._promote()

    def _wanted(self) -> dict[Version, FileSet]:
        return {
            version: files for version, files in self.listing.files.items() if not self._team.is_unloaded(version[0])
        }

    def _untried(self) -> list[tuple[Version, FileSet]]:
        tried = {
            (version, each.files.stamp) for held in (self._serving, self._pending) for version, each in held.items()
        }
        return [(version, files) for version, files in self._wanted().items() if (version, files.stamp) not in tried]

    def _is_being_taken_up(self, version: Version) -> bool:
        return version in dict(self._untried()) or (version in self._pending and not self._pending[version].failure)

    def _has_settled(self, version: Version, files: FileSet) -> bool:
        stamp, since = self._first_seen.get(version, (None, 0.0))
        if stamp != files.stamp:
            stamp, since = self._first_seen[version] = files.stamp, time.monotonic()
        in_service = self._serving[version].files if version in self._serving else None
        return time.monotonic() - since >= files.seconds_to_wait(in_service, self._settings.settle_seconds)

    def _lacks_what_others_serve(self) -> bool:
        """A replacement worker takes no traffic until it can answer as the others do, who serve from memory."""
        unserved = [version for version in self._wanted() if version not in self._serving]
        unrouted = [(name, TRAFFIC_FILE) for name, route in self.routes.items() if route.default is None]
        return any(self._team.any_holds(version) for version in (*unserved, *unrouted))

    def _load(self, version: Version, files: FileSet) -> Attempt | None:
        """None if they changed as they were read."""
        try:
            attempt = Attempt(files, self._served_model(version, files))
        except BadModelError as error:
            attempt = Attempt(files, failure=str(error))
        return attempt if files.is_unchanged() else None

    def _served_model(self, version: Version, files: FileSet) -> ServedModel:
        if files.problem:
            raise BadModelError(files.problem)
        triton = read_triton_config(files.triton_folder) if files.triton_folder else TritonConfig()
        network = load_network(files.path, self._placement)
        replaced = self._serving[version].model if version in self._serving else None
        if replaced and replaced.network.card and not network.card:
            raise BadModelError("it has no card, but the file that it replaces has: is it all written?")
        return ServedModel(*version, network, triton, self._settings.limits, self._team.own)

    def _record(self, version: Version, attempt: Attempt | None) -> None:
        if attempt:
            self._pending[version] = attempt
            if attempt.failure:
                self._report(version, attempt.failure)

    def _report(self, version: Version, reason: str) -> None:
        self._meters.count_load_failure(version[0])
        log("cannot load", logging.ERROR, model=version[0], version=version[1], reason=reason)

    def _forget_what_is_gone(self) -> None:
        """Requests in flight hold their model, which is freed after the last of them."""
        stamps = {version: files.stamp for version, files in self._wanted().items()}
        self._pending = {
            version: each for version, each in self._pending.items() if each.files.stamp == stamps.get(version)
        }
        for version in self._serving.keys() - stamps:
            if retired := self._serving.pop(version).model:
                retired.meters.show(in_service=False)
                log("unloaded", model=retired.name, version=retired.version)

    def _tell_team(self) -> None:
        serving = {version: each.files.stamp for version, each in self._serving.items()}
        routed = {(name, TRAFFIC_FILE): _HAS_DEFAULT for name, route in self.routes.items() if route.default}
        self._team.post(
            serving | routed, {version: each.files.stamp for version, each in self._pending.items() if each.model}
        )

    def _promote(self) -> None:
        """Puts in service the pending models that every worker has."""
        for version, attempt in list(self._pending.items()):
            if (model := attempt.model) and self._team.all_hold(version, attempt.files.stamp):
                if version in self._serving and (replaced := self._serving[version].model):
                    replaced.meters.show(in_service=False)
                self._serving[version] = self._pending.pop(version)
                model.meters.show(in_service=True)
                self._meters.expect_requests(model.name)
                device, precision = model.network.placement.device, model.network.precision
                log("loaded", model=model.name, version=model.version, device=device, precision=precision)
        self.routes = {name: self._route_for(name) for name in sorted({name for name, _ in self._serving})}
        self.never_routed &= {name for name, route in self.routes.items() if route.default is None}
        self._show_failures()

    def _route_for(self, name: str) -> Route:
        """The one in use if nothing has changed, since its shadow keeps count of what it holds."""
        versions = {number: each.model for (own, number), each in self._serving.items() if own == name and each.model}
        wanted, in_use = self.listing.traffic.get(name) or Traffic(), self.routes.get(name)
        if in_use and (in_use.versions, in_use.wanted) == (versions, wanted):
            return in_use
        return Route(name, versions, wanted, in_use)

    def _show_failures(self) -> None:
        of_models = {version: each.failure for version, each in self._pending.items() if each.failure}
        of_traffic = {(name, TRAFFIC_FILE): route.problem for name, route in self.routes.items() if route.problem}
        for version, reason in of_traffic.items() - self.failures.items():
            self._report(version, reason)
        failed_before, self.failures = self.failures, of_models | of_traffic
        failing = {name for name, _ in self.failures}
        for name in {*self.routes, *failing, *(name for name, _ in failed_before)}:
            self._meters.show_load_failing(name, name in failing)
