import json
import os
import resource
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from conftest import EXAMPLES, MAKERS

from kdgcn import Labelled, audit, explain, load, read_labelled, train
from kdgcn.app.options import build_parser
from kdgcn.app.settings import new_model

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


def test_evaluate_reads_the_column_that_was_trained_on(command, notes, tmp_path):
    table, model = tmp_path / "t.csv", tmp_path / "m.kdgcn"
    columns = {"text": "sans objet", "english": notes.texts, "label": notes.labels}
    pd.DataFrame(columns).iloc[::10].to_csv(table, index=False)
    options = ["--text", "english", "--encoder", "none", "--target-accuracy", 1, "--whole-labels"]
    command("train", table, "-o", model, *options)
    printed = command("evaluate", model, table)
    assert "texts in 'english'" in printed and "Accuracy 100.0%" in printed
    assert "Every text needs review" in printed
    assert "texts in 'text'" in command("evaluate", model, table, "--text", "text")
    assert "texts in 'text'" in command("evaluate", model, NOTES)


def test_predict_names_a_renamed_column(model, command, write, tmp_path):
    table = write("t.csv", "text,review\nsoup,good\n")
    printed = command("predict", model, table, "-o", tmp_path / "out.csv")
    assert "the new one is 'review_2'" in printed and "Wrote 1 row to" in printed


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
    def threshold(target, says):
        options = ["-o", tmp_path / "m", "--encoder", "none", "--target-accuracy", target]
        assert says in " ".join(command("train", NOTES, *options).split())
        return load(tmp_path / "m").threshold_

    assert 0 < threshold(0.9, "promises 90%") < threshold(0.95, "promises 95%") < 1
    assert threshold(1, " 0% of texts will be automatic") > 1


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


@pytest.mark.parametrize(
    "ending, status", [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129)]
)
def test_an_interruption_harms_no_file(ending, status, model, write, tmp_path):
    output = write("out.csv", "precious")
    process = subprocess.Popen(
        [*PROGRAM, "predict", model, "-", "-o", output, "--overwrite"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL),  # a shell may ignore it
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
        [*PROGRAM, "predict", model, NOTES, "-o", output, "--overwrite"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert done.returncode == 1 and done.stderr.count("\n") == 1, done.stderr
    assert "free space" in done.stderr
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


OUTPUTS = {
    "model": ("out.kdgcn", ["train", "{table}", "--encoder", "none", "-o"]),
    "predictions": ("out.csv", ["predict", "{model}", "{table}", "-o"]),
    "report": ("out.html", ["evaluate", "{model}", "{table}", "-o"]),
    "plot": ("out.svg", ["explain", "{model}", "soup", "--plot"]),
    "audit": ("out.csv", ["audit", "{table}", "--encoder", "none", "-o"]),
}


@pytest.fixture
def small_table(write):
    return write(
        "t.csv", "text,label\n" + "".join(f"soup {i},cooking\nloan {i},money\n" for i in "abcdef")
    )


@pytest.mark.parametrize("kind", OUTPUTS)
def test_a_command_replaces_only_its_own_output(kind, model, small_table, command, write):
    name, arguments = OUTPUTS[kind]
    output = write(name, "a day of labelling")
    arguments = [*(word.format(model=model, table=small_table) for word in arguments), output]
    assert command(*arguments, fails="give --overwrite") == ""  # before any work
    assert output.read_text() == "a day of labelling"
    command(*arguments, "--overwrite")
    command(*arguments)

    output.write_bytes(output.read_bytes() + b"a remark")
    command(*arguments, fails="give --overwrite")
    output.chmod(0o444)
    command(*arguments, "--overwrite", fails="read-only")
    assert output.read_bytes().endswith(b"a remark")


def test_another_commands_output_is_not_replaced(model, small_table, command, tmp_path):
    output = tmp_path / "out.csv"
    command("predict", model, small_table, "-o", output)
    command("audit", small_table, "--encoder", "none", "-o", output, fails="give --overwrite")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.jsonl"])
def test_the_audit_is_written_in_any_format(name, small_table, command, tmp_path):
    small_table.write_text(small_table.read_text() + "soup a,money\n")
    command("audit", small_table, "--encoder", "none", "-o", tmp_path / name)
    assert 14 in read_labelled(tmp_path / name, label="label", time="row").times


def test_evaluate_matches_labels_to_the_models_classes(command, write, tmp_path):
    rows = "".join(f"soup {i},US\nloan {i},us\ngoal {i},1\n" for i in "abcdef")
    saved = tmp_path / "m.kdgcn"
    command(
        "train",
        write("t.csv", f"text,label\n{rows}"),
        "--encoder",
        "none",
        "--exact-labels",
        "-o",
        saved,
    )
    test = write("test.csv", "text,label\nsoup,US\nsoup a,US\nloan,us\ngoal,1.0\n")
    assert json.loads(command("evaluate", saved, test, "--json"))["accuracy"] == 100


@pytest.mark.parametrize("typed, setting", [("none", None), ("auto", "auto"), ("a/b", ["a/b"])])
def test_the_encoder_option(typed, setting):
    arguments = ["train", "t.csv", "-o", "m", "--encoder", typed]
    assert new_model(build_parser().parse_args(arguments)).encoder == setting


def test_stanza_gets_the_device_and_the_language():
    arguments = "train t.csv -o m --model kdgcn --parser stanza --device cuda:1".split()
    texts = ["Meine Karte ist noch nicht angekommen", "Warum wurde die Zahlung abgelehnt?"]
    parser = new_model(build_parser().parse_args(arguments), texts).parser
    assert parser.language == "de" and "cuda:1" in str(vars(parser))
