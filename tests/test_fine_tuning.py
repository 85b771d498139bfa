"""Fine-tuning, with a tiny BERT of random weights.

The label of a text is whether one of its words is in capitals. The frozen parts fold case, so only
the tuned part can learn it.
"""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import BertConfig, BertModel, BertTokenizer

import kdgcn
from kdgcn import TextClassifier
from kdgcn.core.devices import seeded
from kdgcn.core.errors import InputError, SourceError
from kdgcn.embeddings.encoder import MULTILINGUAL, SentenceEncoder
from kdgcn.ensemble import tuned_part, tuning_budget
from kdgcn.ensemble.fine_tuning import FineTuning
from kdgcn.ensemble.parts import Corpus, Training
from kdgcn.ensemble.tuned_part import TUNED, TunedScorer, split_rows
from kdgcn.ensemble.tuning_budget import Budget
from kdgcn.ensemble.tuning_choice import Candidate, probe
from kdgcn.ensemble.tuning_loop import Head, Labels, tune
from kdgcn.estimator.labelling import learn_several_labels
from kdgcn.text.language import choose_language

FILLERS = [a + b + c for a in "bdfgklmn" for b in "aeiou" for c in "prstv"]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "|", "now", "NOW", *FILLERS]


def made_up(n, seed=0):
    random = np.random.default_rng(seed)
    shouts = random.integers(2, size=n)
    texts = [" ".join([*random.choice(FILLERS, 5), ["now", "NOW"][s]]) for s in shouts]
    return texts, shouts


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private") / "tiny-bert"
    config = BertConfig(
        vocab_size=len(VOCABULARY),
        hidden_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=64,
    )
    with seeded(0):
        BertModel(config).save_pretrained(folder)
    vocabulary = {word: number for number, word in enumerate(VOCABULARY)}
    BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    return folder


def classifier(folder, **settings):
    usual = dict(encoder=None, language="xx", fine_tune=folder, random_state=0)
    return TextClassifier(**usual | settings)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def one_cache(empty_cache, cache, monkeypatch):
    "The cache notes where the base's folder is, and holds the tuned export."
    monkeypatch.setenv("KDGCN_CACHE", str(cache))


