"Whether what `train` says holds on new texts, and how the review rule and the audit do."

from collections import Counter
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import Rows
from kdgcn import (
    KDGCNClassifier,
    Labelled,
    TextClassifier,
    audit,
    decide,
    load_benchmark,
    read_labelled,
    train,
)
from kdgcn.app.review import review_reasons
from kdgcn.app.shortlist import worth_labelling
from kdgcn.app.targets import set_targets
from kdgcn.app.training_report import Training
from kdgcn.core.metrics import coverage_curve
from kdgcn.embeddings.encoder import E5, MINILM
from kdgcn.estimator.base import REVIEW_THRESHOLD
from kdgcn.experiments.benchmarks import Benchmark
from kdgcn.experiments.runs import SharedEncoder, targets_of

SAMPLE = Path(__file__).parents[1] / "examples" / "notes.csv"
MAX_NEW_TEXTS = 3000

MODELS: dict[str, Callable[[], Any]] = {
    "no encoder": lambda: TextClassifier(encoder=None, random_state=0),
    # These encoders are the default's, and read each text once however many runs use it.
    "default": lambda: TextClassifier(
        encoder=[SharedEncoder(MINILM), SharedEncoder(E5)], random_state=0
    ),
    "KDGCN": lambda: KDGCNClassifier(random_state=0),
}


def labelled(texts: list[str], labels: list[str]) -> Labelled:
    "Texts and labels as `train` takes them."
    return Labelled(list(texts), list(labels), rows=list(range(len(texts))))


def draw(texts: list[str], labels: list[str], size: int, seed: int) -> Labelled:
    "`size` of the texts, at random, with their labels."
    rows = np.random.default_rng(seed).permutation(len(texts))[:size]
    return labelled([texts[row] for row in rows], [labels[row] for row in rows])


def percent(hits: np.ndarray) -> float:
    "The percentage of true values, or NaN if there are no values."
    return 100 * float(hits.mean()) if len(hits) else np.nan


def threshold_without_margin(model: Any, labels: list[str], target: float) -> float:
    "The rule to beat: the lowest threshold at which the held-out accuracy reaches the target."
    probabilities = model.held_out_.probabilities
    right = model.classes_[probabilities.argmax(1)] == np.array(labels)
    thresholds, _, accuracy = coverage_curve(probabilities.max(1), right)
    return thresholds[accuracy >= target].min(initial=np.inf)


def promise() -> Rows:
    "One row for each run of `train` with a target: what it delivers on the set's test texts."
    for name in ("agnews", "tagmynews", "mr", "banking77", "r8"):
        data = load_benchmark(name)
        pool = draw(data.train_texts, data.train_labels, 3000, seed=0)
        new = draw(data.test_texts, data.test_labels, MAX_NEW_TEXTS, seed=0)
        for kind, size, seed, target in product(
            ("no encoder", "default"), (100, 400, 1500), range(4), (0.9, 0.95)
        ):
            rows = draw(pool.texts, pool.labels, size, seed)
            model = train(MODELS[kind](), rows, target_accuracy=target).model
            decided = decide(model, new.texts)
            right = decided["prediction"] == np.array(new.labels)
            automatic = decided["review"] == ""
            rival = decided["confidence"] >= threshold_without_margin(model, rows.labels, target)
            yield {
                "dataset": name,
                "model": kind,
                "rows": size,
                "draw": seed,
                "target": 100 * target,
                "automatic": percent(automatic),
                "right": percent(right[automatic]),
                "automatic, no margin": percent(rival),
                "right, no margin": percent(right[rival]),
            }


COPIES = (
    "RE: {text}",
    "{text} (ref {number})",
    "FW: {text} -- Kind regards, Sam Patel, Customer Care, sent from my phone",
    "Any news on this? It has been {days} days now. > {text}",
)


def with_copies(data: Labelled, share: float) -> Labelled:
    "`data`, with `share` of its rows repeated in one of the forms that exports have."
    random = np.random.default_rng(0)
    texts = list(data.texts)
    labels = list(data.labels)
    for row in range(round(share * len(data.texts))):
        form = COPIES[row % len(COPIES)]
        number, days = random.integers([99_999, 30])
        texts.append(form.format(text=data.texts[row], number=number, days=days))
        labels.append(data.labels[row])
    return labelled(texts, labels)


