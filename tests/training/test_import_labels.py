import json

import pytest

from cnnserve.errors import UsageError
from cnnserve_training.importing.labels import read_labels

NAMES = ["rust", "leaf spot, late", "mildew"]
BY_NUMBER = dict(enumerate(NAMES))


def labels_in(text, folder, name="labels.txt"):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return read_labels(folder / name)


def lines(form, first=0):
    return "".join(form.format(number=number, name=name) + "\n" for number, name in enumerate(NAMES, first))


@pytest.mark.parametrize(
    "text",
    [
        lines("{name}"),
        lines('"{name}",,'),
        lines("{number} {name}"),
        lines("{number}: {name}\r"),
        lines("  {number}\t{name}"),
        lines("{number}. {name}", first=1),
        "id,label\n" + lines('{number},"{name}"'),
        "Leaf diseases\n,\nid,label\n" + lines("{number}.0,{name}") + ",\n",
        "# classes\n" + lines("{number} {name}"),
        "label;index\n" + lines("{name};{number}"),
        "2 mildew\n0 rust\n1 leaf spot, late",
        lines("n0144076{number} {name}"),
        lines("{number} n0144076{number} {name}"),
        'rust, "leaf spot, late", mildew',
        repr(BY_NUMBER),
        json.dumps(NAMES),
    ],
)
def test_text_files(tmp_path, text):
    assert labels_in(text, tmp_path) == NAMES


@pytest.mark.parametrize(
    "content",
    [
        BY_NUMBER,
        {number: [f"n0{number}", name] for number, name in BY_NUMBER.items()},
        {name: number for number, name in reversed(BY_NUMBER.items())},
        {"model_type": "resnet", "id2label": BY_NUMBER},
    ],
)
def test_json_files(tmp_path, content):
    assert labels_in(json.dumps(content), tmp_path, "labels.json") == NAMES


def test_keras_folders_that_are_named_by_numbers(tmp_path):
    assert labels_in('{"0": 0, "1": 1, "10": 2, "2": 3}', tmp_path, "class_indices.json") == ["0", "1", "10", "2"]


@pytest.mark.parametrize(
    "names", [["0", "1", "2"], ["1 star", "2 star"], ["10 km", "5 miles"], ["0-9", "1-20"], ["class 0", "class 1"]]
)
def test_numbers_that_are_part_of_the_labels_stay(tmp_path, names):
    assert labels_in("\n".join(names), tmp_path) == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 star\n2 stars", "give those as a JSON list"),
        ("index,mid,name\n0,/m/1,a\n1,/m/2,b", "keep only the number and the label"),
        ("0: a\n1: b\n3: c", "do not run from 0 to 2"),
        ('{"1": "a", "2": "b"}', "from 0"),
        ('["a", null]', "no label for class 1"),
        ('{"0": {"name": "a"}, "1": {"name": "b"}}', "must be a list"),
        ('{"0": "a" "1": "b"}', "not valid JSON"),
    ],
)
def test_unclear_files_are_refused(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        labels_in(text, tmp_path)
