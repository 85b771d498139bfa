"The contract that all the models share."

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import MAKERS
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

from kdgcn import InputError, KDGCNClassifier, Unlabeled, explain, load
from kdgcn.app.explanation import without_word

ODD = [
    "",
    "  \n",
    "qqqzzz",
    "two\r\nlines",
    "🙂🙂",
    "今天天气很好",
    "\ud800",
    "\x00",
    "word " * 30_000,
]
PAIR = ["roast the chicken", "score a goal"]


def test_learns_and_transduces(fitted, notes):
    assert (
        is_classifier(fitted) and fitted.score(notes.texts[1::2], notes.labels[1::2]) > 0.3
    )  # chance is 1/6
    assert len(fitted.transduction_) == 20 and (fitted.transduction_ == "cooking").mean() > 0.3


def test_odd_texts_give_probabilities(fitted):
    probabilities = fitted.predict_proba(ODD)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    np.testing.assert_allclose(probabilities[0], fitted.class_shares_)
    assert fitted.predict([]).shape == (0,)


def test_a_prediction_does_not_depend_on_its_batch(fitted, notes):
    texts = notes.texts[1::20] + ODD
    np.testing.assert_allclose(
        [fitted.predict_proba([text])[0] for text in texts], fitted.predict_proba(texts), atol=2e-3
    )


def test_same_seed_same_model_and_no_global_randomness(fitted, notes):
    before = torch.get_rng_state()
    again = clone(fitted).fit(notes.texts[::2], notes.labels[::2], unlabeled=notes.texts[1:40:2])
    np.testing.assert_array_equal(
        again.predict_proba(notes.texts[:9]), fitted.predict_proba(notes.texts[:9])
    )
    assert torch.equal(before, torch.get_rng_state())


