"""The figures of docs/models.md that no card holds: python -m benchmarks.quality --data DIR"""

import argparse
from pathlib import Path

import numpy as np

import cnnserve
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.discover import open_dataset
from cnnserve_training.data.heartbeats import MITDB_RECORDS
from tests.support.handwriting import ALTERATIONS
from tests.support.heartbeats import score_records
from tests.support.paper_photos import SCENES
from tests.support.server import Server

_OTHER_DATA = {"mnist": "fashion-mnist", "fashion-mnist": "mnist", "cifar10": "fashion-mnist"}
_COUNT = 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data, random = parser.parse_args().data, np.random.default_rng(0)
    tests = {name: open_dataset(data, name, DataOptions()).parts["test"] for name in _OTHER_DATA}
    noise = random.integers(0, 256, (_COUNT, 32, 32, 3), np.uint8)
    for name, other in _OTHER_DATA.items():
        model = cnnserve.load(name)
        for what, pictures in (("uniform noise", noise), (other, tests[other].items[:_COUNT])):
            share = np.mean([result.uncertain for result in model.predict_many(pictures)])
            print(f"{name} is uncertain on {share:.1%} of {what}")

    model, step = cnnserve.load("mnist"), len(tests["mnist"].items) // _COUNT
    for name, alter in ({"unchanged": lambda digit, _: digit} | ALTERATIONS | SCENES).items():
        labels = [model.predict(alter(digit, random)).label for digit in tests["mnist"].items[::step]]
        print(f"digits, {name}: {np.mean(np.array(labels) == tests['mnist'].labels[::step]):.2%}")

    with Server() as server:
        found = score_records(server.client, [data / f"mitdb/{record}.hea" for record in MITDB_RECORDS["test"]])
    print("DS2 through HTTP:", {name: np.round(100 * np.array(each), 2).tolist() for name, each in found.items()})


if __name__ == "__main__":
    main()