@pytest.fixture(scope="module")
def tuned(tiny, cache):
    texts, labels = made_up(400)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KDGCN_CACHE", str(cache))
        return classifier(tiny).fit(texts, labels, groups=np.arange(400) // 4)


def test_it_learns_what_the_frozen_parts_cannot(tuned):
    texts, labels = made_up(200, seed=1)
    assert tuned.score(texts, labels) > 0.95
    assert max(tuned.weights_, key=tuned.weights_.get) == TUNED
    assert "fine-tuned tiny-bert for 10 epochs" in tuned.describe_choices()


def test_only_whole_groups_that_it_never_saw_are_scored(tuned):
    scored = tuned.held_out_.folds >= 0
    assert 60 <= scored.sum() <= 100
    assert (np.isnan(tuned.held_out_.probabilities).any(axis=1) == ~scored).all()
    assert not set(tuned.groups_[scored]) & set(tuned.groups_[~scored])


def test_a_prediction_does_not_depend_on_its_batch(tuned):
    texts = [*made_up(20, seed=1)[0], "NOW", "bap " * 300]
    alone = np.concatenate([tuned.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(tuned.predict_proba(texts), alone, atol=1e-5)


def test_explain_follows_the_tuned_part(tuned):
    text = "bap dor kit NOW"
    assert TUNED in tuned.answering(text)[1]
    assert 'Without "now"' in str(kdgcn.explain(tuned, text))


def test_train_scores_only_the_held_out_rows_and_says_so(tiny):
    texts, labels = made_up(300)
    report = kdgcn.train(classifier(tiny), texts, labels, target_accuracy=0.9)
    assert len(report.held_out_rows.texts) == 60
    assert "only the 60 rows that were kept from it" in " ".join(str(report).split())


def test_the_file_has_no_path_and_predicts_without_pytorch(tuned, tiny, tmp_path):
    path = tmp_path / "tuned.kdgcn"
    tuned.save(path)
    assert os.fsencode(tiny.parent.name) not in path.read_bytes()
    code = (
        f"import sys, kdgcn; model = kdgcn.load({str(path)!r});"
        "print(model.predict(['bap now', 'bap NOW']).tolist(), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[0, 1] False\n"


def test_a_base_that_has_moved_is_asked_for(tuned, tiny, tmp_path, monkeypatch):
    path = tmp_path / "tuned.kdgcn"
    tuned.save(path)
    monkeypatch.setenv("KDGCN_CACHE", str(tmp_path / "another machine"))
    with pytest.raises(SourceError, match="fine_tune=FOLDER"):
        kdgcn.load(path).predict(["bap NOW"])
    moved = shutil.copytree(tiny, tmp_path / "moved")
    assert kdgcn.load(path, fine_tune=moved).predict(["bap now", "bap NOW"]).tolist() == [0, 1]


def test_random_labels_score_at_chance_although_they_are_memorised(tiny, monkeypatch):
    monkeypatch.setattr(tuning_budget, "MAX_EPOCHS", 40)
    monkeypatch.setattr(tuning_budget, "USUAL_EPOCHS", 40)
    monkeypatch.setattr(tuned_part, "MIN_GAIN", -np.inf)  # keep it, so that its scores show
    texts, _ = made_up(500)
    labels = np.random.default_rng(1).integers(2, size=500)
    model = classifier(tiny).fit(texts, labels)

    scored = model.held_out_.folds >= 0
    right = model.learned_.cascade.scorers[TUNED].scores(Corpus(texts)).argmax(1) == labels
    assert right[~scored].mean() > 0.85
    assert right[scored].mean() < 0.63
    probabilities = model.held_out_.probabilities[scored]
    assert np.mean(probabilities.argmax(1) == labels[scored]) < 0.63


def test_a_part_that_earns_nothing_is_left_out(tiny):
    texts, labels = made_up(200)
    texts = [text.replace("NOW", "today").replace("now", "later") for text in texts]  # both unknown
    model = classifier(tiny).fit(texts, labels)
    frozen = classifier(False).fit(texts, labels)
    assert "left it out" in model.describe_choices()
    assert TUNED not in model.learned_.cascade.scorers
    np.testing.assert_array_equal(model.held_out_.probabilities, frozen.held_out_.probabilities)


def test_several_labels_and_columns(tiny):
    def table(n, seed):
        texts, shouts = made_up(n, seed)
        channels = np.random.default_rng(seed + 9).choice(["bap", "dor"], n)
        truth = np.column_stack([shouts, channels == "bap"]).astype(int)
        return pd.DataFrame({"body": texts, "channel": channels}), truth

    model = classifier(tiny).fit(*table(400, seed=0))
    rows, truth = table(200, seed=1)
    assert model.learned_.cascade.scorers[TUNED].columns == [1, 0]
    assert np.mean(model.predict(rows) == truth) > 0.95


def test_a_head_starts_at_the_shares_of_several_labels():
    truth = np.random.default_rng(0).random((2000, 3)) < [0.5, 0.1, 0.01]
    vectors = torch.randn(20, 8)
    head = Head(vectors, Labels(truth, np.ones(2000), n_classes=3))
    np.testing.assert_allclose(head(vectors)[0].sigmoid().detach(), truth.mean(axis=0), atol=1e-3)


def test_thresholds_of_several_labels_use_the_rows_that_were_taught():
    random = np.random.default_rng(0)
    frozen = random.beta(0.3, [2, 10], (3000, 2))
    truth = random.random((3000, 2)) < frozen
    held_out = np.where(np.arange(3000)[:, None] < 50, frozen, np.nan)

    of_all = learn_several_labels(frozen, truth).thresholds
    assert not np.allclose(learn_several_labels(held_out, truth).thresholds, of_all, atol=0.01)
    assert (learn_several_labels(held_out, truth, stand_in=frozen).thresholds == of_all).all()


def test_the_cascade_spares_the_tuned_part_the_easy_texts(tiny, monkeypatch):
    texts, labels = made_up(1200)
    texts[:600] = [f"{text} {['calm', 'loud'][label]}" for text, label in zip(texts, labels[:600])]
    model = classifier(tiny).fit(texts, labels)

    read = []
    scores = TunedScorer.scores
    monkeypatch.setattr(TunedScorer, "scores", lambda s, c: read.extend(c.texts) or scores(s, c))
    assert model.predict(["bap dor kit NOW loud", "bap dor kit NOW"]).tolist() == [1, 1]
    assert read == ["bap dor kit NOW"]


def test_sample_weight_decides_between_conflicting_labels(tiny):
    texts, labels = made_up(200)
    rows = np.arange(400)
    for weights, wanted in (([9, 1], labels), ([1, 9], 1 - labels)):
        both = Labels(np.r_[labels, 1 - labels], np.repeat(weights, 200) / 5, n_classes=2)
        with seeded(0):
            candidate = Candidate(SentenceEncoder(tiny), texts * 2)
            _, head = probe(candidate.encoder, both, rows)
            tune(candidate.encoder, head, both, 1, 1e-3, lambda: np.inf)
        logits = head(candidate.encoder.read(rows[:200]))
        assert np.mean(logits.argmax(1).numpy() == wanted) > 0.9


def test_training_ends_on_time_with_the_rate_near_zero(tiny, monkeypatch):
    rates = []
    step = torch.optim.AdamW.step

    def one_second_a_step(optimizer):
        rates.append(optimizer.param_groups[0]["lr"])
        step(optimizer)

    monkeypatch.setattr(torch.optim.AdamW, "step", one_second_a_step)
    monkeypatch.setattr(Budget, "clock", lambda _: len(rates))
    texts, targets = made_up(320)
    labels = Labels(targets, np.ones(320), n_classes=2)
    encoder = Candidate(SentenceEncoder(tiny), texts).encoder
    _, head = probe(encoder, labels, np.arange(50))
    epochs = tune(encoder, head, labels, 50, 1e-3, Budget(minutes=0.5).seconds_left)
    assert (len(rates), epochs) == (30, 3)
    assert rates[-1] < max(rates) / 20


def test_with_no_time_left_it_says_so(tiny):
    model = classifier(tiny, minutes=1e-6).fit(*made_up(200))
    assert "time ran out" in model.describe_choices()
    assert TUNED not in model.weights_


def test_every_class_is_taught():
    random = np.random.default_rng(0)
    for seed in range(20):
        targets = np.unique(random.zipf(1.5, 300), return_inverse=True)[1]
        training = Training.example(Corpus([""] * 300), targets)
        training = replace(training, groups=random.integers(150, size=300), seed=seed)
        taught, held = split_rows(training)
        assert set(targets[taught]) == set(targets)
        assert not set(training.groups[taught]) & set(training.groups[held])


def test_other_languages_get_the_multilingual_model():
    tuning = FineTuning(True, None, choose_language([], "de"), "cpu")
    assert (tuning.small.name, tuning.large) == (MULTILINGUAL, None)


@pytest.mark.parametrize(
    "n_texts, settings, error, message",
    [
        (199, {}, InputError, "needs 200 labelled texts, and there are 199"),
        (200, {"minutes": 0}, InputError, "minutes must be"),
        (200, {"minutes": "5"}, InputError, "minutes must be"),
        (200, {"minutes": float("nan")}, InputError, "minutes must be"),
        (200, {"fine_tune": 3}, InputError, "fine_tune must be"),
        (200, {"fine_tune": "./no such folder"}, SourceError, "no such folder"),
    ],
)
def test_bad_input_is_refused(tiny, n_texts, settings, error, message):
    with pytest.raises(error, match=message):
        classifier(tiny, **settings).fit(*made_up(n_texts))
