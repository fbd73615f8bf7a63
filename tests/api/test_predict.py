import base64
import gzip
import io
import json
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from PIL import Image, ImageDraw, ImageFont

from cnnserve.http.schemas import Answer
from tests.inputs.test_images import png, save
from tests.support.server import DIGIT, ECG, SIGNAL, Server
from tests.support.signal_files import npy

BASE64 = base64.b64encode(DIGIT).decode()
QUIET, LOUD = np.random.default_rng(5).uniform(0, [[1], [20]], (2, 2048))


def printed(digit, side=60):
    page = Image.new("L", (side, side), 255)
    ImageDraw.Draw(page).text((side / 4, 0), str(digit), 0, ImageFont.load_default(side * 0.8))
    return save(page, "PNG")


def labels(response):
    assert response.status_code == 200, response.text
    return [result.label for result in Answer.model_validate(response.json(), extra="forbid").results]


def test_the_answers_shape(server):
    answer = server.predict("mnist", DIGIT).json()
    [result] = answer["results"]
    assert (answer["model"], answer["version"]) == ("mnist", "1")
    assert result == {**result["top"][0], "uncertain": False, "unfamiliar": False, "top": result["top"]}
    assert (result["label"], result["index"], len(result["top"])) == ("7", 7, 5)
    everything = [each["probability"] for each in server.result("mnist", DIGIT, params={"top_k": 99})["top"]]
    assert everything == sorted(everything, reverse=True)
    assert (len(everything), sum(everything)) == (10, pytest.approx(1, abs=1e-4))


def multipart(kind, header):
    body = b"--x y\r\n%b\r\n\r\n%b\r\n--x y--\r\n" % (header, DIGIT)
    return {"content": body, "headers": {"content-type": f'multipart/{kind}; boundary="x y"'}}


@pytest.mark.parametrize(
    "request_",
    [
        {"content": DIGIT, "headers": {"content-type": "application/x-www-form-urlencoded"}},
        {"content": DIGIT, "headers": {"content-type": "multipart/form-data"}},
        {"content": DIGIT, "headers": {"content-type": "application/json"}},
        {"content": [DIGIT[:50], DIGIT[50:]]},
        {"content": gzip.compress(DIGIT[:50]) + gzip.compress(DIGIT[50:]), "headers": {"content-encoding": "gzip"}},
        {"content": zlib.compress(DIGIT), "headers": {"content-encoding": "deflate"}},
        {"files": {"anything": ("seven.jpg", DIGIT, "text/plain")}, "data": {"submit": "Send"}},
        {"files": {"image": (None, DIGIT)}},
        {"files": {"file": ("seven.png", save(Image.open(io.BytesIO(DIGIT)).convert("RGB"), "HEIF"))}},
        {"json": {"image": BASE64, "id": 4}},
        {"json": {"images": [f"data:image/png;base64,{BASE64}"]}},
        multipart("mixed", b"Content-Type: image/png"),
        multipart("form-data", b'content-disposition: form-data; name=f; filename="f\xfcnf.png"'),
        multipart("form-data", b"Content-Disposition: attachment; filename=7.png; filename*=utf-8''7.png"),
    ],
    ids=range(14),
)
def test_every_body_form(server, request_):
    assert labels(server.predict("mnist", **request_)) == ["7"]


@pytest.mark.parametrize("count", [3, 700])
def test_results_keep_their_order(server, count):
    pictures = {digit: printed(digit) for digit in (2, 3, 5)}
    digits = np.random.default_rng(0).choice([2, 3, 5], count).tolist()
    assert labels(server.predict("mnist", files=[("f", ("", pictures[digit])) for digit in digits])) == [
        *map(str, digits)
    ]


def test_an_error_names_the_file_as_the_caller_did(server):
    assert "(größe.png)" in server.predict("mnist", files={"f": ("größe.png", DIGIT[:60])}).json()["error"]


