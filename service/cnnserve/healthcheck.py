"""The container's health check: fails unless the server here is ready. The image has no curl."""

import http.client
import os
import ssl
import sys


def is_ready() -> bool:
    given = os.environ.get("CNNSERVE_PORT", "")
    port = int(given) if given.isdecimal() else 8000
    connection = http.client.HTTPConnection("localhost", port, timeout=4)
    if os.environ.get("CNNSERVE_TLS_CERT"):  # the certificate names the public host, not localhost
        connection = http.client.HTTPSConnection("localhost", port, timeout=4, context=ssl._create_unverified_context())
    try:
        connection.request("GET", "/health/ready")
        return connection.getresponse().status == 200
    except OSError:
        return False


if __name__ == "__main__":
    sys.exit(not is_ready())
