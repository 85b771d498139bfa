"Predict, correct and train again, from the command line."

import json
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import EXAMPLES

from kdgcn import TextClassifier, load, predict_file, read_labelled
from kdgcn.app.cli import run
from kdgcn.tables.corrections import correction_choices
from kdgcn.tables.writing import DropDown, Output, write_table

ROUTED = EXAMPLES / "helpdesk" / "routed.csv"
THIS_WEEK = EXAMPLES / "helpdesk" / "this_week.csv"
COLUMNS = "--text Subject --text Body --label Team --encoder none".split()


@pytest.fixture(scope="module")
def teams(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "teams.kdgcn"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KDGCN_CACHE", str(path.parent))
        assert run(["train", str(ROUTED), *COLUMNS, "-o", str(path)]) == 0
    return path


def correct(path, corrections):
    "Type `corrections` into the first rows of a workbook, as a spreadsheet program saves it."
    book = openpyxl.load_workbook(path)
    column = [cell.value for cell in book.active[1]].index("correction") + 1
    for row, typed in enumerate(corrections, 2):
        book.active.cell(row, column, typed).data_type = "s"
    book.save(path)


def test_the_loop_with_columns(teams, command, tmp_path):
    review, again = tmp_path / "review.xlsx", tmp_path / "again.kdgcn"
    assert "'Subject', 'Body'" in command("predict", teams, THIS_WEEK, "-o", review)
    command("train", review, *COLUMNS[:4], "-o", again, fails="nobody has checked")
    correct(review, ["ok", "new: scam", "Scam", "repiars"])
    command("predict", teams, THIS_WEEK, "-o", review, fails="--overwrite")
    command("train", ROUTED, review, *COLUMNS, "-o", again, fails="did you mean 'repairs'")
    correct(review, ["ok", "new: scam", "Scam", "repairs"])
    report = tmp_path / "report.html"
    printed = command("train", ROUTED, review, *COLUMNS, "-o", again, "--report", report)
    n_labelled, n_unchecked = len(pd.read_csv(ROUTED)) + 4, len(pd.read_csv(THIS_WEEK)) - 4
    assert f"{n_labelled} labelled texts in 7 classes; {n_unchecked} unlabelled" in printed
    assert set(load(again).classes_) - set(load(teams).classes_) == {"scam"}
    assert "review.xlsx" in report.read_text()

    assert "labels in 'Team'" in command("evaluate", again, ROUTED)
    words = ["Urgent", "Our freezer is due today and the two hour window has gone"]
    assert "come and gone" in command("explain", again, *words, "--past", ROUTED, "--past", review)
    command("explain", again, words[1], fails="'Subject', 'Body'")
    command("predict", again, EXAMPLES / "new.csv", fails="each of 'Subject', 'Body'")


def test_the_loop_with_several_labels(command, write, tmp_path):
    words = {"price": "dear fare", "speed": "slow late", "staff": "rude driver"}
    sets = [["price"], ["speed"], ["staff"], ["price", "staff"], ["speed", "staff"], []] * 12
    noise = np.random.default_rng(0).choice(list("bcdfghjk"), (len(sets), 3, 5))
    texts = [" ".join([*map(words.get, of), *map("".join, n)]) for of, n in zip(sets, noise)]
    table, model = tmp_path / "t.csv", tmp_path / "m.kdgcn"
    pd.DataFrame({"Answer": texts, "Codes": map("|".join, sets)}).to_csv(table, index=False)
    options = ["--encoder", "none", "-o", model]
    command("train", table, *options, fails="--label-separator '|'")
    options += ["--label-separator", "|", "--blank-is-none"]
    command("train", table, *options)

    new = write("new.txt", "dear fare rude driver\nslow late\n")
    command("predict", model, new, "-o", tmp_path / "r.xlsx")
    written = pd.read_excel(tmp_path / "r.xlsx", engine="openpyxl")
    assert written.prediction.tolist() == ["price|staff", "speed"]
    correct(tmp_path / "r.xlsx", ["ok", "(none)"])
    assert "74 labelled texts in 3 classes" in command(
        "train", table, tmp_path / "r.xlsx", *options
    )
    scores = json.loads(command("evaluate", model, table, "--json"))
    assert scores["classes"]["staff"]["support"] == 36


def test_the_drop_down_holds_hundreds_of_awkward_classes(tmp_path):
    classes = ["=1+1", "Yes, definitely", 'a "b"', "1-2", *(f"class, {i}" for i in range(600))]
    drop_down = DropDown("correction", correction_choices(classes, several=False), "advice", True)
    rows = [["=cmd", "class, 0", None], ["b", "class, 0", None], ["c", "=1+1", None]]
    added = {"prediction": str, "correction": str}
    write_table(path := tmp_path / "r.xlsx", Output(added, rows, ["text"], drop_down=drop_down))

    book = openpyxl.load_workbook(path)
    sheet = book.active
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:C4")
    cells = sheet.data_validations.dataValidation[0]
    assert "C2" in cells and "C1" not in cells
    name, area = re.fullmatch(r"'(.+)'!(.+)", cells.formula1).groups()
    offered = [cell for (cell,) in book[name][area]]
    assert [cell.value for cell in offered] == ["ok", *classes]
    assert {cell.data_type for cell in offered} == {"s"} == {sheet["A2"].data_type}

    correct(path, ["class, 599", "1-2", "ok"])  # no prediction shows the first two
    data = read_labelled(path)
    assert data.labels == ["class, 599", "1-2", "=1+1"] and "not read" not in str(data)


def test_a_class_that_was_escaped_in_a_csv_comes_back_as_it_was(write, tmp_path):
    model = TextClassifier(encoder=None).fit(
        ["good", "fine", "bad", "poor"], ["+ve", "+ve", "-ve", "-ve"]
    )
    output = tmp_path / "next.csv"
    predict_file(model, write("new.txt", "good\n"), output, to_label=1)
    assert "'+ve" in output.read_text()
    pd.read_csv(output).assign(correction="ok").to_csv(output, index=False)
    assert read_labelled(output).labels == ["+ve"]


def test_rows_to_label_have_no_label_yet(teams, command, tmp_path):
    mixed, output = tmp_path / "mixed.csv", tmp_path / "next.csv"
    pd.concat(map(pd.read_csv, [ROUTED, THIS_WEEK])).to_csv(mixed, index=False)
    assert "Wrote 5 rows" in command("predict", teams, mixed, "--to-label", 5, "-o", output)
    chosen = pd.read_csv(output)
    assert len(chosen) == 5 and chosen[["Team", "correction"]].isna().all(axis=None)
    command("predict", teams, ROUTED, "--to-label", 5, fails="a label in every row")
    command(
        "predict", teams, mixed, "--to-label", 5, "-o", mixed, "--overwrite", fails="would lose"
    )


def test_probabilities_and_other_targets(teams, command, tmp_path):
    def predicted(*options):
        command("predict", teams, THIS_WEEK, "-o", tmp_path / "out.csv", *options)
        return pd.read_csv(tmp_path / "out.csv")

    saved = teams.read_bytes()
    plain = predicted("--probabilities")
    assert np.allclose(plain.filter(regex="^p_").max(axis=1), plain.confidence)
    assert plain.review.isna().any() and predicted("--target-accuracy", 1).review.notna().all()
    cautious = predicted("--recall", "Safety=1")
    assert set(cautious.prediction[cautious.review.isna()]) <= {"safety"}
    assert teams.read_bytes() == saved


@pytest.mark.parametrize(
    "options, message",
    [
        ("--views separate", "--model kdgcn"),
        ("--patience 3", "--model kdgcn or ecka"),
        ("--model kdgcn --fine-tune", "no use for --fine-tune"),
        ("--model kdgcn --codebook absent.csv", "no use for --codebook"),
        ("--minutes 3", "give both"),
        ("--model kdgcn --text Subject", "column"),
        ("--encoder none --recall nobody=0.9", "the classes are"),
    ],
)
def test_an_option_that_does_not_suit_is_refused(options, message, command, tmp_path):
    arguments = ["--text", "Body", "--label", "Team", "-o", tmp_path / "m", *options.split()]
    command("train", ROUTED, *arguments, fails=message)
