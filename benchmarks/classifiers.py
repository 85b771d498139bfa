"The classifiers as an analyst uses them: the cost of a fit, prediction speed, and the review rule."

from functools import partial

import numpy as np

from benchmarks.graph import Rows
from benchmarks.timing import in_new_process, seconds
from kdgcn import KDGCNClassifier, Labelled, TextClassifier, audit, decide, load_benchmark, train
from kdgcn.experiments.linear_models import tfidf_svm, train_fasttext
from kdgcn.experiments.runs import SharedEncoder, targets_of
from kdgcn.knowledge.encoder import E5, MINILM
from kdgcn.text.tokens import split_words

FIT = """
import kdgcn
data = kdgcn.load_benchmark({name!r})
kdgcn.{model}(random_state=0).fit(data.train_texts, data.train_labels)
"""


def fit_cost() -> Rows:
    "Cold fits, imports and encoding included. R52 is the default classifier's slowest set, and TagMyNews its largest."
    for model, name, precision in [
        ("TextClassifier", "r52", "bfloat16"),
        ("TextClassifier", "agnews", "bfloat16"),
        ("TextClassifier", "agnews", "float32"),
        ("TextClassifier", "tagmynews", "bfloat16"),
    ]:
        measured = in_new_process(
            FIT.format(name=name, model=model), KDGCN_FLOAT32=str(int(precision == "float32"))
        )
        yield {"model": model, "dataset": name, "precision": precision, **measured}


def prediction() -> Rows:
    "Models trained on AGNews predict TagMyNews's headlines, which have many words that are new to them."
    data, other = load_benchmark("agnews"), load_benchmark("tagmynews")
    texts, targets = other.train_texts + other.test_texts, targets_of(data)
    truth, fasttext = (
        np.unique(data.test_labels, return_inverse=True)[1],
        train_fasttext(data.train_texts, targets, 0),
    )
    models = {
        "KDGCN": KDGCNClassifier(random_state=0),
        "TF-IDF SVM, words and characters": tfidf_svm(characters=True),
        "default, no encoder": TextClassifier(encoder=None, random_state=0),
        "default": TextClassifier(random_state=0),
    }
    spaced = {t: " ".join(split_words(t)) for t in texts + data.test_texts}  # not timed
    predictors = {
        "fastText": lambda batch: [
            int(x[0][9:]) for x in fasttext.predict([spaced[t] for t in batch])[0]
        ]
    }
    predictors |= {
        name: model.fit(data.train_texts, targets).predict for name, model in models.items()
    }
    for name, predict in predictors.items():
        bulk = texts[:2000] if name == "default" else texts
        yield {
            "model": name,
            "accuracy": 100 * np.mean(predict(data.test_texts) == truth),
            "one text, ms": 1000
            * np.median([seconds(partial(predict, [text]), 1) for text in texts[:100]]),
            "texts/s": round(len(bulk) / seconds(partial(predict, bulk), 1)),
        }


def trust() -> Rows:
    "Banking77, with a target accuracy of 97%; then an audit with 4% of its labels swapped."
    data, rng = load_benchmark("banking77"), np.random.default_rng(0)
    model, rows = (
        TextClassifier(encoder=[SharedEncoder(MINILM), SharedEncoder(E5)], random_state=0),
        list(range(len(data.train_texts))),
    )
    train(model, Labelled(data.train_texts, data.train_labels, rows), target_accuracy=0.97)
    decided = decide(model, data.test_texts)
    automatic = decided["review"] == ""
    headlines = decide(model, load_benchmark("agnews").test_texts)["review"]

    targets, swapped = targets_of(data), rng.choice(rows, len(rows) // 25, replace=False)
    targets[swapped] = (targets[swapped] + rng.integers(1, 77, len(swapped))) % 77
    suspects = audit(model, Labelled(data.train_texts, list(map(str, targets)), rows)).suspects
    for measure, share in {
        "test texts that need no review": automatic.mean(),
        "of those, right": (decided["prediction"] == data.test_labels)[automatic].mean(),
        "news headlines sent to review": (headlines != "").mean(),
        "of the audit's top 100, swapped": suspects.row.head(100).isin(swapped).mean(),
    }.items():
        yield {"measure": measure, "percent": 100 * share}


JOBS = [fit_cost, prediction, trust]
