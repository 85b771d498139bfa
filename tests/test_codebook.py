"Classifying from a codebook, with no labels and with some."

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from kdgcn import TextClassifier, load
from kdgcn.core.errors import InputError
from kdgcn.ensemble.codebook import ENOUGH_EXAMPLES, Handover, fit_handicaps, wording

TOPICS = ["card arrival", "refund", "fees", "praise"]
CODEBOOK = {"card_arrival": None, "refund": None, "fees": None, "17": "praise"}
LABELS = np.array(list(CODEBOOK))


class Topical:
    """An encoder for texts such as "2 15": text 15 of topic 2. Every text shares one direction.

    A topic's name points only partly at its texts, and a little at the next topic's.
    """

    def encode(self, texts):
        return [self.vector(text) for text in texts]

    def vector(self, text):
        axes = np.eye(32)
        if text in TOPICS:
            topic = TOPICS.index(text)
            return axes[topic] + 0.6 * axes[(topic + 1) % 4] + axes[4 + topic] + axes[-1]
        noise = np.random.default_rng(list(text.encode())).normal(0, 0.22, 32)
        topics = [int(digit) for digit in text.split()[0] if digit in "0123"]
        return axes[topics].sum(axis=0) + noise + 2 * axes[-1]


def sample(sizes, start=0):
    topics = np.repeat(np.arange(len(sizes)), sizes)
    return [f"{topic} {start + row}" for row, topic in enumerate(topics)], LABELS[topics]


def fit(texts=(), labels=(), unlabeled=None, codebook=CODEBOOK):
    model = TextClassifier(encoder=Topical(), codebook=codebook, language="de", random_state=0)
    return model.fit(texts, labels, unlabeled=unlabeled)


NEW, TRUTH = sample([50] * 4, start=5000)
UNLABELLED, _ = sample([100] * 4, start=1000)


@pytest.mark.parametrize(
    ("label", "description", "expected"),
    [
        ("card_arrival", None, "card arrival"),
        ("Sci/Tech", " ", "Sci Tech"),
        ("comp.graphics", None, "comp graphics"),
        ("lateDelivery", "it came late", "late Delivery: it came late"),
        ("C++", None, "C++"),
        ("2.1", "too dear", "too dear"),
        ("体育", None, "体育"),
    ],
)
def test_labels_are_read_as_words(label, description, expected):
    assert wording(label, description) == expected


def test_unlabelled_texts_improve_on_the_names():
    from_names = fit(unlabeled=UNLABELLED[::100]).score(NEW, TRUTH)
    adapted = fit(unlabeled=UNLABELLED).score(NEW, TRUTH)
    assert 0.5 < from_names < adapted - 0.05
    assert adapted > 0.95


def test_a_large_class_is_not_cut_up_among_the_small_ones():
    model = fit(unlabeled=sample([350, 100, 60, 20])[0])
    assert model.score(*sample([100], start=5000)) > 0.9
    assert model.score(*sample([0, 50, 50], start=5000)) > 0.8


