"""process/uvicorn_*.py build on uvicorn's internals. When this fails, read them beside the new source."""

import ast
import hashlib
import inspect
import textwrap

import pytest
import uvicorn
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

RELIED_ON = {
    HttpToolsProtocol: "ee15b37028b4",
    RequestResponseCycle: "2aaa2eab9913",
    FlowControl: "b5aab0fc0b5a",
    uvicorn.Server.handle_exit: "1fd9443bcc94",
    uvicorn.Server.capture_signals: "0a7dd8fe9c19",
}


def fingerprint(code):
    """Comments and line breaks do not count."""
    source = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(code))))
    words = "".join(
        each for each in source if each.isalnum() or each in "=<>!+-"
    )  # Pythons quote and bracket differently
    return hashlib.sha256(words.encode()).hexdigest()[:12]


@pytest.mark.parametrize("code", RELIED_ON, ids=lambda code: code.__qualname__)
def test_the_internals_that_we_rely_on_are_unchanged(code):
    assert fingerprint(code) == RELIED_ON[code]
