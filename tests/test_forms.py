"Several labels for a text, and several columns for a row."

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score

from kdgcn import ECKAClassifier, InputError, KDGCNClassifier, TextClassifier, load
from kdgcn.text.columns import SEPARATOR

TOPICS = {"delivery": "late parcel", "price": "costs too much", "staff": "rude waiter"}
FILLERS = ["well", "today", "sadly", "again", "honestly", "however", "also", "then"]


def model():
    return TextClassifier(encoder=None, without=["concepts", "graph"], random_state=0)


def answers(n, seed=0):
    rng = np.random.default_rng(seed)
    sets = [[topic for topic in TOPICS if rng.random() < 0.4] for _ in range(n)]
    texts = [" ".join([*rng.choice(FILLERS, 3), *map(TOPICS.get, labels)]) for labels in sets]
    return texts, sets


def tickets(n, seed=0):
    "The subject gives the label. The long body uses the same words at random."
    rng = np.random.default_rng(seed)
    labels = rng.choice(["refund", "delivery"], n)
    table = pd.DataFrame(
        {
            "channel": rng.choice(["chat", "email"], n),
            "subject": [f"{label} of order {row}" for row, label in enumerate(labels)],
            "body": [" ".join(rng.choice(["refund", "delivery", *FILLERS], 40)) for _ in labels],
        }
    )
    return table, pd.Series(labels, name="queue")


@pytest.fixture(scope="module")
def router():
    return model().fit(*tickets(120))


