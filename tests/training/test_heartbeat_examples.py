"""A beat model learns from, and is measured on, the rows that serving makes."""

import numpy as np

from cnnserve.inputs.options import Options
from cnnserve.inputs.prepared import Prepared, Spans
from cnnserve.inputs.signal.channels import Wanted
from cnnserve.inputs.signal.recordings import read_recording
from cnnserve_training.data.dataset import Beats, Part
from cnnserve_training.data.examples import make_examples
from cnnserve_training.data.heartbeats import CLASSES, match_beats, read_beats
from cnnserve_training.recipe import load_recipe
from tests.support.models import prepared


def test_annotations_go_to_the_nearest_beat_within_150_ms():
    found = np.array([100, 200, 300, 400, 500])
    record = Prepared(np.empty((5, 0)), Spans(found, found, 700, found), sample_rate=100)
    annotated = Beats(np.array([20, 115, 190, 203, 316, 400, 600]), ["N", "V", "F", "S", "V", "", ""])
    match = match_beats(annotated, record)
    assert (match.labels, sorted(match.missed), match.invented) == (["V", "S", "", "", ""], ["F", "N", "V"], 2)


def test_examples_are_the_rows_that_are_served(data, tmp_path):
    spec, header = load_recipe("ecg").input, data / "mitdb/208.hea"
    beats = read_beats(header)
    examples = make_examples(spec, Part([header], [], beats=[beats]), CLASSES, Options())
    lead = read_recording(header, Wanted(1, "MLII"))
    np.save(tmp_path / "lead.npy", lead.values)
    served = prepared(spec, (tmp_path / "lead.npy").read_bytes(), sample_rate=lead.rate).rows[:]
    np.testing.assert_array_equal(examples.rows[:], served[examples.rows.indices])
    assert np.sum(examples.targets == CLASSES.index("V")) >= 0.99 * beats.labels.count("V")
