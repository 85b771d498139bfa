"""What a codebook is worth with no labels, with a few, and for a class that has none.

The unlabelled texts are training texts. No model here sees a test text before it is scored.
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from benchmarks.timing import Rows
from kdgcn import TextClassifier, load_benchmark
from kdgcn.embeddings.encoder import E5, MINILM
from kdgcn.ensemble.codebook import wording
from kdgcn.experiments.benchmarks import extra_file
from kdgcn.experiments.runs import SharedEncoder

DATA_SETS = ["agnews", "tagmynews", "snippets", "banking77"]
MAX_TRAINING_TEXTS = 10_003  # all of Banking77's
LABELS_IN_CLASS = 5
N_DRAWS = 3


def tables(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A benchmark's shuffled training rows and its test rows, with the columns text and label."""
    data = load_benchmark(name)
    train = pd.DataFrame({"text": data.train_texts, "label": data.train_labels})
    test = pd.DataFrame({"text": data.test_texts, "label": data.test_labels})
    return train.sample(frac=1, random_state=0).head(MAX_TRAINING_TEXTS), test


def new_model(codebook: Any) -> TextClassifier:
    """The default model, with encoders that read each text once however many runs use it."""
    encoders = [SharedEncoder(MINILM), SharedEncoder(E5)]
    return TextClassifier(encoder=encoders, codebook=codebook, random_state=0)


def fitted(labelled: pd.DataFrame, unlabelled: pd.DataFrame, codebook: Any) -> TextClassifier:
    """The model, trained on tables with the columns text and label."""
    model = new_model(codebook)
    return model.fit(list(labelled.text), list(labelled.label), unlabeled=list(unlabelled.text))


def nearest_name(texts: list[str], codebook: dict[str, Any], encoders: list[str]) -> np.ndarray:
    """The baseline: the class whose name has the highest cosine, summed over the `encoders`."""
    names = [wording(*entry) for entry in codebook.items()]
    cosines = sum(SharedEncoder(e).embed(texts) @ SharedEncoder(e).embed(names).T for e in encoders)
    return np.array(list(codebook))[np.argmax(cosines, axis=1)]


def class_names() -> Rows:
    """Test accuracy from the classes' names alone, and with five labels for each class."""
    for name in DATA_SETS:
        train, test = tables(name)
        codebook = dict.fromkeys(sorted(set(train.label)))
        texts = list(test.text)
        none = train.head(0)
        predictions = [
            ("nearest name, MiniLM", nearest_name(texts, codebook, [MINILM])),
            ("nearest name, both encoders", nearest_name(texts, codebook, [MINILM, E5])),
            ("codebook, 200 unlabelled", fitted(none, train.head(200), codebook).predict(texts)),
            ("codebook", fitted(none, train, codebook).predict(texts)),
        ]
        for seed in range(N_DRAWS):
            drawn = train.sample(frac=1, random_state=seed).groupby("label").head(LABELS_IN_CLASS)
            for method, given in [("codebook and 5 labels", codebook), ("5 labels alone", None)]:
                model = fitted(drawn, train.drop(drawn.index), given)
                predictions.append((method, model.predict(texts)))
        for method, predicted in predictions:
            yield {
                "data": name,
                "method": method,
                "accuracy": 100 * np.mean(predicted == test.label),
            }


def missing_classes() -> Rows:
    """Every fourth class has no example. Of 3,000 training texts, the first 1,000 may be labelled."""
    for name in DATA_SETS:
        train, test = tables(name)
        codebook = dict.fromkeys(sorted(set(train.label)))
        missing = list(codebook)[1::4]
        labelled = train.head(1000).query("label not in @missing")
        unlabelled = train.iloc[1000:3000]
        is_missing = test.label.isin(missing)
        for method, others, given in [
            ("no codebook", unlabelled, None),
            ("codebook", unlabelled, codebook),
            ("codebook, no unlabelled", unlabelled.head(0), codebook),
        ]:
            right = fitted(labelled, others, given).predict(list(test.text)) == test.label
            yield {
                "data": name,
                "method": method,
                "classes with no example": 100 * right[is_missing].mean(),
                "other classes": 100 * right[~is_missing].mean(),
            }


def described_labels() -> Rows:
    """Micro-F1 on NLU++ banking, which has several labels for a text, and describes each."""
    rows = pd.read_csv(extra_file("csv/nlupp-banking.csv.gz"), keep_default_na=False)
    rows["label"] = [labels.split(";") if labels else [] for labels in rows.labels]
    entries = pd.read_csv(extra_file("csv/nlupp-banking-codebook.csv"))
    codebook = dict(zip(entries.label, entries.description))
    train = rows[rows.split == "train"].sample(frac=1, random_state=0)
    test = rows[rows.split == "test"]

    def as_matrix(label_sets: Any) -> pd.DataFrame:
        cells = [[label in labels for label in codebook] for labels in label_sets]
        return pd.DataFrame(cells, columns=list(codebook), dtype=int)

    for n_labelled in [0, 20, 100, 400, len(train)]:
        row = {"labelled texts": n_labelled}
        for method, given in [("codebook", codebook), ("labels alone", None)]:
            if n_labelled == 0 and given is None:
                continue
            labelled = train.head(n_labelled)
            unlabelled = list(train.text)[n_labelled:]
            model = new_model(given)
            model.fit(list(labelled.text), as_matrix(labelled.label), unlabeled=unlabelled)
            predicted = model.predict(list(test.text))
            row[method] = 100 * f1_score(as_matrix(test.label), predicted, average="micro")
        yield row


JOBS = [class_names, missing_classes, described_labels]
