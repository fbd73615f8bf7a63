"""Clients with their default settings."""

import json
import subprocess

import pytest

from tests.end_to_end.test_connections import HEAD, connect, until_closed
from tests.support.models import put
from tests.support.server import DIGIT, ROOT, program

JAVA = """
import java.net.URI;
import java.net.http.*;
import java.nio.file.Path;

public class Send {
    public static void main(String[] arguments) throws Exception {
        HttpClient client = HttpClient.newHttpClient();
        HttpRequest request = HttpRequest.newBuilder(URI.create(arguments[0]))
            .POST(HttpRequest.BodyPublishers.ofFile(Path.of(arguments[1]))).build();
        for (int turn = 0; turn < 2; turn++)
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
DIGIT_FILE = ROOT / "examples/digit.png"


def labels_from(*command):
    printed = subprocess.check_output(command, text=True, timeout=60)
    return [json.loads(line)["results"][0]["label"] for line in printed.splitlines()]


def test_javas_client(server, tmp_path):
    source = put(tmp_path / "Send.java", JAVA.encode())
    assert labels_from(program("java"), source, f"{server.url}/v1/models/mnist/predict", DIGIT_FILE) == ["7", "7"]


@pytest.mark.parametrize("size", [0, 3_000_000], ids=["small", "large"])
@pytest.mark.parametrize(
    "options",
    [
        "--http2 --data-binary @FILE",
        "--http2 -H Transfer-Encoding:chunked --data-binary @FILE",
        "-T FILE",
        "--http2 -T FILE",
    ],
)
def test_curl(server, tmp_path, options, size):
    file = put(tmp_path / "digit.png", DIGIT + bytes(size))
    arguments = [each.replace("FILE", str(file)) for each in options.split()]
    assert labels_from(program("curl"), "-sS", *arguments, f"{server.url}/v1/models/mnist/predict") == ["7"]


def test_offers_of_an_upgrade_in_one_packet_are_each_answered_once(server):
    with connect(server) as caller:
        caller.sendall((HEAD + UPGRADE + b"\r\n" + DIGIT) * 3 + HEAD + b"Connection: close\r\n\r\n" + DIGIT)
        received = until_closed(caller)
    assert (received.count(b"HTTP/1.1 "), received.count(b'"results":[{"label":"7"')) == (4, 4)


def test_a_tunnel_is_refused(server):
    with connect(server) as caller:
        caller.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\nHost: x\r\n\r\n" % server.port)
        assert until_closed(caller).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize(
    ("path", "length", "status"),
    [("/v1/models/mnist/predict", 10**9, 413), ("/v1/models/absent/predict", 99, 404), ("/absent", 99, 404)],
)
def test_the_connection_closes_after_a_refusal_to_continue(server, path, length, status):
    with connect(server) as caller:
        caller.sendall(
            f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        received = until_closed(caller)
    assert received.startswith(b"HTTP/1.1 %d" % status)
    assert b"connection: close" in received


@pytest.mark.parametrize("request_id", ["Root=1-67891233-abcdef012345678912345678", "n4bQgYhMfWWaL+qg/xVr1w=="])
def test_a_request_id_comes_back(server, request_id):
    assert server.predict("mnist", DIGIT, headers={"x-request-id": request_id}).headers["x-request-id"] == request_id
