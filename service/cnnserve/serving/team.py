"""What a server's workers tell each other, so that they change models together, and their supervisor."""

from collections.abc import Iterator, Mapping, Sequence

from cnnserve.serving.ledger import Key, Ledger

Version = tuple[str, str]  # a model's name, and its version

_JOINED, _EVER_JOINED, _HEARTBEATS = ("team:joined",), ("team:ever joined",), ("team:heartbeats",)
_HOLDS, _UNLOADED = "team:holds", "team:unloaded"


class Team:
    def __init__(self, own: Ledger, ledgers: Sequence[Ledger]) -> None:
        self.own, self.ledgers = own, ledgers
        self._posted: set[Version] = set()

    @staticmethod
    def of_one() -> Team:
        ledger = Ledger()
        return Team(ledger, [ledger])

    def post(self, serving: Mapping[Version, int], staged: Mapping[Version, int]) -> None:
        """Gives the stamps of the files that this worker has loaded and warmed."""
        self._posted |= {*serving, *staged}
        for version in self._posted:
            stamps = self.own.gauges((_HOLDS, *version), 2)
            stamps[0], stamps[1] = serving.get(version, 0), staged.get(version, 0)
        self.own.gauges(_JOINED)[0] = self.own.counters(_EVER_JOINED)[0] = 1

    def has_joined(self) -> bool:
        return bool(_value(self.own, _JOINED))

    def has_ever_joined(self) -> bool:
        """This worker, or one that it replaces."""
        return bool(_value(self.own, _EVER_JOINED))

    def beat(self) -> None:
        self.own.counters(_HEARTBEATS)[0] += 1

    def heartbeats(self) -> float:
        return _value(self.own, _HEARTBEATS)

    def all_hold(self, version: Version, stamp: int) -> bool:
        return all(stamp in stamps for stamps in self._stamps_by_worker(version))

    def any_holds(self, version: Version) -> bool:
        return any(any(stamps) for stamps in self._stamps_by_worker(version))

    def set_unloaded(self, name: str, unloaded: bool) -> None:
        """Orders are numbered, and the latest holds. An odd one unloads."""
        order = self._latest_order(name) + 1
        self.own.counters((_UNLOADED, name))[0] = order if order % 2 == unloaded else order + 1

    def is_unloaded(self, name: str) -> bool:
        return self._latest_order(name) % 2 == 1

    def _latest_order(self, name: str) -> int:
        return max(int(_value(ledger, (_UNLOADED, name))) for ledger in self.ledgers)

    def _stamps_by_worker(self, version: Version) -> Iterator[Sequence[float]]:
        for ledger in self.ledgers:
            if _value(ledger, _JOINED):
                yield ledger.get((_HOLDS, *version)) or ()


def _value(ledger: Ledger, key: Key) -> float:
    numbers = ledger.get(key)
    return float(numbers[0]) if numbers else 0
