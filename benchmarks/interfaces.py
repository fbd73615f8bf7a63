"""Every feature through every interface, on small and large inputs: python -m benchmarks.interfaces --data DIR"""

import argparse
import base64
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import httpx
import numpy as np
import pillow_heif
import simplejpeg
import soundfile
from PIL import Image

from benchmarks.contenders import PEERS_FOLDER, Request, as_binary_tensor, as_json, post
from benchmarks.load import closed_loop
from benchmarks.processes import LOAD_CPU, SERVER_CPU, Server, send, start_cnnserve
from benchmarks.workloads import digits, model_file, phone_photo, photos
from cnnserve import load
from cnnserve.card import reference_inputs
from cnnserve.engine.loading import bundled_names, int8_path
from cnnserve.inputs.options import DEFAULT_OPTIONS
from cnnserve.inputs.signal.channels import Wanted
from cnnserve.inputs.signal.recordings import read_recording
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.discover import open_dataset
from cnnserve_training.data.examples import make_examples
from tests.support.handwriting import encoded
from tests.support.server import ROOT
from tests.support.signal_files import audio, npy

_MOST_MS_FOR_LOAD = 3
_PREDICT_MANY = """
import cnnserve, glob, sys
for result in cnnserve.load(sys.argv[1]).predict_many(glob.glob(sys.argv[2] + "/*/*"), top_k=1):
    result.label
"""
_PLAIN_LOOP = """
import pathlib, sys
from classifier import Classifier, from_file
classify = Classifier()
for path in sorted(pathlib.Path(sys.argv[1]).glob("*/*")):
    print(path, classify([from_file(path.read_bytes())])[0])
"""


def multipart(model: str, files: list[bytes]) -> Request:
    form = httpx.Request("POST", "http://127.0.0.1", files=[("file", each) for each in files])
    return Request(f"/v1/models/{model}/predict", form.read(), {"Content-Type": form.headers["content-type"]})


def in_base64(model: str, file: bytes) -> Request:
    return as_json(f"/v1/models/{model}/predict", {"image": base64.b64encode(file).decode()})


def as_tensors(name: str, model: str, *shape: int) -> Iterator[tuple[str, Request]]:
    tensor, path = np.random.default_rng(0).normal(size=shape).astype(np.float32), f"/v2/models/{model}/infer"
    yield f"{name}: /v2 binary", as_binary_tensor(path, "input", list(shape), "FP32", tensor.tobytes())
    listed = {"name": "input", "shape": shape, "datatype": "FP32", "data": tensor.ravel().tolist()}
    yield f"{name}: /v2 JSON", as_json(path, {"inputs": [listed]})


def requests(data: Path) -> Iterator[tuple[str, Request]]:
    some_digits, photo = list(islice(digits(data), 500, 756)), list(photos(data))[-1]
    digit, phone = some_digits[0], phone_photo(photo)
    yield "digit: PNG", post("lenet5", digit)
    yield "digit: multipart", multipart("lenet5", [digit])
    yield "digit: base64", in_base64("lenet5", digit)
    yield from as_tensors("digit", "lenet5", 1, 1, 28, 28)
    yield "256 digits: multipart", multipart("lenet5", some_digits)
    yield from as_tensors("256 digits", "lenet5", 256, 1, 28, 28)
    yield "`mnist`, with ink framing", post("mnist", digit)
    yield "`mnist`: phone photo", post("mnist", phone)
    yield "`mnist`: explain", post("mnist", digit, action="explain")
    yield "`cifar10`: 32x32 PNG", post("cifar10", encoded(Image.open(io.BytesIO(photo)).resize((32, 32)), "PNG"))
    yield "`alexnet`: photo", post("alexnet", photo)
    yield "ResNet-18: photo", post("resnet18", photo)
    yield from as_tensors("ResNet-18", "resnet18", 1, 3, 224, 224)
    yield "ResNet-18: 256 photos in a request", multipart("resnet18", [photo] * 256)
    yield "ResNet-18: 12 MP JPEG, multipart", multipart("resnet18", [phone])
    yield "ResNet-18: 12 MP JPEG, base64", in_base64("resnet18", phone)
    large = Image.open(io.BytesIO(phone))
    yield (
        "ResNet-18: 200 MP JPEG",
        post("resnet18", encoded(large.resize((16320, 12240), Image.Resampling.NEAREST), "JPEG")),
    )
    yield "ResNet-18: explain", post("resnet18", photo, action="explain")
    for samples in (2048, 204_800, 2_048_000):
        values = np.random.default_rng(0).random(samples).round(4)
        yield f"{samples:,} samples: JSON", post("amplitude", json.dumps({"signal": values.tolist()}).encode())
        yield f"{samples:,} samples: CSV", post("amplitude", "\n".join(map(str, values.tolist())).encode())
        yield f"{samples:,} samples: WAV", post("amplitude", audio(values))
        yield f"{samples:,} samples: NPY", post("amplitude", npy(values))
    lead = (read_recording(data / "mitdb/119.hea", Wanted(1, "MLII")).values[0, :648_000] * 200).astype(np.int16)
    for name, strip in (("10 seconds", lead[:3600]), ("30 minutes", lead), ("24 hours", np.tile(lead, 48))):
        yield f"ECG of {name}: NPY", post("ecg", npy(strip), "?sample_rate=360")
    table = "time (s),MLII\n" + "".join(f"{at / 360:.3f},{value}\n" for at, value in enumerate(lead.tolist()))
    yield "ECG of 30 minutes: CSV with times", post("ecg", table.encode())