def near_duplicates() -> Rows:
    "The accuracy that `train` prints for 1,000 texts and their copies, and that on new texts."
    for name, kind, share in product(("agnews", "mr", "banking77"), MODELS, (0.3, 1)):
        data = load_benchmark(name)
        rows = with_copies(draw(data.train_texts, data.train_labels, 1000, seed=0), share)
        new = draw(data.test_texts, data.test_labels, MAX_NEW_TEXTS, seed=0)
        training = train(MODELS[kind](), rows)
        yield {
            "dataset": name,
            "model": kind,
            "copies added": len(rows.texts) - 1000,
            "copies found": training.near_duplicates,
            "printed": training.scores["accuracy"],
            "on new texts": 100 * training.model.score(new.texts, new.labels),
        }


def unknown_topics() -> Rows:
    "Models of 20 of Banking77's classes meet the other 57; the README's model meets film reviews."
    data = load_benchmark("banking77")
    for seed in range(5):
        known = np.random.default_rng(seed).choice(np.unique(data.train_labels), 20, replace=False)
        pairs = [pair for pair in zip(data.train_texts, data.train_labels) if pair[1] in known]
        is_known = np.isin(data.test_labels, known)
        for kind, target in product(("default", "no encoder"), (None, 0.8, 0.95)):
            model = train(MODELS[kind](), labelled(*zip(*pairs)), target_accuracy=target).model
            review = decide(model, data.test_texts)["review"]
            yield {
                "trained on": "20 intents",
                "model": kind,
                "draw": seed,
                "target": 100 * target if target else np.nan,
                "unknown sent to review": percent(review[~is_known] != ""),
                "known called unfamiliar": percent(review[is_known] == "unfamiliar"),
            }

    model = train(MODELS["default"](), read_labelled(SAMPLE), target_accuracy=0.95).model
    review = decide(model, load_benchmark("mr").test_texts)["review"]
    yield {
        "trained on": "the sample",
        "model": "default",
        "draw": 0,
        "target": 95,
        "unknown sent to review": percent(review != ""),
    }


