"Separate views, and the validation texts of both KDGCNs and ECKA."

import pickle
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from scipy import special

from kdgcn import ECKAClassifier, InputError, KDGCNClassifier, load
from kdgcn.core.model_file import read_state
from kdgcn.core.training import validation_split
from kdgcn.graph.building import Edges
from kdgcn.graph.classifier import JOINT_ONLY
from kdgcn.knowledge import ConceptTable


def separate(**settings):
    return KDGCNClassifier(views="separate", random_state=0, **settings)


@pytest.fixture(scope="module")
def model(notes):
    return separate().fit(notes.texts[::2], notes.labels[::2])


def test_concepts_label_the_sample_and_words_alone_do_not(model, notes):
    without = separate(edges="wc").fit(notes.texts[::2], notes.labels[::2])
    assert model.score(notes.texts[1::2], notes.labels[1::2]) > 0.85
    assert without.score(notes.texts[1::2], notes.labels[1::2]) < 0.5
    assert max(model.view_weights_, key=model.view_weights_.get) == "concepts"
    assert without.concepts_ == without.concept_shares("a poodle") == []
    assert without.concept_embeddings().empty


def test_the_views_shares_add_up_to_the_prediction(model, notes):
    text = notes.texts[1]
    shares = model.view_shares(text)
    logits = sum(shares.values()) + model.learned_.bias
    np.testing.assert_allclose(special.softmax(logits), model.predict_proba([text])[0], atol=1e-5)
    np.testing.assert_allclose(np.hstack(list(shares.values())), model.transform([text])[0])


def test_embeddings_share_one_space(model):
    words = model.word_embeddings()
    concepts = model.concept_embeddings()
    assert words.shape[1] == concepts.shape[1] == 6 * len(model.classes_)
    assert (
        words.loc["garlic"] @ concepts.loc["flavorer"] > words.loc["garlic"] @ concepts.loc["sport"]
    )