def test_saving_and_pickling_keep_the_model(fitted, notes, tmp_path):
    fitted.save(tmp_path / "m.kdgcn")
    for copy in (load(tmp_path / "m.kdgcn"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_allclose(
            copy.predict_proba(notes.texts[:9]), fitted.predict_proba(notes.texts[:9]), atol=1e-6
        )
        assert (
            copy.get_params() == fitted.get_params()
            and (copy.transduction_ == fitted.transduction_).all()
        )


def test_ten_odd_rows_with_a_class_of_one_and_a_refit(make):
    texts, labels = (
        [*ODD[:6], "good film", "good book", "bad film", "tax form"],
        [0, 1, 0, 1, 0, 1, 0, 0, 1, 2],
    )
    model = make().fit(PAIR, ["a", "b"])
    assert model.predict(PAIR).tolist() == ["a", "b"]
    model.fit(texts, labels, unlabeled=ODD[:3])
    assert np.isfinite(model.predict_proba(texts)).all() and model.predict(["good book"]) == [0]


def with_epochs(model, n):
    "`model` with enough epochs for a few texts, if it trains in epochs."
    settings = model.get_params()
    in_epochs = "max_epochs" in settings and settings.get("views") != "separate"
    return model.set_params(max_epochs=n) if in_epochs else model


def test_chinese_alone(make):
    texts = ["足球比赛", "篮球比赛", "比赛进球", "股票上涨", "股票市场", "银行股票"]
    model = with_epochs(make(), 30)
    assert model.fit(texts, [1] * 3 + [2] * 3).predict(["比赛", "股票"]).tolist() == [1, 2]


def test_deleting_the_top_words_hurts_more_than_deleting_random_ones(fitted, notes):
    rng, drops = np.random.default_rng(0), []
    for text in notes.texts[1::20]:
        found = explain(fitted, text)
        names, column = (
            [word.name for word in found.words],
            list(fitted.classes_).index(found.label),
        )
        shorter = [
            without_word(without_word(text, a), b)
            for a, b in (names[:2], rng.choice(names, 2, False))
        ]
        drops.append(found.confidence - fitted.predict_proba(shorter)[:, column])
    top, random = np.mean(drops, 0)
    assert top > 0 and top > 1.5 * random


def test_concepts_are_explained(fitted):
    found = explain(fitted, "The doctor ate a cake at the hotel")
    assert found.concepts and all(concept.through for concept in found.concepts)
    assert any(abs(concept.effect) > 1e-4 for concept in found.concepts)


@pytest.mark.parametrize(
    "labels",
    [
        [3, -1],
        [True, False],
        [0.5, 1.5],
        ["1", 1],
        ["", "é\0"],
        [(1, 2), (3, 4)],
        [b"a", b"b"],
        [2**70, 1],
        [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
        [Decimal("1.10"), Decimal(2)],
    ],
)
def test_labels_come_back_as_given(labels, tmp_path):
    MAKERS["kdgcn"](edges="wc").fit(PAIR, labels).save(tmp_path / "m")
    predicted = load(tmp_path / "m").predict(PAIR).tolist()
    assert predicted == labels and list(map(type, predicted)) == list(map(type, labels))


@pytest.mark.parametrize(
    "wrap",
    [tuple, np.array, pd.Categorical, pd.DataFrame, lambda x: pd.Series(x, index=[7, 3]), iter],
)
def test_containers(wrap):
    assert MAKERS["sparse"]().fit(wrap(PAIR), wrap(["a", "b"])).predict(wrap(PAIR)).tolist() == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(
    "texts, labels, message",
    [
        ("one text", ["a"], "single string"),
        (["a", np.nan], [0, 1], "row 1 is missing"),
        (pd.Series(["a", None], dtype="string"), [0, 1], "row 1 is missing"),
        (["a", 5], [0, 1], "row 1 is of type int"),
        (PAIR, [0, None], "labels: row 1 is missing"),
        (PAIR, np.array([np.nan, 1]), "labels: row 0 is missing"),
        (PAIR, [0], "2 texts but 1 labels"),
        (PAIR, [0, 0], "only one class"),
        (PAIR, [[0], [1, 2]], "KDGCNClassifier cannot learn from several labels"),
        (
            pd.DataFrame({"a": PAIR, "b": PAIR}),
            [0, 1],
            "KDGCNClassifier cannot learn from several columns",
        ),
        (["", " "], [0, 1], "every labelled text is empty"),
        (["a", "x" * 1_000_001], [0, 1], "limit"),
    ],
)
def test_bad_input_is_named(texts, labels, message):
    with pytest.raises(InputError, match=message):
        KDGCNClassifier().fit(texts, labels)


@pytest.mark.parametrize(
    "name, setting",
    [
        ("kdgcn", {"edges": "all"}),
        ("kdgcn", {"layers": 0}),
        ("kdgcn", {"window": 2.5}),
        ("kdgcn", {"device": "cuda:99"}),
        ("ecka", {"levels": ["words"]}),
        ("ecka", {"widths": ()}),
        ("sparse", {"without": ["x"]}),
        ("sparse", {"random_state": -1}),
    ],
)
def test_bad_settings_are_named_and_leave_no_model(name, setting):
    model = MAKERS[name]().set_params(**setting)
    with pytest.raises(InputError, match=next(iter(setting))):
        model.fit(PAIR, [0, 1])
    with pytest.raises(NotFittedError):
        model.predict(PAIR)


def test_scikit_learn_tools(notes):
    pipeline = make_pipeline(FunctionTransformer(np.strings.lower), MAKERS["sparse"]())
    assert cross_val_score(pipeline, np.array(notes.texts), notes.labels, cv=2).min() > 0.5
    search = GridSearchCV(MAKERS["kdgcn"](), {"layers": [1, 2, 3]}, cv=2, error_score="raise").fit(
        notes.texts, notes.labels
    )
    assert search.best_score_ > 0.25


def test_minus_one_is_never_silently_taken_for_a_class(notes):
    texts = notes.texts[:6]
    assert MAKERS["sparse"]().fit(texts, [-1, 1] * 3).classes_.tolist() == [-1, 1]
    assert len(MAKERS["sparse"]().fit(texts, [-2, -1, 0, 1, 2, 2]).classes_) == 5
    with pytest.warns(UserWarning, match="three classes.*unlabeled="):
        MAKERS["sparse"]().fit(texts, [-1, 0, 1] * 2)
    for labels in ([0, 1, 2, -1, -1, -1], np.array([1.0, 2, -1] * 2), ["a", "b", -1] * 2):
        with pytest.raises(InputError, match="-1.*unlabeled="):
            MAKERS["sparse"]().fit(texts, labels)


def test_cross_validation_passes_on_every_unlabelled_text(notes):
    texts, others = notes.texts[::10], Unlabeled(notes.texts[1::10])
    done = cross_validate(
        MAKERS["sparse"](),
        texts,
        notes.labels[::10],
        cv=2,
        params={"unlabeled": others},
        return_estimator=True,
    )
    assert [len(model.transduction_) for model in done["estimator"]] == [len(texts)] * 2


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_estimator_tags_renamed,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_mixin_order,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimators_unfitted,
    ],
)
def test_scikit_learns_checks_that_need_no_numeric_input(check, make):
    "`check_estimator` skips these too for an estimator of texts, so they are called one by one."
    check(type(make()).__name__, make())


def test_sample_weights_settle_a_text_that_has_two_labels(make):
    texts, labels = ["apple pie", "apple pie", "violin", "hammer"] * 3, list("abab") * 3
    model = with_epochs(make(), 40)
    for weights, expected in [([9, 1, 5, 5], "a"), ([1, 9, 5, 5], "b")]:
        model.fit(texts, labels, sample_weight=weights * 3)
        assert model.predict(["apple pie"]) == [expected]
    with pytest.raises(InputError, match="sample_weight: row 1"):
        model.fit(PAIR, [0, 1], sample_weight=[1, -1])
