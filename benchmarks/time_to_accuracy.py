"""Our loop beside a conventional one, on the same network: python -m benchmarks.time_to_accuracy RECIPE --data DIR

Ours runs the recipe for --epochs. The conventional loop (DataLoader, per-sample transforms, float32, Adam) then
runs until it has the same validation accuracy, or has taken --patience times as long.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

from cnnserve.inputs.options import DEFAULT_OPTIONS
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.discover import open_dataset
from cnnserve_training.data.examples import Examples, make_examples
from cnnserve_training.data.split import held_out
from cnnserve_training.fitting.checkpoint import Checkpoint
from cnnserve_training.fitting.hardware import training_hardware
from cnnserve_training.fitting.learner import Learner
from cnnserve_training.fitting.loop import fit
from cnnserve_training.network.builder import build_network
from cnnserve_training.recipe import Recipe, load_recipe


class Pictures(torch.utils.data.Dataset):
    def __init__(self, examples: Examples, steps: list[object]) -> None:
        self._pixels, self._targets = examples.rows[:].transpose(0, 2, 3, 1).squeeze().copy(), examples.targets
        self._transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self._targets)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self._transform(Image.fromarray(self._pixels[index])), self._targets[index]


def conventional(
    recipe: Recipe, train: Examples, validation: Examples, target: float, most_seconds: float
) -> tuple[float, float]:
    """Its best validation accuracy, and the seconds that it ran."""
    started, best = time.perf_counter(), 0.0
    plain = [transforms.ToTensor(), transforms.Normalize(recipe.input.mean, recipe.input.std)]
    changes = [transforms.RandomCrop(recipe.input.height, recipe.augment.shift)] * bool(recipe.augment.shift)
    changes += [transforms.RandomHorizontalFlip()] * recipe.augment.flip
    batches = torch.utils.data.DataLoader(Pictures(train, changes + plain), 64, shuffle=True, drop_last=True)
    checks = torch.utils.data.DataLoader(Pictures(validation, plain), 256)
    network = build_network(recipe.layers, recipe.input.shape, recipe.classes)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.7)
    while best < target and time.perf_counter() - started < most_seconds:
        network.train()
        for inputs, targets in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(inputs), targets).backward()
            optimizer.step()
        schedule.step()
        network.eval()
        with torch.no_grad():
            best = max(
                best,
                sum(int((network(inputs).argmax(1) == targets).sum()) for inputs, targets in checks) / len(validation),
            )
    return best, time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--examples", type=int, help="train on no more than this many")
    parser.add_argument("--target", type=float, help="the accuracy to reach (default: ours)")
    parser.add_argument("--patience", type=float, default=4)
    options = parser.parse_args()
    recipe = load_recipe(options.recipe)
    recipe = recipe.with_training(epochs=options.epochs or recipe.training.epochs)
    dataset = open_dataset(options.data, recipe.data, DataOptions())
    whole = make_examples(recipe.input, dataset.parts["train"], dataset.class_names(), DEFAULT_OPTIONS)
    held = held_out(whole.targets, whole.groups, recipe.training.validation_share, 0)
    train, validation = (
        whole.where(~held & (np.arange(len(whole)) < (options.examples or len(whole)))),
        whole.where(held),
    )

    torch.manual_seed(0)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # the first optimiser pays for torch's lazy imports
    with tempfile.TemporaryDirectory() as folder, training_hardware() as hardware:
        started = time.perf_counter()
        network = build_network(recipe.layers, recipe.input.shape, recipe.classes)
        learner = Learner(network, recipe, train, validation, hardware, 0)
        reached = fit([learner], Checkpoint(Path(folder, "run"), "", ""))[-1].validation_accuracy
        ours = time.perf_counter() - started
    best, theirs = conventional(recipe, train, validation, options.target or reached, options.patience * ours)
    print(
        f"cnnserve: {reached:.2%} in {ours:.1f} s. "
        f"Conventional: {best:.2%} in {theirs:.1f} s, {theirs / ours:.1f}x as long"
    )


if __name__ == "__main__":
    main()