def beside_bare_decoders(data: Path) -> Iterator[tuple[str, str, bytes, Callable[[bytes], object]]]:
    """A name, a model, a file, and the library call that reads that file and does nothing else."""
    phone = phone_photo(list(photos(data))[-1])
    large, at_an_eighth = Image.open(io.BytesIO(phone)), partial(simplejpeg.decode_jpeg, min_width=1, min_height=1)
    heic = (data / "formats/pillow-heif/arrow.heic").read_bytes()
    yield "12 MP JPEG", "resnet18", phone, at_an_eighth
    yield "12 MP progressive JPEG", "resnet18", encoded(large, "JPEG", quality=90, progressive=True), at_an_eighth
    yield "12 MP HEIC", "resnet18", heic, lambda file: pillow_heif.open_heif(file).data
    for name, picture in (("1.2 MP PNG", large.resize((1265, 949))), ("12 MP PNG", large)):
        yield (
            name,
            "resnet18",
            encoded(picture, "PNG", compress_level=1),
            lambda file: Image.open(io.BytesIO(file)).load(),
        )
    clip = (data / "spoken-digits/recordings/7_theo_3.wav").read_bytes()
    yield "a spoken digit: WAV", "spoken", clip, lambda file: soundfile.read(io.BytesIO(file), dtype="float32")
    column = "\n".join(map(str, np.random.default_rng(1).random(2048).round(4).tolist())).encode()
    yield "2,048 samples: CSV", "amplitude", column, lambda file: np.loadtxt(io.BytesIO(file))


