"What `train` says must hold on new texts."

import numpy as np
import pytest
from conftest import MAKERS

from kdgcn import InputError, Labelled, TextClassifier, audit, decide, load, train
from kdgcn.app.held_out import newest_rows
from kdgcn.app.promise import Evidence, threshold_for
from kdgcn.core.folds import grouped_folds, join_groups
from kdgcn.core.intervals import estimate_share
from kdgcn.text import splits
from kdgcn.text.language import detect_language
from kdgcn.text.near_duplicates import near_duplicates
from kdgcn.text.tokens import tokenize

FORMS = {
    "reply": lambda text, n: f"RE: {text}",
    "reference": lambda text, n: f"{text} ref #{n * 37 + 11}",
    "code": lambda text, n: f"[TK{n * 37 + 1000}] {text}",
    "signature": lambda text, n: (
        f"{text}\n--\nKind regards, Sam Patel, Customer Care, Leeds office"
    ),
    "quoted": lambda text, n: f"{nonsense(1, n + 1000, 12)[0]}\n> {text}",
}


def nonsense(n, seed, length=6):
    "Texts of words that no two of them share."
    letters = np.random.default_rng(seed).choice(list("bdgklmnprstaeiou"), (n, length, 8))
    return [" ".join(map("".join, words)) for words in letters]


def labelled(texts, labels, **more):
    return Labelled(list(texts), list(labels), list(range(len(texts))), **more)


def coin_flips(n, seed=0):
    return np.random.default_rng(seed).choice(["a", "b"], n).tolist()


@pytest.mark.parametrize("form", FORMS)
def test_each_kind_of_copy_joins_its_own_original(form, notes):
    copies = [FORMS[form](text, n) for n, text in enumerate(notes.texts)]
    originals, of_copies = near_duplicates(tokenize(notes.texts + copies)).reshape(2, -1)
    assert (originals == of_copies).mean() > 0.98
    assert len(set(originals)) == len(notes.texts)


def test_a_template_is_one_group_whatever_fills_its_slot(notes):
    filled = [
        f"Dear {name}, your parcel could not be delivered today, so please book another time with us"
        for name in nonsense(20, 0, 1)
    ]
    groups = near_duplicates(tokenize(notes.texts + filled))
    assert len(set(groups[-20:])) == 1 and len(set(groups)) == len(notes.texts) + 1


@pytest.mark.parametrize(
    "texts", [[""], ["", " "], ["?", "!"], ["1", "2"], ["a"], ["北京", "上海"]]
)
def test_texts_with_next_to_no_words_are_told_apart(texts):
    assert len(set(near_duplicates(tokenize(texts)))) == len({text.strip() for text in texts})


@pytest.mark.parametrize("name", ["sparse", "kdgcn"])
def test_near_duplicates_do_not_flatter_the_score(name):
    texts = nonsense(150, 0)
    copies = [list(FORMS.values())[n % 4](text, n) for n, text in enumerate(texts)]
    training = train(MAKERS[name](), labelled(texts + copies, coin_flips(150) * 2))
    assert training.scores["accuracy"] < 65 and training.baseline["accuracy"] < 65
    assert (training.near_duplicates, training.held_out) == (150, 150)
    assert "Near-duplicates of an earlier row: 150" in repr(training)


def test_a_wrong_label_is_not_vouched_for_by_its_own_copies(notes):
    copies = [form(notes.texts[0], 0) for form in FORMS.values()]
    data = labelled(notes.texts[1:] + copies, notes.labels[1:] + ["money"] * 5)
    found = audit(MAKERS["sparse"](), data)
    assert found.near_duplicates == 4 and set(range(299, 304)) <= set(found.suspects.row)


@pytest.mark.parametrize("name", ["sparse", "kdgcn"])
def test_groups_hold_a_customer_out_whole(name):
    customers = np.repeat(nonsense(60, 1, 1), 4).tolist()
    texts = [f"{customer} {text}" for customer, text in zip(customers, nonsense(240, 2, 3))]
    labels = np.repeat(coin_flips(60), 4).tolist()
    alone = train(MAKERS[name](), labelled(texts, labels))
    grouped = train(MAKERS[name](), labelled(texts, labels, groups=customers))
    assert alone.scores["accuracy"] > 85 and grouped.scores["accuracy"] < 70
    accuracy = grouped.model_score.accuracy
    assert accuracy.high - accuracy.low > 0.18  # as for 60 rows, and not 240


def test_a_group_of_most_rows_is_refused_by_name():
    with pytest.raises(InputError, match="'Acme' has 30 of the 40 rows"):
        MAKERS["sparse"]().fit(nonsense(40, 0), coin_flips(40), groups=["Acme"] * 30 + [None] * 10)


def test_time_shows_a_drift_that_folds_hide():
    labels = coin_flips(200)
    months = np.arange(200) // 40
    cues = {"a": "apple berry cherry date elder".split(), "b": "fig grape kiwi lime mango".split()}
    texts = [f"{cues[a][m]} {text}" for a, m, text in zip(labels, months, nonsense(200, 0, 3))]
    assert train(MAKERS["sparse"](), labelled(texts, labels)).scores["accuracy"] > 95

    training = train(MAKERS["sparse"](), labelled(texts, labels, times=months.tolist()), 0.9)
    assert training.scores["accuracy"] < 70 and "On 40 newest texts" in repr(training)
    assert training.automatic == 0
    assert training.model.score(texts[-40:], labels[-40:]) == 1  # it still learned from every row