def test_signals(server):
    assert labels(server.predict("amplitude", SIGNAL)) == ["high"]
    assert labels(server.predict("amplitude", json={"signal": QUIET.tolist()})) == ["low"]
    assert labels(server.predict("amplitude", json={"signals": [LOUD.tolist(), QUIET.tolist()]})) == ["high", "low"]
    assert labels(server.predict("amplitude", files={"a": npy(QUIET), "b": json.dumps(LOUD.tolist())})) == [
        "low",
        "high",
    ]


@pytest.mark.parametrize("repeats", [1, 300])
def test_a_long_signal_gets_windows_and_their_aggregate(server, repeats):
    result = server.result("amplitude", npy(np.tile(np.concatenate([LOUD, QUIET, LOUD]), repeats)))
    assert [window["label"] for window in result["windows"]] == ["high", "low", "high"] * repeats
    assert (result["label"], result["probability"]) == ("high", pytest.approx(2 / 3, abs=0.01))
    assert [(each["start"], each["end"]) for each in result["windows"][:2]] == [(0, 2048), (2048, 4096)]


def test_options_come_by_query_field_or_json(server):
    both = np.concatenate([LOUD, QUIET])
    for request in (
        {"content": npy(both), "params": {"hop": 1024}},
        {"files": {"f": npy(both)}, "data": {"hop": "1024"}},
        {"json": {"signal": both.tolist(), "hop": 1024}},
    ):
        assert len(server.result("amplitude", **request)["windows"]) == 3


def test_ecg_beats_in_any_unit_and_polarity(server):
    result = server.result("ecg", ECG)
    assert "".join(beat["label"] for beat in result["windows"]) == "NNNNNNNVNNNNNN"
    assert (result["sample_rate"], result["uncertain"]) == (pytest.approx(250), False)
    assert abs(result["windows"][0]["peak"] - 0.6 * 250) <= 3
    lead = np.loadtxt(io.BytesIO(ECG), delimiter=",", skiprows=1)[:, 1]
    for scale in (1e-3, -2000):
        again = server.result("ecg", npy(scale * (lead + 5)), params={"sample_rate": 250})
        assert [beat["label"] for beat in again["windows"]] == [beat["label"] for beat in result["windows"]]


@pytest.mark.parametrize("shade", [0, 128, 255])
def test_a_blank_image_is_not_a_confident_digit(server, shade):
    grain = np.random.default_rng(0).normal(0, 2, (90, 90))
    for content in (
        save(np.full((28, 28), shade, np.uint8), "PNG"),
        save((shade + grain).clip(0, 255).astype(np.uint8), "JPEG"),
    ):
        result = server.result("mnist", content)
        assert (result["uncertain"], result["probability"]) == (True, 0.1)


