import functools
import http.server
import tarfile
import threading

import pytest

from cnnserve.errors import UsageError
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.discover import open_dataset
from cnnserve_training.data.heartbeats import MITDB_RECORDS
from tests.support.commands import card_of, run


@pytest.fixture
def mirror(data, tmp_path, monkeypatch):
    folder = tmp_path / "mirror"
    folder.mkdir()
    with http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("CNNSERVE_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("CNNSERVE_CACHE", str(tmp_path / "cache"))
        yield folder
        server.shutdown()


@pytest.mark.parametrize(("name", "test_items"), [("mnist", 10_000), ("mitdb", 22)])
def test_downloads_are_checked_and_kept(data, mirror, name, test_items):
    (mirror / name).symlink_to(data / name)
    assert len(open_dataset(None, name, DataOptions()).parts["test"].items) == test_items
    (mirror / name).unlink()
    assert open_dataset(None, name, DataOptions()).name == name


def test_a_wrong_download_is_refused(data, mirror):
    (mirror / "mnist").symlink_to(data / "fashion-mnist")
    with pytest.raises(UsageError, match=r"`data`: MD5 hash"):
        open_dataset(None, "mnist", DataOptions())


def test_cifars_archive_is_read_as_it_comes(data, tmp_path):
    with tarfile.open(tmp_path / "cifar-10-binary.tar.gz", "w:gz", compresslevel=0) as archive:
        archive.add(data / "cifar10/cifar-10-batches-bin", "cifar-10-batches-bin")
    dataset = open_dataset(tmp_path, "cifar10", DataOptions())
    assert (dataset.parts["train"].items.shape, dataset.parts["test"].labels[:2]) == (
        (50_000, 32, 32, 3),
        ["cat", "ship"],
    )


def test_ecg_patients_are_never_shared():
    everyone = [record for part in MITDB_RECORDS.values() for record in part]
    assert len(everyone) == len(set(everyone)) == 44


def test_lenet5_reaches_its_figure(data, tmp_path):
    run("train", "lenet5", "--data", data, "--out", tmp_path / "m.onnx")
    assert card_of(tmp_path / "m.onnx")["quality"]["accuracy"] >= 0.992