def test_times_that_cannot_be_split_are_named():
    assert newest_rows([3, 1, 1, 1, 3], np.ones(5, bool)).tolist() == [1, 0, 0, 0, 1]
    with pytest.raises(InputError, match="same time"):
        newest_rows([1, 1, 1], np.ones(3, bool))
    with pytest.raises(InputError, match="only one class"):
        train(MAKERS["sparse"](), labelled(nonsense(5, 0), "aaaab", times=[1, 2, 3, 4, 5]))


@pytest.mark.parametrize("seed", range(30))
def test_folds_keep_groups_whole_and_are_never_lopsided(seed):
    rng = np.random.default_rng(seed)
    n, n_folds = rng.integers(100, 600), rng.choice([3, 5])
    groups = rng.zipf(rng.uniform(1.1, 3), n)
    targets = np.unique(rng.zipf(2, n) % 9, return_inverse=True)[1]
    folds = grouped_folds(groups, targets, seed, n_folds)

    sizes = {group: (groups == group).sum() for group in set(groups)}
    whole = [group for group, size in sizes.items() if size <= 0.4 * n]
    assert all(len(set(folds[groups == group])) == 1 for group in whole)
    assert np.bincount(folds).max() <= n / n_folds + max(sizes[group] for group in whole)


def test_a_rare_class_reaches_every_fold():
    targets = np.repeat([0, 1, 2], [500, 5, 10])
    folds = grouped_folds(np.arange(515), targets, seed=0)
    assert [np.bincount(folds[targets == c]).tolist() for c in (1, 2)] == [[1] * 5, [2] * 5]


def test_random_links_never_join_most_of_a_file():
    links = np.random.default_rng(0).integers(1000, size=(3000, 2))
    assert np.bincount(join_groups(np.arange(1000), links)).max() == 200


def test_one_giant_cluster_gives_even_folds(monkeypatch):
    monkeypatch.setattr(splits, "word_clusters", lambda *_: (np.arange(1500) < 1444).astype(int))
    groups = np.arange(1500) % 750
    found = splits.held_out_splits(tokenize(["a"] * 1500), groups % 3, groups, seed=0)
    assert np.bincount(found[1]).max() < 550
    assert (found[:, :750] == found[:, 750:]).all()


@pytest.mark.parametrize("n", [100, 400, 1500])
def test_the_promise_holds_on_simulated_predictions(n):
    rng = np.random.default_rng(n)
    population = 1 - 0.5 * rng.random(20_000) ** 3
    delivered = []
    for _ in range(200):
        confidence = rng.choice(population, n)
        threshold = threshold_for(0.9, [Evidence.of(confidence, rng.random(n) < confidence)])
        delivered += [population[population >= threshold].mean()] if threshold <= 1 else []
    assert len(delivered) > 50 and np.mean(np.array(delivered) < 0.9) < 0.05


def test_ranges_hold_the_truth_nine_times_in_ten():
    rng = np.random.default_rng(0)
    estimates = [estimate_share(rng.random(50) < 0.9) for _ in range(500)]
    assert 0.9 <= np.mean([found.low <= 0.9 <= found.high for found in estimates]) < 0.99


def test_a_higher_target_stores_a_higher_threshold_and_none_is_under_the_default(notes, tmp_path):
    def stored_threshold(target):
        train(MAKERS["sparse"](), notes, target).model.save(tmp_path / "m")
        return load(tmp_path / "m").threshold_

    assert 0.7 <= stored_threshold(0.5) < stored_threshold(0.95) < 1 < stored_threshold(0.999)


def test_too_few_rows_promise_nothing_and_say_how_many_would():
    def rows(n):
        labels = coin_flips(n)
        cues = {"a": "apple", "b": "grape"}
        return labelled([f"{cues[a]} {text}" for a, text in zip(labels, nonsense(n, 0, 1))], labels)

    few = train(MAKERS["sparse"](), rows(40), 0.95)
    assert few.scores["accuracy"] == 100 and "too few rows: it would take about" in repr(few)
    assert decide(few.model, ["apple"])["review"] == ["ambiguous"]
    needed = few.promise.rows_needed
    assert 59 <= needed < 200
    assert train(MAKERS["sparse"](), rows(round(needed)), 0.95).automatic > 0.9


def test_a_class_that_is_never_found_is_named(notes):
    data = labelled(notes.texts[:100] + nonsense(1, 0), notes.labels[:100] + ["fraud\x1b[2J"])
    report = repr(train(MAKERS["sparse"](), data))
    assert "Classes: cooking, fraud [2J, sport." in report and "Never found: fraud [2J." in report


