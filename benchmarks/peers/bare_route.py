"""The least that HTTP can cost: cnnserve's own connection handling, and a route that only reads the body."""

import sys

import uvicorn
from starlette.types import Receive, Scope, Send

ANSWER = b" " * 350  # as long as a real one


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    while (await receive()).get("more_body"):
        pass
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(ANSWER))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": ANSWER})


if __name__ == "__main__":
    quiet = {"access_log": False, "lifespan": "off", "proxy_headers": False, "server_header": False}
    uvicorn.run(app, port=int(sys.argv[1]), http="cnnserve.process.uvicorn_connection:Connection", **quiet)
