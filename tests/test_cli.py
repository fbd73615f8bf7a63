import csv
import io
import json
import subprocess
import sys

from tests.api.test_predict import printed
from tests.support.commands import attempt, refusal, run
from tests.support.server import COMMAND, DIGIT, ROOT


def test_predict_gives_the_servers_answer(server):
    for model, name in (("mnist", "digit.png"), ("ecg", "ecg.csv")):
        file = ROOT / "examples" / name
        assert run("predict", model, file, "--format", "jsonl").json() == {"path": str(file)} | server.result(
            model, file.read_bytes()
        )


def test_many_files_keep_their_order_and_a_bad_one_stops_nothing(tmp_path):
    pictures = {"2": printed(2), "5": printed(5), "": DIGIT[:70]}
    expected = ["2", "5", "5"] * 150 + [""] + ["5", "2"] * 100
    for number, label in enumerate(expected):
        (tmp_path / f"{number:03}.png").write_bytes(pictures[label])
    (tmp_path / ".DS_Store").touch()
    finished = subprocess.run(
        [*COMMAND, "predict", "mnist", tmp_path, "--format", "csv", "--top-k", "2"], capture_output=True, text=True
    )
    rows = list(csv.DictReader(io.StringIO(finished.stdout)))
    assert [row["label"] for row in rows] == expected
    assert ("truncated" in rows[450]["error"], rows[0]["label_2"] != "", finished.returncode) == (True, True, 1)
    assert finished.stderr.count("\n") == 1


def test_file_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "=cmd()\x1b[2J\n.png"
    (tmp_path / name).write_bytes(DIGIT)
    assert run("predict", "mnist", name, "--format", "csv").out.splitlines()[1].startswith("'=cmd()\\x1b[2J\\n.png,7,")
    assert run("predict", "mnist", name).out.startswith("=cmd()\\x1b[2J\\n.png")
    assert json.loads(run("predict", "mnist", name, "--format", "jsonl").out)["path"] == name


def test_mistakes_get_one_line():
    assert "give an ONNX file, or one of amplitude" in refusal("predict", "nope", "x.png")
    assert "No such file" in refusal("predict", "mnist", "absent.png")
    assert "cannot load it" in refusal("predict", ROOT / "README.md", "x.png")
    assert "no recipe 'nope'" in refusal("train", "nope")
    assert attempt("predict", "mnist", "x.png", "--top-k", "0").err.count("\n") == 1


def test_inspect_shows_the_card_and_layers():
    shown = run("inspect", "mnist").out
    assert all(
        part in shown for part in ("framing ink", "10,000 test examples", "conv 24@5x5", "24x28x28", "multiply-adds")
    )


def test_help_loads_nothing_heavy():
    script = (
        "import sys, cnnserve.cli.main as c; c.main(['serve', '-h']); print({'numpy', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("\nset()\n")


def test_a_refusal_is_in_the_commands_own_words(tmp_path):
    (tmp_path / "name.txt").write_text("digit.png")
    (tmp_path / "ecg.txt").write_text("0\n1\n" * 5000)
    assert refusal("predict", "mnist", tmp_path / "name.txt").endswith("text or a signal")
    assert "give --sample-rate in hertz" in refusal("predict", "ecg", tmp_path / "ecg.txt")
    assert refusal("predict", "mnist", tmp_path, "--hop", 2).startswith("cnnserve: --hop does not apply")