def test_familiarity_goes_by_meaning_where_there_is_an_encoder(notes, tmp_path):
    train(MAKERS["default"](), notes, target_accuracy=0.5).model.save(tmp_path / "m")
    off_topic = [
        "A tedious sequel with wooden acting",
        "Congratulations on the birth of your twins",
    ]
    new_words = ["Braise the venison with celeriac", "Wicketkeeper stumps batsman"]
    assert MAKERS["sparse"]().fit(notes.texts, notes.labels).assess(new_words).unfamiliar[0]
    review = decide(load(tmp_path / "m"), off_topic + new_words)["review"]
    assert review.tolist() == ["unfamiliar", "unfamiliar", "", ""]


def test_one_new_word_does_not_make_a_short_text_unfamiliar():
    things = "refund card pin transfer".split()
    texts = [f"{verb} {thing}" for verb in ("need", "lost", "wrong") for thing in things]
    model = MAKERS["sparse"]().fit(texts, things * 3)
    assert model.assess(["How do I claim a refund?", "A late goal"]).unfamiliar.tolist() == [0, 1]


GERMAN = [
    "Meine Karte ist noch nicht angekommen",
    "Warum wurde mir diese Gebühr berechnet?",
    "Ich habe meine Karte im Zug verloren",
    "Die Gebühr für die Überweisung ist zu hoch",
]
CHINESE = [
    "我的银行卡还没有寄到",
    "为什么要收取这笔手续费",
    "我在火车上把卡弄丢了",
    "转账的手续费太高了",
]


def test_languages_are_detected(notes):
    assert [detect_language(texts).code for texts in (GERMAN, CHINESE)] == ["de", "zh"]
    assert detect_language([*notes.texts[:5], GERMAN[0]]).is_english
    assert str(detect_language(nonsense(200, 0, 2))) == "en (assumed)"
    mixed = detect_language(notes.texts[:8] + CHINESE)
    assert mixed.has_english and not mixed.is_english and "zh" in str(mixed)


def test_the_language_chooses_the_parts_and_can_be_overridden(tmp_path):
    data = labelled(GERMAN, "abab")
    training = train(TextClassifier(encoder=None), data)
    assert "Language: de (detected)" in repr(training) and "concepts" not in training.model.weights_
    training.model.save(tmp_path / "m")
    assert load(tmp_path / "m").language_.code == "de"
    assert "concepts" in train(TextClassifier(encoder=None, language="en-GB"), data).model.weights_


def test_copies_are_found_among_many_texts_of_few_words():
    rng = np.random.default_rng(0)
    words = nonsense(60, 0, 1)
    texts = [" ".join(rng.choice(words, 9)) for _ in range(5000)]
    copies = [FORMS["signature"](text, 0) for text in texts]
    originals, of_copies = near_duplicates(tokenize(texts + copies)).reshape(2, -1)
    assert (originals == of_copies).mean() > 0.99 and len(set(originals)) > 4950


def test_copies_under_different_signatures_are_one_text(notes):
    signatures = nonsense(4, 0, 14)
    signed = [f"{t} {signatures[(n + k) % 4]}" for k in (0, 1) for n, t in enumerate(notes.texts)]
    first, second = near_duplicates(tokenize(signed)).reshape(2, -1)
    assert (first == second).mean() > 0.98 and len(set(first)) > 295


def test_a_few_texts_with_very_many_copies_count_as_a_few():
    names = nonsense(150, 1, 1)
    texts = [f"{text} regards {name}" for text in nonsense(3, 0, 20) for name in names[:50]]
    assert len(set(near_duplicates(tokenize(texts)))) == 3


def test_stock_answers_are_scored_as_they_will_recur():
    answers = {f"error E40{n} on login page": "abc"[n % 3] for n in range(9)} | {"too dear": "a"}
    data = labelled(list(answers) * 20, list(answers.values()) * 20)
    for name in ("sparse", "default"):
        training = train(MAKERS[name](), data, target_accuracy=0.95)
        assert training.scores["accuracy"] == 100 and training.automatic > 0.9
    assert audit(MAKERS["sparse"](), data).suspects.empty


@pytest.mark.parametrize("repeated", ["help", "this is an automatic message about your open case"])
def test_a_repeated_text_with_mixed_labels_cannot_break_the_promise(repeated, notes):
    labels = notes.labels + ["money"] * 120 + ["travel"] * 60
    data = labelled(notes.texts + [repeated] * 180, labels)
    decided = decide(train(MAKERS["sparse"](), data, 0.9).model, data.texts)
    automatic = decided["review"] == ""
    assert automatic.any() and not automatic[-1]


def test_returning_customers_are_scored_by_time(notes):
    order = np.random.default_rng(0).permutation(300)
    data = labelled(notes.texts, notes.labels, groups=list(order % 10), times=list(order))
    assert train(MAKERS["sparse"](), data).held_out == 60


def test_short_and_repeated_answers_do_not_mislead_the_detector(notes):
    assert detect_language(notes.texts[:200] + ["no comment"] * 40).is_english
    spanish = (
        "muy caro,mala calidad,llegó tarde,todo bien,no funciona,buen servicio,gracias,muy lento"
    )
    assert detect_language(spanish.split(",") * 9).code == "es"
