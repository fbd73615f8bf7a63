"""Data sets of files, laid out as people publish them."""

import io
import re

import numpy as np
import pytest
import soundfile
from PIL import Image

from cnnserve import CnnserveError
from cnnserve_training import evaluate, train
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.discover import open_dataset
from cnnserve_training.data.several_labels import with_labels_settled
from cnnserve_training.data.split import split_examples
from cnnserve_training.recipe import load_recipe
from tests.support.commands import refusal, run
from tests.support.datasets import stripes, tone

RANDOM = np.random.default_rng(0)
PETS = ["cat", "dog"] * 4


def each(form):
    """The form for each of eight animals: its number, label, one-hot marks and owner."""
    return [
        form.format(n=n, pet=pet, Pet=pet.title(), hot=f"{1 - n % 2},{n % 2}", who=n // 2) for n, pet in enumerate(PETS)
    ]


def table(header, form):
    return "\n".join([header, *each(form)]) + "\n"


def lay_out(folder, files, tables=None):
    for file in (file for form in files for file in each(form)):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        if file.endswith(".csv"):
            (folder / file).write_text("id,x\n" + "".join(f"{n},{RANDOM.random()}\n" for n in range(12)))
        else:
            Image.fromarray(stripes(RANDOM, 0)).save(content := io.BytesIO(), "PNG")
            (folder / file).write_bytes(content.getvalue())
    for name, text in (tables or {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def opened(path, **options):
    return with_labels_settled(open_dataset(path, None, DataOptions(**options)), options.get("multi_label"))


IDS = table("id,label", "a{n},{pet}")
ROBOFLOW = table("filename, cat, dog", "p{n}_jpg.rf.0{n}.jpg, {hot}")
# The files, the tables, and the labelled files of each part.
LAYOUTS = {
    "ids beside their files": (["a{n}.jpg"], {"labels.csv": IDS}, {"train": "a{n}.jpg"}),
    "ids and an unlabelled test folder": (
        ["train/a{n}.jpg", "test/b{n}.jpg"],
        {"labels.csv": IDS, "sample_submission.csv": table("id,label", "b{n},cat")},
        {"train": "train/a{n}.jpg"},
    ),
    "numbers that the test folder uses too": (
        ["train/train/00{n}.png", "test/00{n}.png"],
        {"trainLabels.csv": table(",id,breed", "{who},{n},{pet}")},
        {"train": "train/train/00{n}.png"},
    ),
    "paths over two folders": (
        ["part{who}/a{n}.jpg"],
        {"labels.csv": table("Pets\n\nclass;path", "{pet};C:\\pets\\part{who}\\A{n}.JPG")},
        {"train": "part{who}/a{n}.jpg"},
    ),
    "a test table with no labels": (
        ["train_images/a{n}.jpg", "test_images/b{n}.jpg"],
        {"train.csv": table("image_id,site,target", "a{n},x,{pet}"), "test.csv": table("image_id,site", "b{n},x")},
        {"train": "train_images/a{n}.jpg"},
    ),
    "a table for each part": (
        ["images/a{n}.jpg", "images/b{n}.jpg"],
        {"train.txt": table("", "a{n}.jpg {pet}"), "val.txt": table("", "b{n}.jpg {pet}")},
        {"train": "images/a{n}.jpg", "validation": "images/b{n}.jpg"},
    ),
    "a column of parts, in a folder of its own": (
        ["all/a{n}.jpg", "all/b{n}.jpg"],
        {"meta/pets.csv": table("file,split,kind", "a{n}.jpg,train,{pet}") + table("", "b{n}.jpg,test,{pet}")},
        {"train": "all/a{n}.jpg", "test": "all/b{n}.jpg"},
    ),
    "roboflow": (
        [f"v1/{part}/p{{n}}_jpg.rf.0{{n}}.jpg" for part in ("train", "valid", "test")],
        {f"v1/{part}/_classes.csv": ROBOFLOW for part in ("train", "valid", "test")} | {"README.txt": "Pets"},
        {
            role: f"v1/{part}/p{{n}}_jpg.rf.0{{n}}.jpg"
            for role, part in [("train", "train"), ("validation", "valid"), ("test", "test")]
        },
    ),
    "wrappers": (
        ["archive/PetImages/{pet}/{n}.jpg"],
        {"readme.txt": "Pets"},
        {"train": "archive/PetImages/{pet}/{n}.jpg"},
    ),
    "wrappers inside parts": (
        ["seg_train/seg_train/{pet}/{n}.jpg", "val/{Pet}/{n}.jpg", "test/unknown/{n}.jpg"],
        {},
        {"train": "seg_train/seg_train/{pet}/{n}.jpg", "validation": "val/{Pet}/{n}.jpg"},
    ),
    "a wrapper that is named like a part": (
        ["train_test/train/{pet}/{n}.jpg", "train_test/test/{pet}/{n}.jpg"],
        {},
        {role: f"train_test/{role}/{{pet}}/{{n}}.jpg" for role in ("train", "test")},
    ),
    "a list of the classes": (
        ["{pet}/{n}.jpg"],
        {"labels.csv": "ClassId,Name\n0,cat\n1,dog\n"},
        {"train": "{pet}/{n}.jpg"},
    ),
    "marks as floats, with units and totals": (
        ["a{n}.jpg"],
        {"labels.csv": table("id,cat,dog\n-,pets,pets", "a{n},{hot}e0") + "Total,4,4\n"},
        {"train": "a{n}.jpg"},
    ),
    "labels as typed": (
        ["a{n}.jpg", "b{n}.jpg"],
        {"labels.csv": IDS.replace("a6,cat", "a6, Cat.") + "b0,#N/A\nb1,NaN\nb2,\ngone,bird\n"},
        {"train": "a{n}.jpg"},
    ),
    "class folders, and a table for the test part": (
        ["train/{pet}/license_{n}.jpg", "test/a{n}.jpg"],
        {"test_labels.csv": IDS},
        {"train": "train/{pet}/license_{n}.jpg", "test": "test/a{n}.jpg"},
    ),
    "files that are named like paperwork": (
        ["license_{n}.jpg"],
        {"labels.csv": table("id,label", "license_{n},{pet}"), "LICENSE.txt": "Free"},
        {"train": "license_{n}.jpg"},
    ),
    "signals with sample numbers": (["{pet}/{n}.csv"], {}, {"train": "{pet}/{n}.csv"}),
    "signals with a table": (["a{n}.csv"], {"index.csv": IDS}, {"train": "a{n}.csv"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_file_gets_its_label_and_its_part(tmp_path, layout):
    files, tables, expected = LAYOUTS[layout]
    parts = opened(lay_out(tmp_path, files, tables)).parts
    assert {role: dict(zip(part.items, part.labels, strict=True)) for role, part in parts.items()} == {
        role: {tmp_path / file: pet for file, pet in zip(each(form), PETS, strict=True)}
        for role, form in expected.items()
    }


FLAT = ["a{n}.jpg"]
REFUSED = {
    "give --name-pattern '{label}.*.jpg'": (["train/{pet}.{n}.jpg", "test1/{n}.jpg"], {}),
    "give --name-pattern '{label}_{group}_*.jpg'": (["all/{pet}_p{who}_{n}.jpg"], {}),
    "train holds no class folders": (["train/{n}.jpg", "test/{n}.jpg"], {}),
    "train is named like a part": (["train/{n}.jpg", "extra/{n}.jpg"], {}),
    "images is named like a part": (["train/images/{n}.jpg", "train/masks/{n}.jpg"], {}),
    "labels.csv labels no file that exists": (["part{who}/z{n}.jpg"], {"labels.csv": IDS}),
    "labels.xlsx is a spreadsheet": (["part{who}/a{n}.jpg"], {"labels.xlsx": "PK"}),
    "train.zip is an archive: unzip it": ([], {"train.zip": "PK", "labels.csv": IDS}),
    "a1.jpg has several labels (cat, dog)": (FLAT, {"labels.csv": "id,cat,dog\na0,1,0\na1,1,1\n"}),
    "a2.jpg has several labels (cat, dog)": (FLAT, {"labels.csv": "id,label\na0,cat\na1,dog\na2,cat dog\n"}),
    "a0.jpg has several labels (cat, dog)": (FLAT, {"labels.csv": IDS + "a0,dog\n"}),
    "in both the train and the test part": (FLAT, {"train.csv": IDS, "test.csv": IDS}),
    "give --label-column": (FLAT, {"labels.csv": table("id,breed,colour", "a{n},{pet},red")}),
    "a7 has 'x' under dog, not 0 or 1": (FLAT, {"labels.csv": table("id,cat,dog", "a{n},{hot}")[:-2] + "x"}),
    "which of its columns (id, taken)": (FLAT, {"labels.csv": table("id,taken", "a{n},2024-03-0{n}")}),
    "a0 could be": (["left/a{n}.jpg", "right/a{n}.jpg"], {"labels.csv": IDS}),
    "has no column 'patient'": (FLAT, {"labels.csv": IDS}, "--group-column", "patient"),
    "leave out --group-column": (["{pet}/{n}.jpg"], {}, "--group-column", "patient"),
    "matches --name-pattern": (FLAT, {}, "--name-pattern", "{label}_*.wav"),
    "needs {label}, {group} or both": (FLAT, {}, "--name-pattern", "{class}_*"),
    "parts share 4 of the groups": (
        ["train/{pet}_{who}_{n}.jpg", "val/{pet}_{who}_{n}.jpg"],
        {},
        "--name-pattern",
        "{label}_{group}_*",
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_unclear_is_refused(tmp_path, message):
    files, tables, *options = REFUSED[message]
    data = lay_out(tmp_path / "data", files, tables)
    assert message in refusal("train", "auto", "--data", data, "--out", tmp_path / "m.onnx", *options)


OWNERS = table("file,label,owner", "{pet}/p{who}_{n}.jpg,{pet},p{who}")


@pytest.mark.parametrize(
    ("tables", "options"),
    [
        ({"labels.csv": OWNERS}, {"group_column": "owner"}),
        ({"labels.csv": OWNERS.replace("owner", "patient_id")}, {}),
        ({"owners.csv": table("file,owner", "p{who}_{n}.jpg,p{who}")}, {"group_column": "owner"}),
        ({}, {"name_pattern": "{group}_*"}),
        ({}, {"name_pattern": "{label}/{group}_*.jpg"}),
    ],
)
def test_a_split_by_patient_is_one(tmp_path, recipe, tables, options):
    dataset = opened(lay_out(tmp_path / "data", ["{pet}/p{who}_{n}.jpg"], tables), **options)
    files = dataset.parts["train"].items
    for seed in range(8):
        split = split_examples(load_recipe(str(recipe())).input, dataset, DataOptions(**options), seed)
        learned, held = ({files[at].name[:2] for at in side.origins} for side in (split.train, split.validation))
        assert (len(learned), len(held), learned & held) == (3, 1, set())


def test_a_label_table_can_be_the_data_and_case_does_not_matter(tmp_path, recipe):
    data = lay_out(tmp_path / "data", FLAT, {"one.csv": IDS, "two.csv": table("id,label", "a{n},{Pet}")})
    run("train", recipe(epochs=1), "--data", data / "one.csv", "--out", tmp_path / "m.onnx")
    assert evaluate(tmp_path / "m.onnx", data / "two.csv").truth == PETS
    assert "leave out --group-column" in refusal(
        "evaluate", tmp_path / "m.onnx", "--data", data, "--group-column", "id"
    )


def test_labels_of_several_words_run_up_to_a_number(tmp_path):
    lay_out(tmp_path, ["{pet}_{n}.jpg", "great_{pet}_{n}.jpg"])
    with pytest.raises(CnnserveError, match=re.escape('name_pattern="{label}_{number}.jpg"')):
        opened(tmp_path)
    assert opened(tmp_path, name_pattern="{label}_{number}.jpg").class_names() == [
        "cat",
        "dog",
        "great_cat",
        "great_dog",
    ]


def test_recordings_train_and_are_measured_by_their_names(tmp_path):
    (folder := tmp_path / "digits/recordings").mkdir(parents=True)
    for number in range(24):
        soundfile.write(folder / f"{number % 2}_speaker{number // 6}_{number}.wav", tone(RANDOM, number % 2) / 2, 8000)
    pattern = "{label}_{group}_*.wav"
    trained = train("auto", folder.parent, name_pattern=pattern, out=tmp_path / "m.onnx", epochs=1, report=False)
    assert trained.card.labels == ["0", "1"]
    assert len({name.split("_")[-2] for name in trained.evaluation.inputs}) == 4  # each in a fold of its own
    assert pattern in refusal("evaluate", trained.path, "--data", folder.parent)
    assert run("evaluate", trained.path, "--data", folder, "--name-pattern", pattern, "--json").json()["count"] == 24


def test_tables_of_series_in_a_wrapper_with_an_unlabelled_test_table(tmp_path):
    names, values = ",".join(f"t{at}" for at in range(16)), ",".join(map(str, RANDOM.random(16)))
    tables = {"train.csv": table(f"{names},label", values + ",{pet}"), "test.csv": table(names, values)}
    lay_out(tmp_path / "download", [], tables | {"sample_submission.csv": IDS})
    assert {role: part.labels for role, part in opened(tmp_path).parts.items()} == {"train": PETS}
    assert "leave out --name-pattern" in refusal(
        "train", "auto", "--data", tmp_path / "download/train.csv", "--name-pattern", "{label}"
    )


@pytest.mark.parametrize("rows_of_a_class", [2, 6, 9, 30])
def test_sorted_labels_of_equal_classes_are_no_clock(tmp_path, rows_of_a_class):
    labels = np.repeat(np.arange(1, 6), rows_of_a_class)
    np.savetxt(tmp_path / "t.tsv", np.column_stack([labels, RANDOM.normal(size=(len(labels), 80))]), "%g", "\t")
    part = open_dataset(tmp_path / "t.tsv", None, DataOptions()).parts["train"]
    assert list(part.labels) == [str(label) for label in labels]