def test_any_number_of_labels_comes_back_and_survives_saving(tmp_path):
    fitted = model().fit(*answers(150))
    texts, sets = answers(40, seed=1)
    assert {len(labels) for labels in sets} >= {0, 1, 2}
    assert fitted.predict(texts).tolist() == sets
    assert fitted.score(texts, sets) == 1
    assert fitted.score(texts, [[*labels, "unknown"] for labels in sets]) == 0

    fitted.save(tmp_path / "m")
    for copy in (load(tmp_path / "m"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_allclose(copy.predict_proba(texts), fitted.predict_proba(texts))
        assert copy.predict(texts).tolist() == sets
    assert fitted.predict([]).tolist() == []


@pytest.mark.parametrize("form", [np.array, list, sparse.csr_array, pd.DataFrame])
def test_a_matrix_is_the_same_as_sets_and_comes_back_as_one(form):
    texts, sets = answers(60)
    matrix = [[int(topic in labels) for topic in TOPICS] for labels in sets]
    of_sets = model().fit(texts, [set(labels) for labels in sets])
    of_matrix = model().fit(texts, form(matrix))
    np.testing.assert_allclose(of_matrix.predict_proba(texts), of_sets.predict_proba(texts))
    assert of_matrix.predict(texts).tolist() == matrix
    assert of_matrix.score(texts, form(matrix)) == 1


def test_a_column_of_zeros_is_never_predicted_and_one_of_ones_always():
    texts, sets = answers(60)
    table = pd.DataFrame({"price": ["price" in labels for labels in sets], "never": 0, "always": 1})
    fitted = model().fit(texts, table)
    assert fitted.classes_.tolist() == fitted.label_columns_ == ["price", "never", "always"]
    assert (fitted.predict(texts) == table.astype(int).to_numpy()).all()


def test_three_texts_with_several_labels_are_enough():
    fitted = model().fit(["late", "dear", "late and dear"], [["a"], ["b"], ["a", "b"]])
    probabilities = fitted.predict_proba(["late", "dear"])
    assert probabilities[0, 0] > probabilities[1, 0]
    assert probabilities[1, 1] > probabilities[0, 1]


def test_random_sets_are_not_trusted():
    texts, _ = answers(300)
    _, unrelated = answers(300, seed=5)
    fitted = model().fit(texts, unrelated)
    assert fitted.labelling_.confidence(fitted.predict_proba(texts)).max() < 0.5


@pytest.mark.parametrize(
    "labels, message",
    [
        ([["a"], "b"], "give every text a list"),
        ([["a"], None], "unlabeled="),
        ([["a", None], ["b"]], "single values"),
        ([[], []], "from 2 to"),
        ([["a", "b"]], "2 texts but 1 labels"),
        (np.array([[0, 2], [1, 0]]), "only 0 and 1"),
        (pd.DataFrame({"a": [1, None], "b": [0, 1]}), "only 0 and 1"),
    ],
)
def test_bad_label_sets_are_named(labels, message):
    with pytest.raises(InputError, match=message):
        model().fit(["one", "two"], labels)


def test_a_long_body_does_not_drown_the_subject(router):
    table, labels = tickets(100, seed=1)
    assert router.score(table, labels) == 1
    assert router.category_columns() == [0]
    assert router.weights_["words 2"] > router.weights_["words 3"]


def test_columns_are_found_by_name_after_saving(router, tmp_path):
    router.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert (loaded.text_columns_, loaded.label_columns_) == (
        ["channel", "subject", "body"],
        ["queue"],
    )

    table, _ = tickets(10, seed=2)
    expected = router.predict_proba(table)
    shuffled = table.assign(id=range(10))[["body", "id", "subject", "channel"]]
    for rows in (shuffled, table.to_numpy(), table.to_numpy().tolist()):
        np.testing.assert_allclose(loaded.predict_proba(rows), expected)


def test_missing_new_and_respelled_cells(router):
    def probabilities(*cells):
        return router.predict_proba([cells])[0].tolist()

    assert probabilities(" CHAT", "refund", "") == probabilities("chat", "refund", None)
    assert probabilities("chat", f"a{SEPARATOR}refund", "") == probabilities("chat", "a refund", "")
    assert router.predict([("pigeon", "refund", np.nan)]).tolist() == ["refund"]
    np.testing.assert_allclose(probabilities(None, "", " "), router.class_shares_)


def test_a_long_number_does_not_join_two_columns(router):
    [masked] = router.prepare(router.texts_of([("chat", "order 123", "456 and 1234567")]))
    assert masked.split(SEPARATOR) == ["chat", "order 123", "456 and 000000"]


def test_a_value_of_one_row_is_not_stored():
    table, labels = tickets(60)
    table.loc[0, "channel"] = "Zebedee"
    fitted = model().fit(table, labels)
    assert fitted.learned_.cascade.scorers["categories"].features.values == ["0:chat", "0:email"]


def test_the_wrong_columns_are_named(router):
    table, labels = tickets(30)
    with pytest.raises(InputError, match="'body'"):
        router.predict(table.drop(columns="body"))
    with pytest.raises(InputError, match="channel, subject, body"):
        router.predict(["refund please"])
    with pytest.raises(InputError, match="same number of cells"):
        router.predict([("chat", "a", "b"), ("chat", "a")])
    with pytest.raises(InputError, match="'queue' is among the texts"):
        model().fit(table.assign(queue=labels), labels)


def test_a_stray_separator_in_plain_texts_is_white_space():
    fitted = model().fit([f"late{SEPARATOR}parcel", "rude waiter"], ["a", "b"])
    assert fitted.predict([f"rude{SEPARATOR}waiter"]).tolist() == ["b"]


def test_columns_with_several_labels_in_cross_validation():
    texts, sets = answers(90)
    table = pd.DataFrame({"answer": texts, "site": ["north", "south", "west"] * 30})
    matrix = np.array([[topic in labels for topic in TOPICS] for labels in sets], int)
    assert cross_val_score(model(), table, matrix, cv=2, scoring="f1_micro").min() > 0.95


@pytest.mark.parametrize("cls", [KDGCNClassifier, ECKAClassifier])
def test_the_papers_models_refuse_by_name(cls):
    with pytest.raises(InputError, match=f"{cls.__name__} cannot learn from several labels"):
        cls().fit(*answers(20))
    with pytest.raises(InputError, match=f"{cls.__name__} cannot learn from several columns"):
        cls().fit(*tickets(20))
