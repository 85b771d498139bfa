"""What fine-tuning adds to the default classifier, and what it costs.

Times are processor seconds, so that they mean the same on a busy machine. Run it with
OMP_NUM_THREADS=1. The frozen encoders read each text once, and every fit is charged for that.
"""

import re
from concurrent.futures import ProcessPoolExecutor
from copy import copy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.timing import Rows
from kdgcn.core.devices import seeded
from kdgcn.core.metrics import calibration_error, scores
from kdgcn.embeddings.encoder import E5, MINILM, ROBERTA
from kdgcn.ensemble.classifier import TextClassifier
from kdgcn.ensemble.fine_tuning import FineTuning
from kdgcn.ensemble.tuned_part import TUNED
from kdgcn.ensemble.tuning_budget import Budget
from kdgcn.estimator.labelling import learn_several_labels
from kdgcn.estimator.targets import is_right
from kdgcn.experiments import transformer_models
from kdgcn.experiments.benchmarks import Benchmark, extra_file, load_benchmark
from kdgcn.experiments.runs import LEDGER, SharedEncoder

SETS = ["mr", "ohsumed", "trec", "banking77", "r8", "r52", "goemotions"]
WITH_THREE_SEEDS = ["mr", "ohsumed"]
CURVE_TEXTS = 2000  # of MR's training set: few enough for SetFit and plain fine-tuning on a CPU
CURVE_MINUTES = [0.5, 1, 2]


def processor_seconds(*_: Any) -> float:
    """The processor time so far, with shared work counted each time that it is used."""
    return float(LEDGER.clock()[1])


def reset_peak_memory() -> None:
    """Have Linux measure this process's peak memory from now on."""
    Path("/proc/self/clear_refs").write_text("5")


def peak_gb() -> float:
    """This process's peak memory since the reset."""
    [kib] = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kib) * 1024 / 1e9


def load(name: str) -> Benchmark:
    """A benchmark, or GoEmotions with a list of labels for each text."""
    if name != "goemotions":
        return load_benchmark(name)
    rows = pd.read_csv(extra_file("csv/goemotions.csv.gz"), keep_default_na=False)
    rows["labels"] = rows.labels.str.split(";")
    train = rows[rows.split == "train"]
    test = rows[rows.split == "test"]
    return Benchmark(name, [*train.text], [*train.labels], [*test.text], [*test.labels])


def new_model(seed: int, **settings: Any) -> TextClassifier:
    """The default classifier, with its usual encoders shared among the fits."""
    encoders = [SharedEncoder(MINILM), SharedEncoder(E5)]
    return TextClassifier(**{"encoder": encoders, "random_state": seed, **settings})


def tested(model: TextClassifier, data: Benchmark) -> dict[str, float]:
    """The model's figures on the test texts."""
    start = processor_seconds()
    probabilities = model.predict_proba(data.test_texts)
    seconds = processor_seconds() - start
    truth = model.targets_of(data.test_labels)
    chosen = model.labelling_.choose(probabilities)
    error = calibration_error(model.labelling_.confidence(probabilities), is_right(chosen, truth))
    return {**scores(truth, chosen), "ece": error, "texts a second": len(truth) / seconds}


def frozen_and_tuned(name: str, seed: int) -> Rows:
    """Two rows from one fit: the model as it stood before fine-tuning, and after."""
    data = load(name)
    before: dict[str, Any] = {}
    add_to = FineTuning.add_to

    def noting_the_frozen_model(tuning, cascade, held_out, probabilities, training):
        before.update(cascade=cascade, probabilities=probabilities, targets=training.targets)
        before["costs"] = {"seconds": processor_seconds() - start, "peak GB": peak_gb()}
        return add_to(tuning, cascade, held_out, probabilities, training)

    reset_peak_memory()
    start = processor_seconds()
    with patch.object(FineTuning, "add_to", noting_the_frozen_model):
        model = new_model(seed, fine_tune=True).fit(data.train_texts, data.train_labels)
    costs = {"seconds": processor_seconds() - start, "peak GB": peak_gb()}

    frozen = copy(model)
    frozen.learned_ = replace(model.learned_, cascade=before["cascade"])
    if model.several_labels_:
        frozen.labelling_ = learn_several_labels(before["probabilities"], before["targets"])
    run = {"dataset": name, "seed": seed}
    yield {**run, "model": "frozen", **tested(frozen, data), **before["costs"]}
    yield {**run, "model": "fine-tuned", **tested(model, data), **costs, **choices_of(model)}


def choices_of(model: TextClassifier) -> dict[str, Any]:
    """What was tuned, for how long, whether it was kept, and the size of the model file."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.kdgcn"
        model.save(path)
        choices = {"kept": TUNED in model.weights_, "file MB": path.stat().st_size / 1e6}
    if said := re.search(r"fine-tuned \S+/(\S+) for (\S+) epochs", model.describe_choices()):
        choices.update(encoder=said[1], epochs=float(said[2]))
    return choices


def rows_of(name: str) -> list[dict[str, Any]]:
    """The rows of every seed of one data set."""
    seeds = range(3 if name in WITH_THREE_SEEDS else 1)
    return [row for seed in seeds for row in frozen_and_tuned(name, seed)]


def fine_tuning() -> Rows:
    """Every data set, each in a new process so that none inherits another's memory."""
    with ProcessPoolExecutor(max_workers=1, max_tasks_per_child=1) as processes:
        for rows in processes.map(rows_of, SETS):
            yield from rows


def part_of_mr() -> Benchmark:
    """MR with a random part of its training texts, and all of its test texts."""
    data = load_benchmark("mr")
    rows = np.random.default_rng(0).permutation(len(data.train_texts))[:CURVE_TEXTS]
    texts = [data.train_texts[row] for row in rows]
    return replace(data, train_texts=texts, train_labels=[data.train_labels[row] for row in rows])


def our_point(name: str, data: Benchmark, **settings: Any) -> dict[str, Any]:
    """The classifier with `settings`. A budget of minutes counts processor time here."""
    start = processor_seconds()
    with patch.object(Budget, "clock", processor_seconds):
        model = new_model(seed=0, **settings).fit(data.train_texts, data.train_labels)
    costs = {"seconds": processor_seconds() - start, "minutes allowed": settings.get("minutes")}
    return {"model": name, **tested(model, data), **costs, **choices_of(model)}


def baseline_point(name: str, data: Benchmark, train: Any, **settings: Any) -> dict[str, Any]:
    """One of the experiments' baselines."""
    start = processor_seconds()
    with seeded(0):
        test_probabilities = train(data, seed=0, **settings)
    seconds = processor_seconds() - start
    probabilities = test_probabilities()
    truth = np.searchsorted(np.unique(data.train_labels), data.test_labels)
    chosen = probabilities.argmax(axis=1)
    error = calibration_error(probabilities.max(axis=1), chosen == truth)
    return {"model": name, **scores(truth, chosen), "ece": error, "seconds": seconds}


def tuning_curve() -> Rows:
    """Accuracy against training time, on a part of MR."""
    data = part_of_mr()
    yield our_point("no encoder", data, encoder=None)
    yield our_point("default", data)
    for minutes in CURVE_MINUTES:
        yield our_point("fine-tuned", data, fine_tune=True, minutes=minutes)
    with patch.object(transformer_models, "SETFIT_ITERATIONS", 1):  # about our budgets' time
        yield baseline_point("SetFit", data, transformer_models.setfit)
    yield baseline_point("plain fine-tuning", data, transformer_models.bert, encoder=ROBERTA)


JOBS = [fine_tuning, tuning_curve]
