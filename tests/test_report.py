"`evaluate`, the HTML report and `explain`, with one label or several and one column or several."

import json
import re
from datetime import date
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import confusion_matrix, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from kdgcn import (
    InputError,
    KDGCNClassifier,
    TextClassifier,
    decide,
    evaluate,
    explain,
    plot_neighbourhood,
    train,
    write_report,
)
from kdgcn.app.evaluation import evaluate_held_out
from kdgcn.app.findings import NOTHING, Goal, class_results, confusion, trade_off, trade_offs
from kdgcn.core.intervals import Estimate

EXAMPLES = Path(__file__).parents[1] / "examples"
COLUMNS = ["Channel", "Subject", "Body"]
SCRIPT = '"><script>alert(1)</script>{{ 7*7 }}'


def sparse_model():
    return TextClassifier(encoder=None, random_state=0)


@pytest.fixture(scope="module")
def tickets():
    return pd.read_csv(EXAMPLES / "helpdesk" / "routed.csv", index_col="Ticket")


@pytest.fixture(scope="module")
def routing(tickets):
    return train(sparse_model(), tickets[:180], text=COLUMNS, label="Team", recall={"safety": 0.8})


@pytest.fixture(scope="module")
def survey():
    answers = pd.read_csv(EXAMPLES / "survey" / "answers.csv", keep_default_na=False)
    key = pd.read_csv(EXAMPLES / "survey" / "answer_key.csv", keep_default_na=False)
    return answers.assign(Codes=key.Codes.str.findall("[^;]+"))


@pytest.fixture(scope="module")
def coding(survey):
    return train(sparse_model(), survey[:130], text="Answer", label="Codes")


