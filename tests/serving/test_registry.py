"""Registries in one process, sharing ledgers as workers do."""

import asyncio

import pytest

from cnnserve.engine.devices import Placement
from cnnserve.errors import NotFoundError, UsageError
from cnnserve.serving.ledger import Ledger
from cnnserve.serving.metrics import WorkerMeters
from cnnserve.serving.registry import Registry
from cnnserve.serving.team import Team
from cnnserve.settings import AppSettings
from tests.support.models import model_bytes, put
from tests.support.server import DIGIT

A, B = model_bytes(0), model_bytes(1)


def started(folder, count=1, **settings):
    memories, registries = [bytearray(2**18) for _ in range(count)], []
    for place in range(count):
        ledgers = [Ledger(memory) for memory in memories]
        team = Team(ledgers[place], ledgers)
        registries.append(Registry(AppSettings(models=folder, **settings), Placement(), team, WorkerMeters(team.own)))
        registries[-1].start()
    return registries


def refresh(*registries):
    for registry in registries:
        asyncio.run(registry.refresh())


def label(registry, name="m", version=None):
    model, _ = registry.route(name, version).choose(version)
    return model.classifier.predict(DIGIT).label


def test_the_highest_version_answers_unless_one_is_named(tmp_path):
    put(tmp_path / "m/9/model.onnx", A)
    put(tmp_path / "m/10/model.onnx", B)
    [registry] = started(tmp_path)
    assert (label(registry), label(registry, version="9")) == ("b", "a")
    with pytest.raises(NotFoundError, match="choose from 9, 10"):
        label(registry, version="8")
    with pytest.raises(NotFoundError, match="choose from m"):
        label(registry, "other")


def test_a_new_file_waits_for_every_worker(tmp_path):
    put(tmp_path / "m.onnx", A)
    first, second = started(tmp_path, 2)
    put(tmp_path / "m.onnx", B)
    refresh(first, first, first)
    assert (label(first), label(second)) == ("a", "a")
    refresh(second, second, first)
    assert (label(first), label(second)) == ("b", "b")


def test_a_new_name_that_one_worker_serves_is_found_by_all(tmp_path):
    put(tmp_path / "m.onnx", A)
    first, second = started(tmp_path, 2)
    put(tmp_path / "new.onnx", B)
    refresh(first, first)
    with pytest.raises(NotFoundError):
        label(first, "new")
    refresh(second, second)
    assert (label(second, "new"), label(first, "new")) == ("b", "b")


def test_an_unchanged_file_is_loaded_once_and_a_bad_one_leaves_it_serving(tmp_path):
    put(tmp_path / "m.onnx", A)
    [registry] = started(tmp_path)
    serving = registry.find("m")
    refresh(registry, registry)
    put(tmp_path / "m.onnx", b"corrupt")
    refresh(registry, registry)
    assert registry.find("m") is serving
    assert "cannot load it" in registry.failures["m", "1"]


def test_a_file_must_be_missing_twice_running(tmp_path):
    put(tmp_path / "m.onnx", A)
    [registry] = started(tmp_path)
    (tmp_path / "m.onnx").unlink()
    refresh(registry)
    assert label(registry) == "a"
    refresh(registry)
    assert registry.routes == {}


def test_the_latest_order_to_unload_or_load_holds_for_all(tmp_path):
    put(tmp_path / "m.onnx", A)
    first, second = started(tmp_path, 2)
    asyncio.run(first.set_unloaded("m", True, patience=0))
    refresh(second)
    assert (first.routes, second.routes) == ({}, {})
    with pytest.raises(NotFoundError):  # the other worker has yet to follow
        asyncio.run(second.set_unloaded("m", False, patience=0))
    refresh(first)
    assert (label(first), label(second)) == ("a", "a")


def test_a_start_with_nothing_to_serve_names_the_cause(tmp_path):
    with pytest.raises(UsageError, match=r"holds no NAME\.onnx"):
        started(tmp_path)
    put(tmp_path / "m.onnx", b"corrupt")
    with pytest.raises(UsageError, match=r"m\.onnx: ONNX Runtime cannot load it"):
        started(tmp_path)
