"""MNIST, Fashion-MNIST and CIFAR-10, in the forms in which their makers publish them."""

import gzip
import hashlib
import math
import tarfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.errors import UsageError
from cnnserve_training.data.cache import download
from cnnserve_training.data.dataset import Dataset, Part, Role

_IDX_FILES = [f"{part}-{what}-ubyte.gz" for part in ("train", "t10k") for what in ("images-idx3", "labels-idx1")]
_CIFAR_ARCHIVE = "cifar-10-binary.tar.gz"
DOWNLOADS = {
    "mnist": (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        _IDX_FILES,
        [
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ],
    ),
    "fashion-mnist": (
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        _IDX_FILES,
        [
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ],
    ),
    "cifar10": ("https://www.cs.toronto.edu/~kriz/", [_CIFAR_ARCHIVE], ["c32a1d4ab5d03f1284b67883e8d87530"]),
}
# Many data sets share MNIST's file names. These two are known by the SHA-256 of their test labels.
_KNOWN_IDX = {
    "ddeff807876a9661": (
        "mnist",
        None,
        "MNIST: Yann LeCun, Corinna Cortes and Christopher Burges, from NIST's handwriting samples",
    ),
    "3d0e6c6ea990b53b": (
        "fashion-mnist",
        ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"],
        "Fashion-MNIST: Han Xiao, Kashif Rasul and Roland Vollgraf, Zalando Research (MIT licence)",
    ),
}
_CIFAR_CREDIT = (
    "CIFAR-10: collected by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton. "
    "Krizhevsky, Learning Multiple Layers of Features from Tiny Images (2009)"
)


def download_published(name: str) -> Path:
    address, files, sums = DOWNLOADS[name]
    return download(name, address, {file: f"md5:{each}" for file, each in zip(files, sums, strict=True)})


def find_idx(folder: Path) -> Dataset | None:
    for place in (folder, folder / "raw"):  # torchvision keeps them in raw/
        if any(place.glob("t10k-images?idx3-ubyte*")):
            return _idx_dataset(place)
    return None


def _idx_dataset(folder: Path) -> Dataset:
    prefixes: dict[Role, str] = {"train": "train", "test": "t10k"}
    arrays = {
        role: (_read_idx(folder, f"{prefix}-images"), _read_idx(folder, f"{prefix}-labels"))
        for role, prefix in prefixes.items()
        if any(folder.glob(f"{prefix}-*"))
    }
    digest = hashlib.sha256(arrays["test"][1].tobytes()).hexdigest()[:16]
    name, classes, credit = _KNOWN_IDX.get(digest, (folder.resolve().name, None, None))
    parts = {role: _part(images, targets, classes) for role, (images, targets) in arrays.items()}
    return Dataset(name, "image", parts, classes, credit)


def _read_idx(folder: Path, stem: str) -> NDArray[np.uint8]:
    path = min((each for each in folder.glob(f"{stem}?idx?-ubyte*") if each.is_file()), default=None)
    if path is None:
        raise UsageError(f"{folder} lacks the IDX file {stem}-*")
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        axes = content[3]
        shape = np.frombuffer(content, ">u4", count=axes, offset=4).tolist()
        return np.frombuffer(content, np.uint8, count=math.prod(shape), offset=4 + 4 * axes).reshape(shape)
    except (OSError, EOFError, ValueError, IndexError, zlib.error) as error:
        raise UsageError(f"{path} is truncated or corrupt: {error}") from error


def find_cifar(path: Path) -> Dataset | None:
    for place in (path, path / "cifar-10-batches-bin"):
        if (place / "test_batch.bin").is_file():
            return _cifar_dataset({file.name: file.read_bytes() for file in place.iterdir() if file.is_file()})
    for place in (path, path / _CIFAR_ARCHIVE):
        if place.name == _CIFAR_ARCHIVE and place.is_file():
            with tarfile.open(place) as archive:
                members = {Path(member.name).name: archive.extractfile(member) for member in archive}
                return _cifar_dataset({name: file.read() for name, file in members.items() if file})
    if (path / "cifar-10-batches-py").is_dir() or (path / "batches.meta").is_file():
        raise UsageError(f"this is CIFAR-10's Python version, whose pickles are never loaded: use {_CIFAR_ARCHIVE}")
    return None


def _cifar_dataset(files: dict[str, bytes]) -> Dataset:
    def part(names: list[str]) -> Part:
        records = np.frombuffer(b"".join(files[name] for name in names), np.uint8).reshape(-1, 1 + 3 * 32 * 32)
        return _part(records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), records[:, 0], classes)

    try:
        classes = files["batches.meta.txt"].decode().split()
        train, test = part([f"data_batch_{number}.bin" for number in range(1, 6)]), part(["test_batch.bin"])
    except (KeyError, ValueError) as error:
        raise UsageError(f"this copy of CIFAR-10 is incomplete: {error}") from error
    return Dataset("cifar10", "image", {"train": train, "test": test}, classes, _CIFAR_CREDIT)


def _part(images: NDArray[Any], targets: NDArray[Any], classes: list[str] | None) -> Part:
    return Part(images, [classes[target] if classes else str(target) for target in targets.tolist()])
