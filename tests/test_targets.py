"Several labels, corrections, recall targets and pandas, from `train` to `decide`."

import json
import warnings
from dataclasses import replace
from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import MAKERS
from test_trust import coin_flips, labelled, nonsense

from kdgcn import InputError, TextClassifier, audit, decide, load, train
from kdgcn.app import outcomes
from kdgcn.app.baseline import baseline_predictions
from kdgcn.app.drift import SAMPLE_SIZE, DriftWatch
from kdgcn.app.fair_sample import matched_sample
from kdgcn.app.promise import cutoff_for
from kdgcn.app.shortlist import Shortlist, worth_labelling
from kdgcn.app.targets import set_targets
from kdgcn.core.intervals import estimate_scores
from kdgcn.core.metrics import scores
from kdgcn.estimator.training_set import HeldOut
from kdgcn.text.columns import join_columns

TOPICS = ["delivery", "price", "staff"]


def quick(**settings):
    "A model of words alone, which trains in a moment."
    return MAKERS["sparse"](without=["characters", "concepts", "graph", "topics"], **settings)


def answers(n, seed):
    "Texts that name each of their labels nine times in ten."
    rng = np.random.default_rng(seed)
    labels = [[topic for topic in TOPICS if rng.random() < 0.35] for _ in range(n)]
    named = [[topic for topic in topics if rng.random() < 0.9] for topics in labels]
    return [" ".join(["about", *words]) for words in named], labels


def tickets(n, seed):
    "A tenth are serious. Most of those say `lawyer`, and the rest only `waiting`, as others do."
    rng = np.random.default_rng(seed)
    serious = rng.random(n) < 0.1
    cues = np.where(
        serious,
        rng.choice(["lawyer", "waiting"], n, p=[0.7, 0.3]),
        rng.choice(["hello", "waiting"], n, p=[0.8, 0.2]),
    )
    texts = [f"{cue} {word}" for cue, word in zip(cues, nonsense(n, seed, 1))]
    return texts, np.where(serious, "serious", "routine")


