"""What one socket can carry, and when it is closed."""

import http.client
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.server import DIGIT, Server

HEAD = b"POST /v1/models/mnist/predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n" % len(DIGIT)


@pytest.fixture(scope="module")
def impatient():
    with Server(idle_seconds=1) as running:
        yield running


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=20)


def until_closed(caller):
    return b"".join(iter(lambda: caller.recv(2**16), b""))


@pytest.mark.parametrize(
    ("sent", "answers"), [(b"", 0), (HEAD, 0), (HEAD + b"\r\n" + DIGIT, 1)], ids=["new", "half", "used"]
)
def test_a_silent_connection_is_closed(impatient, sent, answers):
    with connect(impatient) as caller:
        caller.sendall(sent)
        assert until_closed(caller).count(b"200 OK") == answers


def test_headers_that_trickle_for_ever_are_cut_off(impatient):
    with connect(impatient) as caller, pytest.raises(ConnectionError):
        caller.sendall(HEAD)
        for _ in range(100):
            caller.sendall(b"More: headers\r\n")
            time.sleep(0.1)


def test_a_connection_in_use_stays_open(impatient):
    with connect(impatient) as caller:
        caller.sendall(HEAD + b"\r\n")
        time.sleep(1.5)
        caller.sendall(DIGIT)
        for _ in range(8):
            assert b"200 OK" in caller.recv(2**16)
            time.sleep(0.2)
            caller.sendall(HEAD + b"\r\n" + DIGIT)


def test_pipelined_requests_are_answered_in_order(server):
    with connect(server) as caller:
        caller.sendall(
            b"".join(HEAD + b"X-Request-Id: n%d\r\n\r\n" % number + DIGIT for number in range(50))
            + b"GET /health/live HTTP/1.1\r\nHost: x\r\nX-Request-Id: n50\r\nConnection: close\r\n\r\n"
        )
        answers = until_closed(caller).split(b"HTTP/1.1 200 OK")[1:]
    assert [b"x-request-id: n%d\r\n" % number in each for number, each in enumerate(answers)] == [True] * 51


def test_a_caller_who_waits_to_be_asked_for_the_body(server):
    with connect(server) as caller:
        caller.sendall(HEAD + b"Expect: 100-continue\r\nConnection: close\r\n\r\n")
        assert caller.recv(100).startswith(b"HTTP/1.1 100")
        caller.sendall(DIGIT)
        assert b'"label":"7"' in until_closed(caller)


def test_an_answer_with_no_body_is_sent(server):
    assert server.client.head("/").status_code == 200


def test_every_answer_is_counted_before_it_leaves_any_worker():
    def call(_):
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("POST", "/v1/models/mnist/predict", DIGIT)
        connection.getresponse().read()
        connection.close()

    with Server(workers=2) as server, ThreadPoolExecutor(8) as pool:
        for sent in range(16, 161, 16):
            list(pool.map(call, range(16)))
            for name in ("requests_total", "request_duration_seconds_count", "predictions_total", "confidence_count"):
                assert server.metric(name, model="mnist") == sent


def test_a_connection_outlives_a_refused_upload(server):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=20)) as caller:
        for model, status, said in [("absent", 404, b"no model"), ("mnist", 200, b'"label":"7"')] * 2:
            caller.request("POST", f"/v1/models/{model}/predict", DIGIT + bytes(20_000_000))
            response = caller.getresponse()
            assert (response.status, said in response.read(), response.will_close) == (status, True, False)
