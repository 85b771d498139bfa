"The default classifier on rows with several labels, and on rows with several columns."

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.timing import Rows
from kdgcn import TextClassifier
from kdgcn.core.metrics import calibration_error
from kdgcn.estimator.targets import is_right
from kdgcn.experiments.benchmarks import extra_file
from kdgcn.experiments.linear_models import SVM_COSTS, SVM_FOLDS, SharingClassifier, tfidf_svm

ENCODERS = {"default": "auto", "no encoder": None}
N_SEEDS = 3
MAX_TUNING_ROWS = 4000  # each cost trains an SVM for every label and fold


def train_and_test(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    "The training rows and the test rows of a data set."
    table = pd.read_csv(extra_file(f"csv/{name}.csv.gz"), keep_default_na=False)
    return table[table.split == "train"], table[table.split == "test"]


def svm_predictions(texts: pd.Series, targets: np.ndarray, new: pd.Series) -> np.ndarray:
    "What a balanced SVM on words and characters says of `new`. Folds of `texts` choose its cost."
    pipeline = tfidf_svm(characters=True)
    features = pipeline[:-1].fit_transform(texts)
    search = GridSearchCV(
        OneVsRestClassifier(pipeline[-1]),
        {"estimator__C": SVM_COSTS},
        scoring="f1_macro",
        cv=KFold(SVM_FOLDS, shuffle=True, random_state=0),
        refit=False,
    )
    search.fit(features[:MAX_TUNING_ROWS], targets[:MAX_TUNING_ROWS])
    svm = search.estimator.set_params(**search.best_params_).fit(features, targets)
    return svm.predict(pipeline[:-1].transform(new))


def scores(truth: np.ndarray, chosen: np.ndarray) -> dict[str, float]:
    "The F1 scores, and the share of the rows that are wholly right, in percent."
    return {
        "micro-F1": 100 * f1_score(truth, chosen, average="micro", zero_division=0),
        "macro-F1": 100 * f1_score(truth, chosen, average="macro", zero_division=0),
        "accuracy": 100 * is_right(chosen, truth).mean(),
    }


def several_labels() -> Rows:
    "Test scores where a text has any number of labels."
    for name in ("nlupp-banking", "goemotions"):
        train, test = train_and_test(name)
        train_sets = [set(cell.split(";")) - {""} for cell in train.labels]
        test_sets = [set(cell.split(";")) - {""} for cell in test.labels]
        binarizer = MultiLabelBinarizer().fit(train_sets)
        truth = binarizer.transform(test_sets)

        for model_name, encoder in ENCODERS.items():
            model = TextClassifier(encoder=encoder, random_state=0).fit(train.text, train_sets)
            probabilities = model.predict_proba(test.text)
            chosen = model.labelling_.choose(probabilities)
            confidence = model.labelling_.confidence(probabilities)
            error = calibration_error(confidence, is_right(chosen, truth))
            row = {"data": name, "model": model_name}
            yield {**row, **scores(truth, chosen), "calibration error": error}

        chosen = svm_predictions(train.text, binarizer.transform(train_sets), test.text)
        yield {"data": name, "model": "SVM", **scores(truth, chosen)}


def several_columns() -> Rows:
    "Test scores on GitHub issues, with the columns kept apart and joined into one text."
    train, test = train_and_test("issues")
    for rows in (train, test):
        rows.insert(0, "one text", rows.repo + "\n" + rows.title + "\n" + rows.body)

    for columns in (["repo", "title", "body"], ["title", "body"], ["one text"]):
        for model_name, encoder in ENCODERS.items():
            for seed in range(N_SEEDS):
                model = SharingClassifier(encoder=encoder, random_state=seed)
                chosen = model.fit(train[columns], train.label).predict(test)
                row = {"columns": ", ".join(columns), "model": model_name, "seed": seed}
                yield {**row, **scores(test.label.to_numpy(), chosen)}

    chosen = svm_predictions(train["one text"], train.label.to_numpy(), test["one text"])
    yield {
        "columns": "one text",
        "model": "SVM",
        "seed": 0,
        **scores(test.label.to_numpy(), chosen),
    }


JOBS = [several_labels, several_columns]