class Page(HTMLParser):
    "A report's words, and the tags that it uses."

    def __init__(self, result, folder, **names):
        super().__init__()
        self.words = ""
        self.tags = set()
        write_report(result, folder / "report.html", **names)
        self.source = (folder / "report.html").read_text(encoding="utf-8")
        self.feed(self.source)
        self.words = " ".join(self.words.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.words += " "

    def handle_data(self, data):
        self.words += data


# evaluate


def test_a_frame_and_x_and_y_are_scored_alike(routing, tickets):
    test = tickets[180:]
    whole = evaluate(routing.model, test)
    apart = evaluate(routing.model, test[["Team", *reversed(COLUMNS)]], test.Team)
    renamed = evaluate(routing.model, test.rename(columns={"Team": "x"}), label="x")
    assert whole.summary() == apart.summary() == renamed.summary()
    assert whole.rows == apart.rows == test.index.tolist()
    assert whole.summary()["accuracy"] == pytest.approx(100 * routing.model.score(test, test.Team))


def test_a_recall_target_counts_the_texts_that_a_person_sees(routing, tickets):
    test = tickets[180:]
    decided = decide(routing.model, test)
    caught = ((decided["prediction"] == "safety") | (decided["review"] != ""))[
        test.Team == "safety"
    ]
    found = evaluate(routing.model, test).summary()["recall_targets"]["safety"]
    assert found == pytest.approx({"target": 80, "recall_with_review": 100 * caught.mean()})


def test_several_labels_are_scored_as_scikit_learn_does(coding, survey):
    model = coding.model
    test = survey[130:]
    as_matrix = MultiLabelBinarizer(classes=model.classes_).fit_transform
    truth = as_matrix(test.Codes)
    predicted = as_matrix(model.predict(test.Answer))
    forms = [test.Codes, test.Codes.map(set), truth, pd.DataFrame(truth, columns=model.classes_)]
    for labels in forms:
        summary = json.loads(json.dumps(evaluate(model, test.Answer, labels).summary()))
        assert summary["accuracy"] == pytest.approx(100 * (truth == predicted).all(1).mean())
        for average in ("micro", "macro"):
            expected = 100 * f1_score(truth, predicted, average=average)
            assert summary[f"{average}_f1"] == pytest.approx(expected)


def test_a_label_that_the_model_lacks_spoils_its_set(coding, tmp_path):
    [given] = coding.model.predict(["Lower fares"])
    labels = [[label.upper() for label in given], [*given, "wifi"]]
    evaluation = evaluate(coding.model, ["Lower fares"] * 2, labels)
    assert evaluation.right.tolist() == [True, False]
    assert evaluation.unknown_labels == ["wifi"] and "drivers" in evaluation.untested
    assert confusion(evaluation).taken_for("wifi") == [(NOTHING, 1)]
    assert "labels that it lacks: wifi" in Page(evaluation, tmp_path).words


def test_blank_rows_are_left_out_and_the_rest_keep_their_numbers(coding):
    texts = ["Lower fares", " ", "Clean them", "More buses"]
    labels = [["fares"], ["fares"], None, ["frequency"]]
    assert evaluate(coding.model, texts, labels, [7, 8, 9, 10]).rows == [7, 10]


def test_a_blank_label_is_no_label(routing, tickets):
    assert evaluate(routing.model, tickets[:2], ["", "safety"]).rows == ["T-1002"]


def test_labels_of_the_wrong_form_are_refused(routing, coding, tickets):
    with pytest.raises(InputError, match="gives one label"):
        evaluate(routing.model, tickets[:2], [["safety", "returns"], ["billing"]])
    with pytest.raises(InputError, match="7 columns"):
        evaluate(coding.model, ["a", "b"], np.eye(2))
    with pytest.raises(InputError, match="no row has both"):
        evaluate(coding.model, [" "], [["fares"]])


# The report


@pytest.mark.parametrize("name", ["routing", "coding"])
def test_the_report_agrees_with_what_train_prints(name, request, tmp_path):
    training = request.getfixturevalue(name)
    evaluation = evaluate_held_out(training)
    in_use = trade_off(evaluation, training.model.threshold_)
    assert in_use.automatic == training.promise.share_automatic
    assert in_use.right == training.promise.share_right

    words = Page(training, tmp_path).words
    for scores in (training.scores, training.baseline):
        assert re.search(rf"Macro-F1 [^A-Za-z]*\b{scores['macro_f1']:.0f}% \(", words)
    assert f"{training.model.threshold_:.3f} (in use)" in words
    assert ("Micro-F1" in words) == training.model.several_labels_


def test_each_row_of_thresholds_is_what_predict_would_do(routing, tickets, monkeypatch):
    test = tickets[180:]
    for row in trade_offs(evaluate(routing.model, test)):
        monkeypatch.setattr(routing.model, "threshold_", row.threshold)
        assert row.automatic.value == pytest.approx(
            (decide(routing.model, test)["review"] == "").mean()
        )


def test_the_matrix_of_one_label_is_the_usual_one(routing):
    evaluation = evaluate_held_out(routing)
    matrix = confusion(evaluation)
    cells = [[matrix.pairs[a, b] for b in matrix.shown] for a in matrix.shown]
    assert cells == confusion_matrix(evaluation.truth, evaluation.predicted).tolist()
    assert confusion(evaluation, limit=2).n_hidden == 4
    slipped = sum(result.n_slipped for result in class_results(evaluation))
    assert slipped == (evaluation.automatic & ~evaluation.right).sum()


def test_a_verdict_allows_for_the_range():
    measured = Estimate(0.9, 0.8, 0.95)
    verdicts = [Goal(None, target, measured).verdict for target in (0.8, 0.85, 0.92, 0.96)]
    assert verdicts == ["met", "probably met", "probably missed", "missed"]


def test_the_report_names_files_without_their_folders(routing, tmp_path):
    page = Page(routing, tmp_path, model_file=tmp_path / "m.kdgcn", data_files=tmp_path / "t.csv")
    assert "m.kdgcn" in page.words and "t.csv" in page.words
    assert date.today().isoformat() in page.words
    assert tmp_path.name not in page.source


def test_the_report_shows_markup_as_text_and_masks_addresses(tmp_path):
    model = KDGCNClassifier(edges="wc", random_state=0).fit(["card", "fee"], [SCRIPT, "fee"])
    evaluation = evaluate(model, [f"card {SCRIPT} ann@example.com", "fee"], ["fee", SCRIPT])
    page = Page(evaluation, tmp_path, model_file="<img src=x>")
    assert not page.tags & {"script", "img"}
    assert f"card {SCRIPT}" in page.words and "ann@" not in page.source


def test_a_model_that_checks_everything_gets_a_report(tickets, tmp_path):
    training = train(sparse_model(), tickets[:30], text="Body", label="Team", target_accuracy=0.99)
    words = Page(training, tmp_path).words
    assert "Have a person check every text" in words and "Check everything (in use)" in words


# explain


def test_a_word_is_deleted_from_one_column_at_a_time(routing):
    row = {"Body": "Smoke came from the toaster", "Subject": "Smoke", "Channel": "web form"}
    found = explain(routing.model, row)
    assert found.summary() == explain(routing.model, [row[name] for name in COLUMNS]).summary()
    effects = {(word.column, word.name): word.effect for word in found.words}
    assert ("Channel", "web form") in effects and ("Channel", "web") not in effects

    rows = pd.DataFrame([row, {**row, "Subject": ""}])
    safety = routing.model.classes_.tolist().index("safety")
    whole, without = special.logit(routing.model.predict_proba(rows)[:, safety])
    assert effects["Subject", "smoke"] == pytest.approx(whole - without, abs=1e-4)
    assert re.search(r'"smoke"[^;\n]* in Body', repr(found))
    assert any("Body: smoke" in text.get_text() for text in plot_neighbourhood(found).axes[0].texts)


def test_a_row_needs_all_its_cells(routing, coding):
    with pytest.raises(InputError, match="reads Channel, Subject, Body"):
        explain(routing.model, "Smoke")
    with pytest.raises(InputError, match="reads one text"):
        explain(coding.model, ["More", "buses"])


def test_each_of_several_labels_has_its_own_reasons(coding):
    found = explain(coding.model, "Lower fares and friendlier drivers")
    strongest = {reasons.label: reasons.words[0].name for reasons in [found, *found.other_labels]}
    assert strongest.keys() == set(found.labels) == {"fares", "drivers"}
    assert strongest["drivers"] == "drivers" and strongest["fares"] in ("lower", "fares")
    assert found.runner_up not in found.labels
    assert "It has no label" in repr(explain(coding.model, "No comment"))


def test_trivial_effects_are_kept_but_not_printed(coding):
    found = explain(coding.model, "I think that on the whole the drivers could be friendlier")
    trivial = [word.name for word in found.words if abs(word.effect) < 0.1]
    assert trivial and not any(f'"{name}"' in repr(found) for name in trivial)


def test_similar_past_texts_are_named_by_their_rows(routing, tickets):
    past = pd.concat([tickets, tickets])
    found = explain(routing.model, tickets.loc["T-1005"], past=past)
    assert found.similar[0].row == "T-1005" and found.similar[0].label == tickets.Team["T-1005"]
    assert len({match.row for match in found.similar}) == 3
    assert "Row T-1005" in repr(found) and "\x1f" not in repr(found)
    assert json.loads(json.dumps(found.summary()))["similar"][0]["similarity"] == pytest.approx(1)
    assert "No past text" in repr(explain(routing.model, ["", "", "Xylophone"], past=tickets))


def test_separate_views_are_weighed(notes):
    model = KDGCNClassifier(views="separate", random_state=0).fit(notes.texts, notes.labels)
    found = explain(model, "Parsnips and leeks")  # words that only their concepts place
    assert found.label == "cooking" and found.views[0].name == "concepts"
    assert 'Views of the graph for it: "concepts"' in repr(found)


def test_a_codebook_with_no_labels_is_explained_and_evaluated(survey, tmp_path):
    codebook = {"fares": "The price of tickets", "cleanliness": None}
    model = TextClassifier(codebook=codebook, random_state=0)
    training = train(model, survey[:40], text="Answer")
    with pytest.raises(InputError, match="nothing to report"):
        write_report(training, tmp_path / "report.html")

    found = explain(model, "It is too expensive")
    assert found.words[0].name == "expensive" and "says: The price of tickets" in repr(found)
    evaluation = evaluate(model, ["Too expensive", "Dirty seats"], list(codebook))
    assert evaluation.right.all() and not evaluation.automatic.any()
    words = Page(evaluation, tmp_path).words
    assert "Have a person check every text" in words and "no labelled example" in words