@pytest.mark.parametrize("sizes", [[1], [3, 0, 0, 0], [1, 1], [2, 0, 1], [5] * 4, [60, 1, 0, 8]])
def test_a_few_labels_do_no_harm(sizes):
    model = fit(*sample(sizes), UNLABELLED)
    assert model.score(NEW, TRUTH) > 0.95
    np.testing.assert_allclose(model.predict_proba(NEW).sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize(("unlabeled", "recall"), [(UNLABELLED, 0.9), (None, 0.5)])
def test_a_class_with_no_example_stays_predictable(unlabeled, recall):
    predicted = fit(*sample([100, 100, 100]), unlabeled).predict(NEW)
    missing = TRUTH == LABELS[3]
    assert np.mean(predicted[missing] == LABELS[3]) > recall
    assert np.mean(predicted[~missing] == TRUTH[~missing]) > 0.93


def test_enough_labels_take_over_from_misleading_names():
    texts, labels = sample([ENOUGH_EXAMPLES] * 4)
    swapped = np.roll(labels, ENOUGH_EXAMPLES)
    with_codebook = fit(texts, swapped).predict_proba(NEW)
    np.testing.assert_allclose(with_codebook, fit(texts, swapped, codebook=None).predict_proba(NEW))


def test_held_out_scores_have_not_seen_their_labels():
    texts = [f"x {row}" for row in range(100)]  # of no topic
    labels = LABELS[np.arange(100) % 4]
    model = fit(texts, labels)
    assert np.mean(model.classes_[model.held_out_proba_.argmax(axis=1)] == labels) < 0.4


def two_topics(n_texts, start):
    texts = [f"{['01', '23', '03'][row % 3]} {start + row}" for row in range(n_texts)]
    cells = [[str(topic) in text[:2] for topic in range(4)] for text in texts]
    return texts, pd.DataFrame(cells, columns=LABELS, dtype=int)


@pytest.mark.parametrize("n_labelled", [0, 1, 12])
def test_a_text_may_get_several_labels(n_labelled):
    model = fit(*two_topics(n_labelled, 0), UNLABELLED[::3] + two_topics(90, 100)[0])
    texts, truth = two_topics(90, 500)
    assert f1_score(truth, model.predict(texts), average="micro") > 0.75  # one label gives 2/3


def test_rows_with_several_columns():
    def table(texts):
        return pd.DataFrame({"subject": texts, "body": [f"{text} more" for text in texts]})

    model = fit(table([]), [], unlabeled=table(UNLABELLED))
    assert model.score(table(NEW), TRUTH) > 0.95


def test_saving_keeps_the_answers_and_a_batch_does_not_change_them(tmp_path):
    model = fit(*sample([6, 6]), UNLABELLED)
    model.save(tmp_path / "model.kdgcn")
    loaded = load(tmp_path / "model.kdgcn", encoder=Topical())
    alone = np.vstack([loaded.predict_proba([text]) for text in NEW[::20]])
    np.testing.assert_allclose(alone, model.predict_proba(NEW)[::20], atol=1e-4)


def test_a_codebook_that_cannot_be_read_is_refused():
    with pytest.raises(InputError, match="encoder"):
        TextClassifier(encoder=None, codebook=CODEBOOK).fit([], [], unlabeled=UNLABELLED)
    with pytest.raises(InputError, match="'17' has no name in words"):
        fit(unlabeled=UNLABELLED, codebook={**CODEBOOK, "17": None})


@pytest.mark.parametrize("centre", [-8, 0, 5])
def test_handicaps_bring_false_claims_within_their_bounds(centre):
    claims = 1 / (1 + np.exp(-np.random.default_rng(0).normal(centre, 1, (1000, 1))))
    handicaps = fit_handicaps(claims, np.zeros((1000, 1), bool), n_claiming=1)
    kept = Handover(np.zeros(1), handicaps, several_labels=True).probabilities(claims, 0)
    assert 10 <= np.sum(kept > 0.5) <= 33


def test_the_command_starts_from_a_codebook_and_no_labels(command, notes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": notes.texts[::3]}).to_csv("answers.csv", index=False)
    pd.DataFrame({"label": notes.classes}).to_csv("codes.csv", index=False)

    options = ["--codebook", "codes.csv", "-o", "m.kdgcn", "--report", "report.html"]
    printed = " ".join(command("train", "answers.csv", *options).split())
    assert "promises no accuracy" in printed
    assert "Did not write report.html" in printed
    assert not (tmp_path / "report.html").exists()

    command("predict", "m.kdgcn", "answers.csv", "-o", "coded.csv")
    coded = pd.read_csv("coded.csv")
    assert np.mean(coded.prediction == notes.labels[::3]) > 0.9
    assert coded.review.notna().all()
    assert "cooking" in command("explain", "m.kdgcn", "my bread is flat")
