import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from kdgcn import TextClassifier, explain, load
from kdgcn.core.metrics import calibration_error
from kdgcn.embeddings.encoder import EncoderRecord
from kdgcn.knowledge import SentenceEncoder

EASY, HARD = "c1 n5 n2 n0", "Nothing n7 n8 n1"


class Capitals(SentenceEncoder):
    "Sees whether a text has a capital, which the other parts cannot, and notes what it was asked."

    record = property(lambda self: EncoderRecord(self.name))
    asked = []

    def embed(self, texts):
        self.asked.extend(texts)
        noise = [[np.sin(sum(text.encode()) * k) / 3 for k in (1, 2, 3)] for text in texts]
        return np.c_[[1.0 if text.islower() else -1.0 for text in texts], noise].astype(np.float32)


def sample(n, seed):
    "Half of the texts name their class in a word, and the rest show it by a capital alone."
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=n)
    starts = np.where(
        rng.random(n) < 0.5,
        np.array(["c0", "c1"])[labels],
        np.array(["nothing", "Nothing"])[labels],
    )
    # The other words are few, so that none of them goes with a class by chance.
    noise = rng.integers(10, size=(n, 3))
    return [f"{start} n{a} n{b} n{c}" for start, (a, b, c) in zip(starts, noise)], labels


@pytest.fixture(scope="module")
def staged():
    encoders = [Capitals("first"), Capitals("second")]
    return TextClassifier(encoder=encoders, random_state=0).fit(
        *sample(1500, 0), unlabeled=[EASY, HARD]
    )


def test_the_encoder_reads_only_what_the_words_leave_open(staged):
    texts, labels = sample(1000, 1)
    Capitals.asked.clear()
    probabilities = staged.predict_proba(texts)
    assert sum(text[0] != "c" for text in set(texts) - set(Capitals.asked)) < 10
    assert sum(text[0] == "c" for text in set(Capitals.asked)) < 100
    right = probabilities.argmax(1) == labels
    whole = clone(staged).set_params(cascade=False).fit(*sample(1500, 0)).score(texts, labels)
    assert right.mean() > whole - 0.005 > 0.9
    assert calibration_error(probabilities.max(1), right) < 0.03


def test_every_route_gives_one_answer(staged, tmp_path):
    staged.save(tmp_path / "m")
    together = staged.predict_proba([EASY, HARD])
    for found in (
        [staged.predict_proba([text])[0] for text in (EASY, HARD)],
        staged.transduction_proba_,
        load(tmp_path / "m", encoder=staged.encoder).predict_proba([EASY, HARD]),
    ):
        np.testing.assert_allclose(found, together, atol=1e-5)


def test_an_explanation_is_of_the_stage_that_answered(staged):
    Capitals.asked.clear()
    easy = explain(staged, EASY)
    assert easy.words[0].name == "c1" and "bayes" in easy.parts
    assert Capitals.asked == [EASY]  # once, to say whether it is familiar, and none of its variants
    hard = explain(staged, HARD)
    assert any("encoder" in part for part in hard.parts) and hard.summary()["parts"] == hard.parts
    assert hard.confidence == pytest.approx(staged.predict_proba([HARD]).max(), abs=1e-5)
    assert len(staged.learned_.cascade.stages) == 3


@pytest.mark.parametrize(
    "name, encoder", [("staged", [Capitals("first"), Capitals("second")]), ("topics", None)]
)
def test_version_2_files_still_predict(name, encoder):
    released = Path(__file__).parent / "released"
    expected = json.loads((released / "expected.json").read_text())
    model, texts = load(released / f"v2-{name}.kdgcn", encoder=encoder), list(expected[name])
    np.testing.assert_allclose(model.predict_proba(texts), list(expected[name].values()), atol=1e-3)
    if encoder:
        model.learned_ = replace(model.learned_, cascade=model.learned_.cascade.only(-1))
        found = model.predict_proba(texts)
        np.testing.assert_allclose(found[:2], expected["last stage"][:2], atol=1e-3)
        # For the other two, some 40 precedents of both classes tie for the last 30 places. The
        # release took an arbitrary 30, and now all share them, which is about one vote's difference.
        np.testing.assert_allclose(found[2:], expected["last stage"][2:], atol=2e-3)


@pytest.mark.parametrize("n, settings", [(999, {}), (1000, {"cascade": False})])
def test_one_stage_when_labels_are_few_or_it_is_asked_for(n, settings):
    model = TextClassifier(encoder=Capitals("only"), **settings).fit(*sample(n, 0))
    Capitals.asked.clear()
    assert model.predict([EASY]) == [1] and Capitals.asked == [EASY]


def test_assess_gives_each_text_to_the_first_encoder_once(staged, monkeypatch):
    texts = sorted(set(sample(200, 2)[0]))
    expected = staged.predict_proba(texts)
    asked = {"first": [], "second": []}
    embed = Capitals.embed

    def noting(self, texts):
        asked[self.name].extend(texts)
        return embed(self, texts)

    monkeypatch.setattr(Capitals, "embed", noting)
    np.testing.assert_allclose(staged.assess(texts).probabilities, expected, atol=1e-5)
    assert asked["first"] == texts
    assert len(asked["second"]) < len(texts) / 2


def test_held_out_probabilities_foretell_the_accuracy(staged):
    held_out = np.mean(staged.held_out_proba_.argmax(1) == sample(1500, 0)[1])
    assert held_out == pytest.approx(staged.score(*sample(1000, 1)), abs=0.02)


@pytest.mark.parametrize("without, n_stages", [(["first encoder"], 2), (["encoder"], 1)])
def test_leaving_out_a_part_leaves_out_its_stage(staged, without, n_stages):
    model = clone(staged).set_params(without=without).fit(*sample(1000, 0))
    assert len(model.learned_.cascade.stages) == n_stages