def label_audit() -> Rows:
    "How many of the audit's top suspects are among the 4% of Banking77's labels that were swapped."
    data = load_benchmark("banking77")
    random = np.random.default_rng(0)
    targets = targets_of(data)
    swapped = random.choice(len(targets), len(targets) // 25, replace=False)
    targets[swapped] = (targets[swapped] + random.integers(1, 77, len(swapped))) % 77

    rows = labelled(data.train_texts, [str(target) for target in targets])
    suspects = audit(MODELS["default"](), rows).suspects
    for top in (100, 400):
        yield {"top suspects": top, "swapped": percent(suspects.row.head(top).isin(swapped))}


LOOP_TARGET = 0.9
N_SET_ASIDE = 2000
RANDOM_LABELS = [("at random", 900), ("at random", 1400)]


def set_aside(data: Benchmark, seed: int) -> tuple[Labelled, Labelled]:
    "The training texts, shuffled, as a pool to label and as new texts of the very same kind."
    rows = draw(data.train_texts, data.train_labels, len(data.train_texts), seed)
    pool = labelled(rows.texts[N_SET_ASIDE:], rows.labels[N_SET_ASIDE:])
    return pool, labelled(rows.texts[:N_SET_ASIDE], rows.labels[:N_SET_ASIDE])


def labelled_so_far(pool: Labelled, n_fair: int, reviewed: list[int], n_seen: int) -> Labelled:
    "The first `n_seen` texts of `pool`, with labels for the first `n_fair` and the `reviewed`."
    rows = [*range(n_fair), *reviewed]
    others = sorted(set(range(n_seen)) - set(rows))
    return Labelled(
        texts=[pool.texts[row] for row in rows],
        labels=[pool.labels[row] for row in rows],
        rows=rows,
        unlabeled=[pool.texts[row] for row in others],
        reviewed=[row >= n_fair for row in rows],
    )


def said_and_delivered(training: Training, data: Labelled, new: Labelled) -> dict[str, float]:
    "What `training` on `data` said, what two simpler scores would say, and what `new` texts get."
    model = training.model
    held_out = model.held_out_.probabilities.argmax(1) == model.targets_of(data.labels)
    decided = decide(model, new.texts)
    right = decided["prediction"] == np.array(new.labels)
    automatic = decided["review"] == ""
    return {
        "labels": len(data.texts),
        "all rows": percent(held_out),
        "fair rows": percent(held_out[~np.array(data.reviewed)]),
        "printed": training.scores["accuracy"],
        "printed low": 100 * training.model_score.accuracy.low,
        "printed high": 100 * training.model_score.accuracy.high,
        "on new texts": percent(right),
        "expected automatic": 100 * training.automatic,
        "automatic": percent(automatic),
        "right": percent(right[automatic]),
    }


def review_loop() -> Rows:
    "Banking77: 300 random labels, then four rounds of 150 chosen ones, against random labels."
    data = load_benchmark("banking77")
    for seed in range(3):
        pool, new = set_aside(data, seed)

        reviewed: list[int] = []
        for how, size in [*product(["by the model"], range(300, 901, 150)), *RANDOM_LABELS]:
            if how == "at random":
                rows = labelled_so_far(pool, size, [], len(pool.texts))
            else:
                rows = labelled_so_far(pool, 300, reviewed, len(pool.texts))
            training = train(MODELS["default"](), rows, target_accuracy=LOOP_TARGET)
            yield {
                "chosen": how,
                "draw": seed,
                **said_and_delivered(training, rows, new),
                "test": 100 * training.model.score(data.test_texts, data.test_labels),
            }
            if how == "by the model" and size < 900:
                waiting = np.setdiff1d(np.arange(len(pool.texts)), rows.rows)
                reviewed += waiting[worth_labelling(training.model, rows.unlabeled, 150)].tolist()


def weekly_corrections() -> Rows:
    "1,000 random labels, then two weeks of 1,000 texts in which every row for review is corrected."
    for name, seed in product(("agnews", "tagmynews", "mr", "banking77"), range(3)):
        pool, new = set_aside(load_benchmark(name), seed)
        reviewed: list[int] = []
        for n_seen in (1000, 2000, 3000):
            rows = labelled_so_far(pool, 1000, reviewed, n_seen)
            training = train(MODELS["no encoder"](), rows, target_accuracy=LOOP_TARGET)
            yield {
                "dataset": name,
                "draw": seed,
                **said_and_delivered(training, rows, new),
                "week": n_seen // 1000 - 1,
            }

            # The reviewer works at the default threshold, which leaves some rows unchecked.
            training.model.threshold_ = REVIEW_THRESHOLD
            review = decide(training.model, pool.texts[n_seen : n_seen + 1000])["review"]
            reviewed += (n_seen + np.flatnonzero(review != "")).tolist()


MAX_UNDRAWN = 10_000  # training texts that join the new ones, since one class has few of those


def recall_target() -> Rows:
    "Ten draws of 1,500 rows, with a recall target for the rarest class, or for the weakest."
    runs = [("agnews", "default"), *product(("agnews", "tagmynews", "mr"), ["no encoder"])]
    for (name, kind), seed in product(runs, range(10)):
        data = load_benchmark(name)
        rows = draw(data.train_texts, data.train_labels, 1500 + MAX_UNDRAWN, seed)
        test = draw(data.test_texts, data.test_labels, MAX_NEW_TEXTS, seed=0)
        new = labelled(test.texts + rows.texts[1500:], test.labels + rows.labels[1500:])
        is_test = np.arange(len(new.texts)) < len(test.texts)
        training = train(MODELS[kind](), labelled(rows.texts[:1500], rows.labels[:1500]))
        model = training.model
        assessment = model.assess(new.texts)
        predicted = model.classes_[assessment.probabilities.argmax(1)]
        classes = {
            "rarest": Counter(sorted(data.train_labels)).most_common()[-1][0],
            "weakest": training.recalls[0].label,
        }
        for (which, costly), target in product(classes.items(), (None, 0.9, 0.95)):
            set_targets(model, recall={costly: target} if target else {})
            automatic = review_reasons(model, *assessment) == ""
            caught = (predicted == costly) | ~automatic
            is_costly = np.array(new.labels) == costly
            yield {
                "dataset": name,
                "model": kind,
                "class": which,
                "label": costly,
                "draw": seed,
                "target": 100 * target if target else np.nan,
                "caught": percent(caught[is_costly]),
                "caught, test texts alone": percent(caught[is_costly & is_test]),
                "automatic": percent(automatic),
            }


JOBS = [
    promise,
    near_duplicates,
    unknown_topics,
    label_audit,
    review_loop,
    weekly_corrections,
    recall_target,
]