def test_a_text_is_scored_by_itself_and_an_unknown_one_gets_the_shares(model, notes):
    texts = [*notes.texts[1:9:2], "qzx vvq"]
    together = model.predict_proba(texts)
    alone = np.vstack([model.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(together, alone, atol=1e-5)
    np.testing.assert_allclose(together[-1], model.class_shares_, atol=1e-6)


def test_a_saved_model_predicts_and_embeds_without_pytorch(model, notes, tmp_path):
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    np.testing.assert_array_equal(loaded.transform(notes.texts), model.transform(notes.texts))
    code = "import sys, kdgcn; print(*kdgcn.load('m').predict(['garlic']), 'torch' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.split() == [model.predict(["garlic"])[0], "False"]


def test_a_quoted_passage_cannot_be_chained_together(notes, tmp_path):
    passage = "zorblat quillfeather lives beside orchard viaduct since michaelmas"
    quoting = [f"{one} {passage} {other}" for one, other in zip(notes.texts, notes.texts[9:29])]
    model = separate().fit(notes.texts[30::3] + quoting, notes.labels[30::3] + ["x"] * 20)
    model.save(tmp_path / "m")
    scorers = read_state(tmp_path / "m")["learned"]["scorers"]
    stored = scorers["pairs"]["features"]
    words = [*stored["words"], "(end)"]
    pairs = {(words[key // len(words)], words[key % len(words)]) for key in stored["keys"]}
    assert ("in", "the") in pairs
    assert pairs.isdisjoint(pairwise(passage.split()[1:-1]))
    assert set(scorers["dependencies"]["features"]) == {"$record", "words", "idf"}


def test_a_word_of_the_unlabelled_texts_alone_is_placed_by_its_company():
    unlabeled = ["goal match keeper", "cake flour oven"] * 3
    model = separate(edges="wc").fit(["goal", "cake", "match", "flour"], [0, 1, 0, 1], unlabeled)
    assert model.predict_proba(["keeper", "oven"]).diagonal().min() > 0.6


def test_self_training_gives_scores_to_words_that_no_labelled_text_has():
    only_words = {"pairs": 0, "co-occurrence": 0, "topics": 0}
    model = separate(edges="wc", edge_weights=only_words)
    model.fit(["goal", "cake"], [0, 1], unlabeled=["goal keeper", "cake oven"] * 4)
    assert list(model.view_weights_) == ["words"]
    assert model.predict_proba(["keeper", "oven"]).diagonal().min() > 0.6


def test_a_kind_of_edge_of_your_own_is_a_view(tmp_path):
    def stems(corpus, recipe):
        return Edges(word_concept={(word, word[:5]): 1 for word in corpus.words})

    model = separate(edges="wc", extra_edges={"stem": stems})
    model.fit(["refund", "delivery"], ["money", "post"], unlabeled=["refunded", "delivered"])
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").predict(["refunded", "delivered"]).tolist() == ["money", "post"]


def test_a_source_of_concepts_is_needed_again_after_loading(write, tmp_path):
    table = ConceptTable(
        write("c.tsv", "pet\tzork\t5\npet\tblib\t5\ntool\tquux\t5\ntool\tfrob\t5\n")
    )
    separate(edges="wc+c", concepts=table).fit(["zork", "quux"], [0, 1]).save(tmp_path / "m")
    assert load(tmp_path / "m", concepts=table).predict(["blib", "frob"]).tolist() == [0, 1]
    with pytest.raises(Exception, match="needs the ConceptTable"):
        load(tmp_path / "m").predict(["blib"])


@pytest.mark.parametrize(
    "texts, labels, more",
    [
        (["a", "b"], [0, 1], {}),
        (["same", "same", "same"], [0, 1, 1], {}),
        (["猫が好き", "雨が降る", ""], ["x", "y", "x"], {}),
        (["a b", "c d", "e f"], [0, 1, 2], {"sample_weight": [1, 1, 1e-9]}),
        (["a b", "c d"], [0, 1], {"unlabeled": ["", " ", "", "", "!"]}),
    ],
)
def test_tiny_and_odd_training_sets(texts, labels, more):
    probabilities = separate().fit(texts, labels, **more).predict_proba(texts)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_sample_weights_settle_a_conflict():
    for weights, winner in [([9, 1, 1], 0), ([1, 9, 1], 1)]:
        model = separate(edges="wc").fit(["tea", "tea", "rain"], [0, 1, 2], sample_weight=weights)
        assert model.predict(["tea"]) == [winner]


def test_held_out_predictions_keep_groups_together(notes):
    groups = np.arange(100) // 4
    model = separate(edges="wc").fit(notes.texts[::3], notes.labels[::3], groups=groups)
    assert (np.ptp(model.held_out_.folds.reshape(-1, 4), axis=1) == 0).all()
    predicted = model.classes_[model.held_out_.probabilities.argmax(axis=1)]
    assert (
        np.mean(predicted == notes.labels[::3])
        < 0.6
        < model.score(notes.texts[::3], notes.labels[::3])
    )


@pytest.mark.parametrize(
    "settings, message",
    [
        *(({name: 7}, f"{name} has no meaning") for name in JOINT_ONLY),
        ({"views": "apart"}, "'joint' or 'separate'"),
        ({"edge_weights": {"concept": 2}}, "the views are words, pairs"),
        ({"edge_weights": {"words": 0}}, "above 0"),
        ({"edge_weights": 2}, "must be like"),
        ({"extra_edges": {"topics": print}}, "a view has that name"),
        ({"class_weight": "even"}, "class_weight"),
    ],
)
def test_settings_with_no_meaning_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        separate().set_params(**settings).fit(["a", "b"], [0, 1])


# Validation texts


def test_validation_labels_weigh_the_views_and_do_not_train_them(notes):
    def fitted(labels):
        validation = (notes.texts[1::3], labels)
        model = separate(edges="wc+c", class_weight=None)
        return model.fit(notes.texts[::3], notes.labels[::3], validation=validation)

    true = fitted(notes.labels[1::3])
    shuffled = fitted(np.random.default_rng(0).permutation(notes.labels[1::3]))
    assert true.view_weights_["concepts"] > 3 * shuffled.view_weights_["concepts"]
    for name, scorer in true.learned_.scorers.items():
        np.testing.assert_array_equal(scorer.table, shuffled.learned_.scorers[name].table)


@pytest.mark.parametrize("patience", [1, 4])
def test_networks_stop_by_the_validation_texts(patience, write):
    vectors = write("v.txt", "2 2\npoodle 1 0\nviolin 0 1\n")
    texts = ["poodle", "violin"]
    contrary = (texts, [1, 0])  # so the loss rises as the network learns

    joint = KDGCNClassifier(edges="wc", hidden=8, patience=patience, random_state=0)
    joint.fit(texts, [0, 1], unlabeled=["poodle"], validation=contrary)
    ecka = ECKAClassifier(levels="word", vectors=vectors, patience=patience, random_state=0)
    ecka.fit(texts, [0, 1], validation=contrary)
    assert len(joint.transduction_) == 1
    for history in (joint.validation_losses_, ecka.validation_errors_):
        assert len(history) == np.argmin(history) + 1 + patience < 20


@pytest.mark.parametrize("seed", range(10))
def test_the_validation_split_parts_no_group_and_keeps_every_class(seed):
    rng = np.random.default_rng(seed)
    targets = np.append(rng.integers(3, size=280), np.arange(3, 23))
    groups = np.append(np.zeros(60, int), rng.integers(1, 90, size=240))
    training, validation = validation_split(targets, seed, seed % 2 == 0, groups)
    assert 0 < len(validation) < 60
    assert set(groups[training]).isdisjoint(groups[validation])
    assert set(targets[training]) == set(targets)


def test_folds_do_not_parse_again_and_a_pickle_forgets_the_parses(monkeypatch):
    calls = []

    def parse(self, texts):
        calls.append(texts)
        return [[] for _ in texts]

    monkeypatch.setattr("kdgcn.knowledge.parser.BuiltinParser.__call__", parse)
    texts = ["ann has gout", "bob sings", "cats nap"]
    model = KDGCNClassifier(edges="wc+l", hidden=4, max_epochs=1).fit(texts, [0, 1, 1])
    model.for_fold(texts[:2], np.array([0, 1]), [])
    assert calls == [texts]
    assert b"ann has gout" not in pickle.dumps(model)
