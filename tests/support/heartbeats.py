"""Scores a server's beats on whole annotated records."""

import io

import numpy as np

from cnnserve.inputs.signal.channels import Wanted
from cnnserve.inputs.signal.recordings import read_recording
from cnnserve_training.data.heartbeats import CLASSES, read_beats

_TOLERANCE_SECONDS = 0.15  # AAMI EC57's


def score_records(client, headers):
    """Sensitivity and precision of detection and of each class. Missed and invented beats count against both."""
    pairs, unfamiliar = [], []
    for header in headers:
        lead, truth = read_recording(header, Wanted(1, "MLII")), read_beats(header)
        np.save(body := io.BytesIO(), lead.values)
        response = client.post("/v1/models/ecg/predict", content=body.getvalue(), params={"sample_rate": lead.rate})
        beats = response.json()["results"][0]["windows"]
        unfamiliar += [beat["unfamiliar"] for beat in beats]
        peaks, unmatched = np.array([beat["peak"] for beat in beats]), set(range(len(beats)))
        for peak, label in zip(truth.peaks, truth.labels, strict=True):
            nearest = int(np.abs(peaks - peak).argmin())
            if matched := nearest in unmatched and abs(peaks[nearest] - peak) <= _TOLERANCE_SECONDS * lead.rate:
                unmatched.remove(nearest)
            if label:
                pairs.append((label, beats[nearest]["label"] if matched else "-"))
        pairs += [("-", beats[index]["label"]) for index in unmatched]
    actual, answered = np.array(pairs).T
    found = {
        name: (np.mean(answered[actual == name] == name), np.mean(actual[answered == name] == name))
        for name in CLASSES
        if name in answered
    }
    detection = np.mean(answered[actual != "-"] != "-"), np.mean(actual[answered != "-"] != "-")
    return found | {"detection": detection, "accuracy": np.mean(actual == answered), "unfamiliar": np.mean(unfamiliar)}
