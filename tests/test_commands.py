import csv
import datetime
import json
import os
import resource
import signal
import subprocess
import sys
import time

import openpyxl
import pandas as pd
import pytest
from conftest import EXAMPLES, MAKERS

from kdgcn import Labelled, audit, explain, load, train

NOTES = EXAMPLES / "notes.csv"
PROGRAM = [sys.executable, "-c", "from kdgcn.app.cli import main; main()"]
FORMULA, SCRIPT = "=SUM(1;2)", "<script>alert('$x_{$')</script>"


@pytest.fixture(scope="module")
def model(notes, tmp_path_factory):
    labels = [{"sport": FORMULA, "travel": SCRIPT}.get(label, label) for label in notes.labels]
    MAKERS["sparse"]().fit(notes.texts, labels).save(
        path := tmp_path_factory.mktemp("model") / "m.kdgcn"
    )
    return path


def rows_of(path, encoding="utf-8", delimiter=","):
    with open(path, encoding=encoding, newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize(
    "options", [["--model", "kdgcn"], ["--model", "ecka"], ["--encoder", "none"], []]
)
def test_the_whole_job(options, command, notes, tmp_path):
    table, model = tmp_path / "t.csv", tmp_path / "m.kdgcn"
    pd.DataFrame({"Note": notes.texts, "Kind": notes.labels}).iloc[:100:5].to_csv(
        table, index=False
    )
    assert "TF-IDF baseline" in command("train", table, "-o", model, *options)
    command("predict", model, table, "-o", tmp_path / "out.csv")
    assert (
        pd.read_csv(tmp_path / "out.csv").eval("Kind == prediction")
    ).all()  # it learned from every row
    assert (
        json.loads(command("evaluate", model, table, "--json"))["classes"]["sport"]["support"] == 10
    )
    assert (
        json.loads(
            command("explain", model, notes.texts[0], "--json", "--plot", tmp_path / "p.png")
        )["label"]
        == "cooking"
    )
    assert (tmp_path / "p.png").exists() and (tmp_path / "m-report.html").exists()


def test_predict_keeps_every_row_and_cell(model, command, write, tmp_path):
    source = write(
        "in.csv",
        'Title;;\r\nid;Message;review\r\n007;"£5 for a\r\ncafé soup";=1+1\r\n;;\r\n008;the referee;NA\r\n009;zzyx qwrt;\r\n',
        "cp1252",
    )
    command("predict", model, source, "-o", tmp_path / "out.csv", "--text", "message")
    before, after = (rows_of(path, "cp1252", ";") for path in (source, tmp_path / "out.csv"))
    assert [row[:3] for row in after] == before
    assert after[1][3:] == ["prediction", "confidence", "runner_up", "review_2"]
    assert (
        after[3][3:] == ["", "", "", "empty"]
        and after[4][3] == f"'{FORMULA}"
        and after[5][6] == "unfamiliar"
    )


def test_one_column_with_commas_and_plain_lines(model, command, write):
    for path in (
        write("in.csv", "text\nsoup, bread, and jam\n\nrice, beans\n"),
        write("in.txt", "soup, bread, and jam\n\nrice, beans"),
    ):
        rows = list(csv.DictReader(command("predict", model, path).splitlines()))
        assert [(row["text"], row["prediction"]) for row in rows] == [
            ("soup, bread, and jam", "cooking"),
            ("", ""),
            ("rice, beans", "cooking"),
        ]


def test_no_text_becomes_a_formula(model, command, write, tmp_path):
    source = write(
        "in.jsonl", json.dumps({"text": "=referee\x0b", "@n": 10**17 + 1, "x": -1.5}) + "\n"
    )
    command("predict", model, source, "-o", tmp_path / "out.csv")
    header, row = rows_of(tmp_path / "out.csv")
    assert header[1] == "'@n" and row[:4] == [
        "'=referee\x0b",
        str(10**17 + 1),
        "-1.5",
        f"'{FORMULA}",
    ]
    command("predict", model, source, "-o", tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    assert [cell.data_type for cell in cells[:4]] == list("ssns") and cells[3].value == FORMULA


def test_typed_formats_keep_their_values(model, command, write, tmp_path):
    frame = pd.DataFrame(
        {
            "id": ["001", "002"],
            "n": [1, 2],
            "on": [datetime.datetime(2020, 1, 2)] * 2,
            "text": ["soup", None],
        }
    )
    frame.to_parquet(tmp_path / "in.parquet"), frame.to_excel(tmp_path / "in.xlsx", index=False)
    for suffix, read in {
        "parquet": pd.read_parquet,
        "xlsx": lambda path: pd.read_excel(path, dtype={"id": str}, engine="calamine"),
    }.items():
        command("predict", model, tmp_path / f"in.{suffix}", "-o", tmp_path / f"out.{suffix}")
        pd.testing.assert_frame_equal(
            read(tmp_path / f"out.{suffix}").iloc[:, :4], read(tmp_path / f"in.{suffix}")
        )
    records = [{"text": "soup", "meta": {"a": [1, None]}}, {"id": None, "text": "rice"}]
    written = command(
        "predict", model, write("in.jsonl", "\n".join(map(json.dumps, records)))
    ).splitlines()
    assert [dict(list(json.loads(line).items())[:-4]) for line in written] == records


def test_inputs_are_never_replaced_unasked(model, command, write, tmp_path):
    source = write("in.csv", "text,label\nsoup,a\ngoal,b\n")
    (tmp_path / "link.csv").symlink_to(source)
    command("predict", model, source, "-o", tmp_path / "link.csv", fails="--overwrite")
    command("predict", model, source, "-o", model, fails="one of the inputs")
    command("train", source, "-o", source, fails="one of the inputs")
    assert source.read_text() == "text,label\nsoup,a\ngoal,b\n"
    command("predict", model, source, "-o", source, "--overwrite")
    assert rows_of(source)[1][:3] == ["soup", "a", "cooking"]


def test_user_errors_are_one_line(model, command, write, tmp_path):
    out = ["-o", tmp_path / "m"]
    command("train", tmp_path / "absent.csv", *out, fails="No such file")
    command("train", NOTES, "-o", tmp_path / "no" / "m", fails="does not exist")
    command("train", NOTES, *out, "--target-accuracy", 95, fails="from 0.01 to 1")
    command("train", NOTES, *out, "--label", "text", "--text", "label", fails="look like ids")
    command("train", NOTES, *out, "--linker-url", "x", fails="needs --linker")
    command("predict", NOTES, NOTES, fails="not a kdgcn model")
    command("predict", model, NOTES, "--text", "body", fails="'text', 'label'")
    command("explain", model, " ", fails="explain takes a text")
    command(
        "evaluate",
        model,
        write("t.csv", "text,label\na,x\n"),
        fails="no label is one of the model's",
    )
    assert os.listdir(tmp_path) == ["t.csv"]


def test_markup_stays_text(model, command, write, tmp_path):
    command(
        "evaluate",
        model,
        write("t.csv", f"text,label\n{SCRIPT} soup,{SCRIPT}\nsoup,new\n"),
        "-o",
        tmp_path / "r.html",
    )
    explanation = explain(load(model), f"{SCRIPT} hotel \x1b[2J")
    for page in ((tmp_path / "r.html").read_text(), explanation._repr_html_()):
        assert "<script" not in page and "&lt;script&gt;" in page
    assert "\x1b" not in explanation.as_text() and "\x1b[30;48" in explanation.as_text(colour=True)


def test_the_target_accuracy_is_stored(command, tmp_path):
    assert "% of texts will be automatic" in command(
        "train", NOTES, "-o", tmp_path / "m", "--encoder", "none", "--target-accuracy", 0.95
    )
    assert 0.3 < load(tmp_path / "m").threshold_ != 0.7
    assert "0% of texts will be automatic" in command(
        "train", NOTES, "-o", tmp_path / "m", "--encoder", "none", "--target-accuracy", 1
    )


@pytest.mark.parametrize("name", ["sparse", "kdgcn"])
def test_duplicates_do_not_flatter_the_score(name):
    texts = [f"q{i * 7919}z" for i in range(40)] * 3
    training = train(MAKERS[name](), Labelled(texts, ["a", "b"] * 60, list(range(120))))
    assert training.scores["accuracy"] < 75 and training.baseline["accuracy"] < 75


def test_audit_finds_swapped_labels(notes, command, write, tmp_path):
    labels, swapped = list(notes.labels), range(0, 300, 30)
    for row in swapped:
        labels[row] = notes.labels[row - 100]
    found = audit(MAKERS["default"](), Labelled(notes.texts, labels, notes.rows)).suspects.head(10)
    assert (
        sum(
            row - 2 in swapped and notes.labels[row - 2] == label
            for row, label in zip(found.row, found.suggested)
        )
        >= 8
    )
    table = write("t.csv", NOTES.read_text() + "=soup,sport\n=SOUP,cooking\n")
    assert "row 302: sport; row 303: cooking" in command(
        "audit", table, "--encoder", "none", "-o", tmp_path / "a.csv"
    )
    assert {"'=soup", "'=SOUP"} <= set(pd.read_csv(tmp_path / "a.csv").text)


def test_standard_input_and_a_closed_pipe(model, write):
    with write("in.txt", "café soup\n" * 30_000).open() as lines:
        process = subprocess.Popen(
            [*PROGRAM, "predict", model, "-"],
            stdin=lines,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    assert [process.stdout.readline() for _ in range(2)][1].decode().startswith("café soup,cooking")
    process.stdout.close()
    assert process.stderr.read() == b"" and process.wait() == 141


@pytest.mark.parametrize("ending, status", [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interruption_harms_no_file(ending, status, model, write, tmp_path):
    output = write("out.csv", "precious")
    process = subprocess.Popen(
        [*PROGRAM, "predict", model, "-", "-o", output],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background shell ignores it
    )
    process.stdin.write(b"soup\n" * 2000), process.stdin.flush()
    while len(os.listdir(tmp_path)) < 2 and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(ending)
    assert process.stderr.read() == b"" and process.wait() == status
    assert output.read_text() == "precious" and os.listdir(tmp_path) == ["out.csv"]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_full_disk_harms_no_file(name, model, write, tmp_path):
    output = write(name, "precious")
    done = subprocess.run(
        [*PROGRAM, "predict", model, NOTES, "-o", output],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    assert output.read_text() == "precious" and os.listdir(tmp_path) == [name]


def test_slow_libraries_load_only_when_needed(model):
    script = f"""
import sys
from kdgcn.app.cli import run
assert "numpy" not in sys.modules
for saved in ({str(model)!r}, {str(EXAMPLES.parent / "tests/released/v1-kdgcn.kdgcn")!r}):
    assert run(["predict", saved, {str(NOTES)!r}]) == 0
assert not {{"torch", "transformers", "stanza", "matplotlib"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_fold_of_many_small_classes_is_not_taken_for_ids(notes):
    labels = [*range(24), 0, 1, 2]
    found = audit(MAKERS["kdgcn"](), Labelled(notes.texts[:27], labels, notes.rows[:27]))
    assert set(found.suspects["label"]) >= set(range(3, 24))  # no other row teaches these