@pytest.fixture(scope="module")
def saved_notes(notes, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "notes.kdgcn"
    train(MAKERS["sparse"](), notes).model.save(path)
    return path


# Several labels and columns


def test_several_labels_are_scored_and_promised_as_whole_sets():
    training = train(quick(), *answers(600, 0), target_accuracy=0.85)
    assert training.scores["micro_f1"] > training.scores["accuracy"] > 85
    assert training.baseline["micro_f1"] > 90 and "whole set right" in repr(training)

    texts, labels = answers(2000, 1)
    decided = decide(training.model, texts)
    right = np.array([found == own for found, own in zip(decided["prediction"], labels)])
    automatic = decided["review"] == ""
    assert automatic.mean() > 0.5 and right[automatic].mean() > 0.85
    assert [] in [record["prediction"] for record in json.loads(decided.to_json())]


@pytest.mark.parametrize("held_out_by", ["time", "group"])
def test_several_labels_and_columns_work_with_times_and_groups(held_out_by):
    texts, labels = answers(200, 0)
    frame = pd.DataFrame({"subject": texts, "body": nonsense(200, 0), "codes": labels})
    frame["key"] = np.arange(200) // 4
    columns = {"text": ["subject", "body"], "label": "codes", held_out_by: "key"}
    training = train(quick(), frame, **columns)
    assert training.held_out == (40 if held_out_by == "time" else 200)
    assert training.scores["micro_f1"] > 80 and training.baseline["micro_f1"] > 80
    assert training.model.text_columns_ == ["subject", "body"]
    assert decide(training.model, frame)["prediction"].index.equals(frame.index)


def test_the_audit_finds_a_missing_label_and_a_conflict_between_sets():
    texts, labels = answers(200, 0)
    texts += ["about price staff and more", "about price staff and more"]
    labels += [["price"], ["staff", "price"]]
    found = audit(quick(), texts, labels)
    assert found.suspects.set_index("row").loc[200, "suggested"] == "price;staff"
    assert 201 not in found.suspects.row.tolist()
    assert found.conflicts.label.tolist()[-2:] == ["price", "price;staff"]
    json.dumps(found.summary())


def test_the_audit_tells_equal_row_numbers_in_two_files_apart():
    data = labelled(["card lost", "card lost", "high fee", "high fee"], "abab")
    data = replace(data, rows=[2, 3, 2, 3], files=["x.csv", "x.csv", "y.csv", "y.csv"])
    report = audit(quick(), data).as_text()
    assert "conflicting labels: 2" in report and "y.csv, row 2: a; y.csv, row 3: b" in report


def test_the_ranges_of_f1_hold_the_plain_figures():
    rng = np.random.default_rng(0)
    truth = rng.random((300, 4)) < 0.3
    predicted = truth ^ (rng.random((300, 4)) < 0.1)
    score = estimate_scores(truth, predicted, np.arange(300))
    assert score.percentages() == pytest.approx(scores(truth, predicted))
    assert score.micro_f1.low < score.micro_f1.value < score.micro_f1.high < 0.9


# The baseline


def test_the_baseline_is_not_drowned_by_a_long_column():
    labels = np.arange(100) % 2
    subjects = np.array(["refund", "login"])[labels]
    words = np.random.default_rng(0).choice(nonsense(300, 0, 1), (100, 200))
    texts = [join_columns([subject, " ".join(body)]) for subject, body in zip(subjects, words)]
    predicted = baseline_predictions(texts, labels, np.arange(100) % 5, np.ones(100, np.float32))
    assert (predicted == labels).all()


def test_the_baseline_gives_no_warning_with_very_many_classes():
    texts = nonsense(300, 0, 1) + nonsense(100, 0, 1)
    targets = np.arange(400) % 300
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = baseline_predictions(texts, targets, np.arange(400) // 80, np.ones(400, np.float32))
    assert (found == targets)[300:].all()


def test_weights_reach_the_model_and_the_baseline_but_not_the_scores():
    texts = ["maybe", "maybe", "maybe", "yes", "no"] * 10
    training = train(quick(), texts, list("aabab") * 10, sample_weight=[1, 1, 10, 1, 1] * 10)
    assert training.model.predict(["maybe"]).tolist() == ["b"]
    assert training.scores["accuracy"] == training.baseline["accuracy"] == 60


def test_weights_reach_the_folds_of_a_model_that_is_trained_again(monkeypatch):
    model = MAKERS["kdgcn"](edges="wc").set_params(max_epochs=1)
    fit_fold = type(model)._fit_fold
    ratios = []

    def noting_weights(self, data):
        ratios.append(data.weights.max() / data.weights.min())
        return fit_fold(self, data)

    monkeypatch.setattr(type(model), "_fit_fold", noting_weights)
    train(model, nonsense(20, 0), list("ab") * 10, sample_weight=[1, 3] * 10)
    assert ratios == pytest.approx([3] * 5)


# Corrections


@pytest.mark.parametrize("wrong", [True, False])
def test_reviewed_rows_move_neither_the_score_nor_the_promise(wrong):
    labels = coin_flips(200)
    texts = [f"{label * 3} {word}" for label, word in zip(labels, nonsense(200, 0, 1))]
    if wrong:  # hard reviewed rows beside easy fair ones, or the reverse
        texts[100:] = nonsense(100, 1)
    else:
        texts[:100] = nonsense(100, 1)
    training = train(quick(), labelled(texts, labels, reviewed=[False] * 100 + [True] * 100), 0.9)
    assert max(training.held_out_rows.rows) == 99 and "100 reviewed rows" in repr(training)
    assert (training.scores["accuracy"] > 95) == wrong
    assert (training.model.threshold_ < inf) == wrong


def test_reviewed_rows_alone_give_no_score_and_no_promise(notes):
    data = replace(notes, reviewed=[True] * 300, times=list(range(300)))
    training = train(quick(), data, target_accuracy=0.6, recall={"money": 0.6})
    assert training.scores is None and "picked at random" in repr(training)
    assert "" not in decide(training.model, notes.texts)["review"]


def test_newer_reviewed_rows_do_not_take_the_place_of_the_newest_fair_ones(notes):
    times = np.random.default_rng(0).permutation(300)
    data = replace(notes, times=times.tolist(), reviewed=(times >= 200).tolist())
    assert train(quick(), data).held_out == 40


def test_the_scored_rows_are_matched_to_new_unlabelled_texts_and_not_to_copies():
    texts, labels = tickets(400, 0)
    data = labelled(texts, labels, reviewed=[False] * 390 + [True] * 10)
    easier = [text for text in tickets(600, 1)[0] if "waiting" not in text]
    easier += tickets(300, 2)[0]
    plain = train(quick(), data)
    matched = train(quick(), replace(data, unlabeled=easier))
    assert matched.matched and matched.scores["accuracy"] > plain.scores["accuracy"]
    assert matched.held_out < matched.model.review_.outcomes.is_new.sum() == plain.held_out
    assert not train(quick(), replace(data, unlabeled=["RE: " + texts[0]] * 300)).matched


def test_nothing_is_matched_to_harder_texts_or_with_few_rows():
    confidence = np.linspace(0.5, 1, 100)
    right = np.ones(100, bool)
    assert matched_sample(confidence, right, confidence[:50]) is None
    assert matched_sample(confidence[::5], right[::5], confidence[50:]) is None
    assert matched_sample(confidence, right, confidence[60:]).tolist() == [False] * 60 + [True] * 40


# Recall targets


def test_a_cutoff_delivers_its_recall_nineteen_times_in_twenty():
    rng = np.random.default_rng(0)
    draws = rng.random((400, 150))
    missed = np.array([min(cutoff_for(0.9, draw, draw > 0.5), 0.5) for draw in draws])
    assert 0.01 < np.mean(missed > 0.1) < 0.07  # the share of uniform values under a cutoff


def test_a_recall_target_catches_what_accuracy_hides(tmp_path):
    model = train(quick(), *tickets(1000, 0)).model
    texts, labels = tickets(3000, 1)

    def caught(model):
        decided = decide(model, texts)
        seen = (decided["prediction"] == "serious") | (decided["review"] != "")
        return seen[labels == "serious"].mean(), decided["review"]

    assert caught(model)[0] < 0.8
    assert "That promises 90%" in repr(set_targets(model, recall={" Serious": 0.9})).replace(
        "\n", " "
    )
    model.save(tmp_path / "m")
    share, review = caught(load(tmp_path / "m"))
    assert share > 0.9 and "possibly serious" in review and (review == "").mean() > 0.7


def test_too_few_texts_of_a_costly_class_send_every_other_text_to_review():
    texts, labels = tickets(200, 0)
    training = train(quick(), texts, labels, recall={"serious": 0.95})
    decided = decide(training.model, texts)
    assert set(decided["prediction"][decided["review"] == ""]) == {"serious"}
    assert "at least 59" in " ".join(training.promise.sentences())


def test_a_recall_target_works_with_several_labels():
    model = train(quick(), *answers(600, 0), recall={"staff": 0.95}).model
    texts, labels = answers(2000, 1)
    decided = decide(model, texts).to_frame()[["staff" in own for own in labels]]
    given = decided.prediction.map(lambda found: "staff" in found)
    assert given.mean() < 0.95 < (given | (decided.review != "")).mean()


@pytest.mark.parametrize(
    ("recall", "message"),
    [
        ({"mony": 0.9}, "names 'mony'.*money"),
        ({"money": 95}, "from 0.01 to 1"),
        (0.9, "must be like"),
    ],
)
def test_a_bad_recall_target_is_refused_before_training(recall, message, notes):
    model = quick()
    with pytest.raises(InputError, match=message):
        train(model, notes, recall=recall)
    assert "classes_" not in vars(model)


# Changing the targets


def test_new_targets_are_what_training_again_would_give(saved_notes, notes):
    targets = {"target_accuracy": 0.95, "recall": {"money": 0.9}}
    again = train(MAKERS["sparse"](), notes, **targets)
    model = load(saved_notes)
    assert repr(set_targets(model, **targets)) == repr(again.promise)
    assert 0.7 < model.threshold_ == again.model.threshold_ < 1

    set_targets(model, target_accuracy=0.8)
    assert model.review_.recall_targets == again.model.review_.recall_targets
    set_targets(model, recall={})
    assert (model.review_.recall_targets, model.review_.target_accuracy) == ([], 0.8)


def test_an_older_file_says_why_its_targets_cannot_change():
    with pytest.raises(InputError, match="no held-out evidence.*train it again"):
        set_targets(load(Path(__file__).parent / "released" / "v2-sparse.kdgcn"), 0.9)


def test_the_evidence_is_bounded_and_keeps_the_largest_probabilities(monkeypatch):
    monkeypatch.setattr(outcomes, "MAX_PROBABILITIES", 100)
    probabilities = np.random.default_rng(0).dirichlet(np.ones(20), 50)
    kept = outcomes.largest_probabilities(probabilities).toarray()
    assert 90 < np.count_nonzero(kept) <= 100
    assert probabilities[kept == 0].max() < probabilities[kept > 0].min()


# pandas


def test_decisions_join_on_the_index_and_turn_into_json(saved_notes, notes):
    frame = pd.DataFrame({"text": [*notes.texts[::60], ""]}, index=[50, 4, 31, 2, 10, 7])
    model = load(saved_notes)
    decided = decide(model, frame.text, probabilities=True)
    joined = frame.join(pd.DataFrame(decided))
    assert joined.prediction[:5].tolist() == notes.labels[::60] and joined.review[7] == "empty"
    assert (
        joined.filter(like="p_")[[f"p_{c}" for c in model.classes_]][:5]
        .max(axis=1)
        .equals(joined.confidence[:5])
    )

    records = json.loads(json.dumps(decided.records(), allow_nan=False))
    assert records == decide(model, frame.text.tolist(), probabilities=True).records()
    assert set(records[-1].values()) == {None, "empty"}
    assert decide(model, [])["review"].tolist() == []


def test_whole_numbers_stay_whole_beside_an_empty_text():
    model = quick().fit(["card lost", "high fee"], [1, 2])
    assert decide(model, pd.Series(["card", None])).to_json().startswith('[{"prediction": 1,')


def test_a_frame_and_texts_with_labels_train_alike(notes):
    frame = pd.DataFrame({"text": notes.texts, "label": notes.labels}, index=range(900, 600, -1))
    from_frame = train(quick(), frame)
    assert from_frame.scores == train(quick(), frame.text, frame.label).scores
    assert from_frame.held_out_rows.rows[0] == 900
    suspects = audit(quick(), frame).suspects
    assert len(suspects) and frame.text[suspects.row].tolist() == suspects.text.tolist()


# What to label, and noticing change


def test_batches_give_the_shortlist_of_the_whole_file_in_bounded_memory(notes):
    model = quick().fit(notes.texts[::5], notes.labels[::5])
    shortlist = Shortlist(model, 10)
    for start in range(0, 300, 60):
        batch = notes.texts[start : start + 60]
        shortlist.add(batch, decide(model, batch), range(start, start + 60))
        assert len(shortlist.texts) <= 50
    assert shortlist.choose() == worth_labelling(model, notes.texts, 10).tolist()


def test_copies_and_empty_texts_do_not_fill_the_shortlist(saved_notes, notes):
    model = load(saved_notes)
    template = [f"Automatic notice about case {n * 37 + 1000}, no reply needed" for n in range(200)]
    rows = worth_labelling(model, notes.texts[:20] + template + ["hm"] * 50 + [""] * 50, 10)
    assert len(rows) == 10 and (rows >= 20).sum() <= 2 and rows.max() < 270
    assert worth_labelling(model, ["", " "]).tolist() == worth_labelling(model, []).tolist() == []
    assert sorted(worth_labelling(model, ["?", "hm", "hm"])) == [0, 1]


def test_only_a_changed_file_gets_a_note_and_its_new_subject_is_named():
    model = train(quick(), *tickets(400, 0), recall={"serious": 0.8}).model

    def notes_on(*batches):
        watch = DriftWatch(model)
        for batch in batches:
            watch.add(batch, decide(model, batch))
        assert len(watch.familiar.texts) <= SAMPLE_SIZE
        return watch.notes()

    usual = tickets(3000, 1)[0]
    outage = [f"website outage {word}" for word in nonsense(2000, 2, 1)]
    assert notes_on(usual, [""] * 3000) == notes_on(outage[:1]) == notes_on() == []
    note, _, group = notes_on(usual, outage)
    assert "where `train` expected" in note and "100%  website, outage" in group


# Models that have seen few labels, or held few out


class HoldsOutOneFold(TextClassifier):
    "Like a fine-tuned model, it has held-out predictions for only some rows."

    def _fit(self, data):
        fit = super()._fit(data)
        held = fit.held_out.folds == 0
        probabilities = np.where(held[:, None], fit.held_out.probabilities, np.nan)
        return replace(fit, held_out=HeldOut(np.where(held, 0, -1), probabilities))


def test_fine_tuning_is_suggested_only_where_it_could_help(notes):
    few = train(quick(), notes)
    many = replace(few, n_labelled=5000)
    assert "--fine-tune" not in repr(many)  # the user asked for no encoder
    few.model.set_params(encoder="auto")
    assert "--fine-tune" in repr(many) and "--fine-tune" not in repr(few)


def test_only_the_held_out_rows_are_scored_and_audited(notes):
    model = HoldsOutOneFold(**quick().get_params())
    assert train(model, notes).held_out == 60
    found = audit(model, notes)
    assert "Only 60 of the 300 rows" in repr(found) and len(found.suspects)
    assert (model.held_out_.folds[found.suspects.index] == 0).all()


CODEBOOK = {"cooking": "recipes and food", "money": None, "sport": "matches and athletes"}


def test_a_codebook_alone_has_no_score_and_no_row_skips_review(notes, tmp_path):
    texts = [text for text, label in zip(notes.texts, notes.labels) if label in CODEBOOK][::3]
    training = train(MAKERS["default"](codebook=CODEBOOK), texts, [None] * len(texts))
    assert training.scores is None and "promises no accuracy" in " ".join(training.caveats())
    training.model.save(tmp_path / "m")
    model = load(tmp_path / "m")
    review = decide(model, texts)["review"]
    assert "unchecked" in review and "" not in review
    assert len(worth_labelling(model, texts, 5)) == 5
    assert "cannot be promised" in repr(set_targets(model, 0.8))
    with pytest.raises(InputError, match="nothing to audit"):
        audit(model, texts, [None] * len(texts))


def test_a_class_with_no_example_is_unchecked_and_the_others_are_not(notes):
    frame = pd.DataFrame({"text": notes.texts, "label": notes.labels})
    frame = frame[frame.label.isin(CODEBOOK)][::2]
    training = train(
        MAKERS["default"](codebook=CODEBOOK), frame.text, frame.label.where(frame.label != "sport")
    )
    assert "if predicted: sport" in repr(training) and "Not scored" not in repr(training)
    decided = decide(training.model, frame.text).to_frame()
    assert set(decided.prediction[decided.review == ""]) == {"cooking", "money"}
    assert "sport" in decided.prediction.tolist()
