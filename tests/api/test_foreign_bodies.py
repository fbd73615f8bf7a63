"""What other servers take and /v1 does not: each refusal says what to send instead."""

import base64
import json

import pytest

from tests.support.server import DIGIT, SIGNAL

ENCODED = base64.b64encode(DIGIT)
PIXELS = [[0] * 28] * 28


@pytest.mark.parametrize("model", ["mnist", "amplitude"])
@pytest.mark.parametrize(
    "body",
    [ENCODED, base64.encodebytes(DIGIT), b'"%s"' % ENCODED, b"data:image/png;base64," + ENCODED],
    ids=["bare", "wrapped", "quoted", "data URL"],
)
def test_base64_outside_json(server, model, body):
    refused = server.predict(model, body)
    assert (refused.status_code, "base64: send the file itself, or JSON" in refused.text) == (415, True)


@pytest.mark.parametrize(
    ("document", "status"),
    [
        ({"instances": [{"b64": ENCODED.decode()}]}, 400),
        ({"signature_name": "serving_default", "inputs": PIXELS}, 400),
        ({"inputs": [{"name": "input", "datatype": "FP32", "shape": [1, 1, 28, 28], "data": PIXELS}]}, 400),
        ({"image": PIXELS}, 422),
        ({"images": [PIXELS]}, 422),
    ],
)
def test_tensors_are_pointed_to_v2(server, document, status):
    refused = server.predict("mnist", json.dumps(document))
    assert (refused.status_code, "/v2/models/NAME/infer" in refused.text) == (status, True)


@pytest.mark.parametrize("model", ["mnist", "amplitude"])
@pytest.mark.parametrize("preamble", [b"", b"II*\0\xa0\x0f", DIGIT[:99], b"{", SIGNAL[:128]], ids=range(5))
def test_dicom_is_named_whatever_its_preamble(server, model, preamble):
    refused = server.predict(model, preamble.ljust(128, b"\0") + b"DICM\2\0\0\0UL\4\0\0\0\0\0")
    assert (refused.status_code, "a DICOM file" in refused.text) == (415, True)