def quickest_ms(work: Callable[[], object]) -> float:
    """On the server's core."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {SERVER_CPU})
    seconds = min(timeit.repeat(work, number=1, repeat=5))
    os.sched_setaffinity(0, before)
    return 1000 * seconds


def refusals() -> Iterator[tuple[str, Request]]:
    yield "21 million samples: JSON", post("amplitude", b'{"signal":[' + b"0," * 21_000_000 + b"0]}")
    yield "21 million samples: CSV", post("amplitude", b"0\n" * 21_000_000)
    yield "a 144 MP PNG", post("resnet18", encoded(Image.new("1", (12_000, 12_000)), "PNG"))
    yield "100,000 items", as_json("/v1/models/mnist/predict", {"images": [""] * 100_000})


def median_ms(server: Server, request: Request, status: int = 200) -> float:
    connection, times = server.connect(), []
    while len(times) < 2 or (sum(times[1:]) < 0.4 and len(times) < 500):
        started = time.perf_counter()
        answer = send(connection, request)
        times.append(time.perf_counter() - started)
        assert answer[0] == status, answer
    return 1000 * statistics.median(times[1:])


def command_seconds(*command: object, **options: object) -> float:
    started = time.perf_counter()
    subprocess.run([*map(str, command)], check=True, capture_output=True, **options)
    return time.perf_counter() - started


def loading_seconds(model: Path, folder: Path) -> float:
    spec, started = load(model).card.input, time.perf_counter()
    dataset = open_dataset(folder, None, DataOptions())
    for part in dataset.parts.values():
        make_examples(spec, part, dataset.class_names(), DEFAULT_OPTIONS)
    return time.perf_counter() - started


def over_http(data: Path, models: Path) -> Iterator[tuple[str, str]]:
    digit = [(post("lenet5", body), None) for body in islice(digits(data), 64)]
    with start_cnnserve(models) as server:
        server.first_answer(digit[0][0])
        started = time.perf_counter()
        assert send(server.connect(), post("ecg", (ROOT / "examples/ecg.csv").read_bytes()))[0] == 200
        yield "a worker's first ECG", f"{1000 * (time.perf_counter() - started):.0f} ms"
        for name, model, file, decode in beside_bare_decoders(data):
            ours = load(models / f"{model}.onnx", threads=1)
            row = reference_inputs(0, 1, ours.card.input.shape)
            bare = quickest_ms(partial(decode, file)), quickest_ms(partial(ours.network.run, row))
            served, called = median_ms(server, post(model, file)), quickest_ms(partial(ours.predict, file))
            yield name, f"{served:.3g} ms; from Python {called:.3g}; bare decoder {bare[0]:.3g}, network {bare[1]:.3g}"
        for name, request in requests(data):
            figure = f"{(lone := median_ms(server, request)):,.2f} ms"
            if lone < _MOST_MS_FOR_LOAD:  # alone, so small a request mostly times the client
                figure += f"; {1e6 / closed_loop(server.port, [(request, None)], 32, 2).per_second:,.0f} µs under load"
            yield name, figure
        for name, request in refusals():
            yield f"refusing {name}", f"{median_ms(server, request, 413):,.0f} ms"
        with ThreadPoolExecutor() as pool:
            under_load = pool.submit(closed_loop, server.port, digit, 32, 2)
            time.sleep(0.5)
            yield "a scrape under full load", f"{median_ms(server, Request('/metrics', b'')):.0f} ms"
            under_load.result()
    yield (
        "digits under load, all uncertain, with capture on",
        f"{throughput_while_capturing(models):.0%} of the rate without",
    )
    photo = [(post("resnet18", body), None) for body in photos(data)]
    for workers, cpus in (("one worker", [SERVER_CPU]), ("two workers", [SERVER_CPU, LOAD_CPU])):
        with start_cnnserve(models / "resnet18.onnx", cpus=cpus) as server:
            server.first_answer(photo[0][0])
            time.sleep(1)
            yield (
                f"ResNet-18 on {workers}",
                f"{closed_loop(server.port, photo, 32, 9).per_second:.0f} a second",
            )


def throughput_while_capturing(models: Path) -> float:
    noise = np.random.default_rng(0).integers(0, 256, (512, 28, 28), np.uint8)
    cases = [(post("lenet5", encoded(Image.fromarray(each), "PNG")), None) for each in noise]
    rates: dict[bool, list[float]] = {False: [], True: []}
    for capturing in (False, True) * 3:
        with (
            tempfile.TemporaryDirectory() as kept,
            start_cnnserve(models / "lenet5.onnx", *["--capture", kept] * capturing) as server,
        ):
            server.first_answer(cases[0][0])
            rates[capturing].append(closed_loop(server.port, cases, 32, 2).per_second)
            assert any(Path(kept).rglob("*.png")) == capturing
    return statistics.median(rates[True]) / statistics.median(rates[False])


def on_the_command_line(data: Path, models: Path, folder: Path) -> Iterator[tuple[str, str]]:
    cnnserve = Path(sys.executable).with_name("cnnserve")
    yield "`--help`", f"{min(command_seconds(cnnserve, '--help') for _ in range(3)):.2f} s"
    some_photos = list(photos(data))
    for name, model, files in (
        ("digit", "lenet5", list(digits(data))),
        ("photo", "resnet18", some_photos * (300 // len(some_photos))),
    ):
        for number, content in enumerate(files):
            (own := folder / name / str(number % 10)).mkdir(parents=True, exist_ok=True)
            (own / f"{number}.img").write_bytes(content)
        settings = {
            "PEER_WORKLOAD": name,
            "PEER_PORT": "0",
            "PEER_BATCH": "1",
            "PEER_MODEL": str(models / f"{model}.onnx"),
        }
        looping = {"cwd": PEERS_FOLDER, "env": os.environ | settings}
        turns = [
            (
                command_seconds(sys.executable, "-c", _PLAIN_LOOP, folder / name, **looping),
                command_seconds(cnnserve, "predict", models / f"{model}.onnx", folder / name),
                command_seconds(sys.executable, "-c", _PREDICT_MANY, models / f"{model}.onnx", folder / name),
            )
            for _ in range(3)
        ]
        plain, ours, from_python = np.median(turns, axis=0)
        yield f"`predict` on {len(files):,} {name} files", f"{ours:.2f} s, {plain / ours:.1f}x a plain loop"
        yield "a script with `predict_many` on those files", f"{from_python:.2f} s"
        yield "loading those files for training", f"{loading_seconds(models / f'{model}.onnx', folder / name):.2f} s"
    for name, source in (
        ("10,000 PNG files in class folders", folder / "digit"),
        ("MNIST's IDX files", data / "mnist"),
    ):
        yield (
            f"`evaluate` on {name}",
            f"{command_seconds(cnnserve, 'evaluate', models / 'lenet5.onnx', '--data', source, '--json'):.2f} s",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data.resolve()
    with tempfile.TemporaryDirectory() as folder:
        (models := Path(folder, "models")).mkdir()
        for name in (*bundled_names(), "lenet5", "resnet18", "alexnet", "spoken"):
            for file in (file for file in (model_file(name, data), int8_path(model_file(name, data))) if file.exists()):
                shutil.copy(file, models)
        for rows in (over_http(data, models), on_the_command_line(data, models, Path(folder))):
            for name, figure in rows:
                print(f"| {name} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
