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

_COUNT = 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data, random = parser.parse_args().data, np.random.default_rng(0)
    test = open_dataset(data, "mnist", DataOptions()).parts["test"]
    model, step = cnnserve.load("mnist"), len(test.items) // _COUNT
    for name, alter in ({"unchanged": lambda digit, _: digit} | ALTERATIONS | SCENES).items():
        labels = [model.predict(alter(digit, random)).label for digit in test.items[::step]]
        print(f"digits, {name}: {np.mean(np.array(labels) == test.labels[::step]):.2%}")

    with Server() as server:
        found = score_records(server.client, [data / f"mitdb/{record}.hea" for record in MITDB_RECORDS["test"]])
    print("DS2 through HTTP:", {name: np.round(100 * np.array(each), 2).tolist() for name, each in found.items()})


if __name__ == "__main__":
    main()