@pytest.mark.parametrize(
    ("model", "request_", "status", "code", "cause"),
    [
        ("nope", {"content": DIGIT}, 404, "not_found", "choose from amplitude"),
        ("mnist", {"content": DIGIT, "params": {"version": "9"}}, 404, "not_found", "no version '9'"),
        ("mnist", {"content": b""}, 400, "bad_request", "empty"),
        ("mnist", {"content": DIGIT, "params": {"top_k": 0}}, 400, "bad_request", "top_k"),
        ("ecg", {"content": ECG, "params": {"samplerate": 250}}, 400, "bad_request", "did you mean 'sample_rate'"),
        (
            "mnist",
            {"content": DIGIT, "params": {"threshold": 0.5}},
            400,
            "bad_request",
            "no query parameter 'threshold'",
        ),
        ("mnist", {"content": DIGIT, "params": {"window": 0}}, 400, "bad_request", "no query parameter 'window'"),
        ("mnist", {"json": {"image": BASE64, "hop": 2}}, 400, "bad_request", "`hop` does not apply"),
        ("ecg", {"content": ECG, "params": {"hop": 9}}, 400, "bad_request", "`hop` does not apply"),
        ("mnist", {"content": b"digit.png"}, 415, "unsupported_format", "with curl, put @"),
        ("mnist", {"content": b'{"image": '}, 400, "bad_request", "not valid JSON"),
        ("mnist", {"json": {"picture": BASE64}}, 400, "bad_request", "one of the keys"),
        ("mnist", {"json": {"images": []}}, 400, "bad_request", "at least one"),
        (
            "mnist",
            {"content": b"--x\r\n", "headers": {"content-type": "multipart/form-data; boundary=x"}},
            400,
            "bad_request",
            "truncated",
        ),
        (
            "mnist",
            {"content": gzip.compress(DIGIT)[:-9], "headers": {"content-encoding": "gzip"}},
            400,
            "bad_request",
            "truncated",
        ),
        ("mnist", {"json": {"image": "http://127.0.0.1/a.png"}}, 422, "bad_input", "never fetched"),
        ("mnist", {"json": {"images": [BASE64, "%%%"]}}, 422, "bad_input", "images[1]: it is not valid base64"),
        (
            "mnist",
            {"files": [("f", ("a.png", DIGIT)), ("f", ("b.png", DIGIT[:99]))]},
            422,
            "bad_input",
            "item 1 (b.png): this PNG",
        ),
        ("mnist", {"content": SIGNAL}, 415, "unsupported_format", "takes images"),
        ("amplitude", {"content": DIGIT}, 415, "unsupported_format", "takes signals"),
        ("amplitude", {"json": {"signal": [1, 2]}}, 422, "bad_input", "needs 2048"),
        ("ecg", {"json": {"signal": [0, 1] * 200, "sample_rate": 360}}, 422, "bad_input", "needs 1800 (5 s at 360 Hz)"),
        ("ecg", {"json": {"signal": [3] * 5000, "sample_rate": 360}}, 422, "bad_input", "flat"),
        ("ecg", {"json": {"signal": [0, 1] * 5000}}, 422, "bad_input", "rate is unknown"),
        ("mnist", {"content": png(20_000, 20_000, 8, 0, [b""])}, 413, "too_large", "max_pixels"),
        ("mnist", {"json": {"images": [""] * 1025}}, 413, "too_large", "max_items"),
        ("mnist", {"files": [("f", b"x")] * 1025}, 413, "too_large", "max_items"),
    ],
    ids=range(27),
)
def test_bad_input_names_its_cause(server, model, request_, status, code, cause):
    response = server.predict(model, **request_)
    assert (response.status_code, response.json()["code"]) == (status, code)
    assert cause in response.json()["error"]


def test_routing_errors_have_the_same_shape(server):
    for response, status in ((server.client.get("/nope"), 404), (server.client.get("/v1/models/mnist/predict"), 405)):
        assert (response.status_code, set(response.json())) == (status, {"error", "code"})


def test_one_callers_input_never_touches_anothers(server):
    bodies = [npy(QUIET), npy(LOUD), npy(np.tile([3e38, -3e38], 1024)), b"1,2,x"] * 50
    alone = {body: server.predict("amplitude", body) for body in set(bodies)}
    with ThreadPoolExecutor(32) as pool:
        for body, response in zip(
            bodies, pool.map(lambda body: server.predict("amplitude", body), bodies), strict=True
        ):
            assert response.text == alone[body].text
            assert "NaN" not in response.text
            assert "null" not in response.text


def test_a_body_is_counted_however_it_arrives():
    big = DIGIT + bytes(3_000_000)
    with Server(max_body_bytes=1_000_000) as server:
        for request in (
            {"content": big},
            {"content": iter([big])},
            {"content": gzip.compress(big), "headers": {"content-encoding": "gzip"}},
        ):
            response = server.predict("mnist", **request)
            assert (response.status_code, "max_body_bytes" in response.text) == (413, True)
        assert labels(server.predict("mnist", big[:1_000_000])) == ["7"]


def test_models_health_and_loopback_only(server):
    entry = server.client.get("/v1/models/mnist").json()
    assert (entry["device"], entry["card"]["input"]["framing"]) == ("cpu", "ink")
    assert entry in server.client.get("/v1/models").json()["models"]
    assert server.client.get("/health/live").json() == {"live": True}
    assert server.client.get("/health/ready").json() == {"ready": True}
    listening = [
        each.laddr.ip for each in psutil.net_connections() if (each.pid, each.status) == (server.process.pid, "LISTEN")
    ]
    assert listening == ["127.0.0.1"]
