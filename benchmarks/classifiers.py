"The classifiers on the public benchmarks, beside their peers."

import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmarks.timing import Rows, in_new_process, seconds
from kdgcn import KDGCNClassifier, TextClassifier, decide, load, load_benchmark
from kdgcn.experiments.benchmarks import BENCHMARKS
from kdgcn.experiments.linear_models import (
    FASTTEXT_LABEL,
    spaced_words,
    tfidf_svm,
    train_fasttext,
)
from kdgcn.experiments.runs import few_labels, targets_of
from kdgcn.experiments.transformer_models import train_setfit

Predictor = Callable[[list[str]], Any]

MAX_TIMED_TEXTS = 2000
MAX_TIMED_CHARACTERS = 150_000  # so that long texts take no longer than short ones
SINGLE_TEXTS = 30  # timed one at a time, and also used to warm up
COLD_ROWS = 10

FIT = """
import kdgcn
data = kdgcn.load_benchmark({name!r})
kdgcn.TextClassifier(random_state=0).fit(data.train_texts, data.train_labels).save({path!r})
"""
COLD_PREDICT = """
import sys
from kdgcn.app.cli import run
assert run(["predict", {model!r}, {rows!r}]) == 0
result = {{"imports PyTorch": "torch" in sys.modules}}
"""


def one_at_a_time(predict: Predictor, texts: list[str]) -> np.ndarray:
    "Milliseconds for each text."
    return 1000 * np.array([seconds(partial(predict, [text]), 1) for text in texts])


def texts_a_second(predictors: Sequence[Predictor], texts: list[str], turns: int) -> np.ndarray:
    "The median rate of each predictor, when they take turns."
    times = [[seconds(partial(predict, texts), 1) for predict in predictors] for _ in range(turns)]
    return len(texts) / np.median(times, axis=0)


def prediction() -> Rows:
    "Models trained on AGNews predict TagMyNews's headlines, which have many words new to them."
    data = load_benchmark("agnews")
    targets = targets_of(data)
    _, truth = np.unique(data.test_labels, return_inverse=True)
    other = load_benchmark("tagmynews")
    texts = other.train_texts + other.test_texts

    fasttext = train_fasttext(data.train_texts, targets, seed=0)
    spaced = {text: spaced_words(text) for text in texts + data.test_texts}  # not timed

    def with_fasttext(batch: list[str]) -> list[int]:
        labels, _ = fasttext.predict([spaced[text] for text in batch])
        return [int(best.removeprefix(FASTTEXT_LABEL)) for [best] in labels]

    with_svm = tfidf_svm(characters=True).fit(data.train_texts, targets).predict
    no_encoder = TextClassifier(encoder=None, random_state=0)
    for name, model, peer, theirs in [
        ("KDGCN", KDGCNClassifier(random_state=0), "fastText", with_fasttext),
        ("no encoder", no_encoder, "n-gram SVM", with_svm),
    ]:
        ours = model.fit(data.train_texts, targets).predict
        our_accuracy = 100 * np.mean(ours(data.test_texts) == truth)
        their_accuracy = 100 * np.mean(theirs(data.test_texts) == truth)
        our_rate, their_rate = texts_a_second([ours, theirs], texts, turns=5)
        yield {
            "model": name,
            "peer": peer,
            "accuracy": our_accuracy,
            "peer's accuracy": their_accuracy,
            "texts/s": round(our_rate),
            "peer's texts/s": round(their_rate),
            "times faster": our_rate / their_rate,
            "one text, ms": np.median(one_at_a_time(ours, texts[:SINGLE_TEXTS])),
        }


def texts_to_time(name: str) -> list[str]:
    "A sample of the benchmark's test texts, with fewer if they are long."
    texts = np.random.default_rng(0).permutation(load_benchmark(name).test_texts).tolist()
    mean_length = sum(map(len, texts)) / len(texts)
    return texts[: min(MAX_TIMED_TEXTS, int(MAX_TIMED_CHARACTERS / mean_length))]


def default_file(name: str, scratch: str) -> Path:
    "The default classifier's file for a benchmark. A folder KDGCN_MODELS keeps it between runs."
    path = Path(os.environ.get("KDGCN_MODELS", scratch)) / f"{name}.kdgcn"
    if not path.exists():
        in_new_process(FIT.format(name=name, path=str(path)))
    return path


def stages_of(model: Any, texts: list[str]) -> np.ndarray:
    "The stage of the cascade that answers each text, counted from 1."
    return 1 + model.learned_.cascade.answer(model._corpus(model.prepare(texts))).stages


def setfit_predictors() -> list[Predictor]:
    "SetFit with MiniLM, as it installs and in bfloat16."
    # What SetFit learns does not change its speed, so two labels a class will do.
    few = few_labels(load_benchmark("agnews"), per_class=2, seed=0)
    in_float32 = train_setfit(few.train_texts, targets_of(few), 0)
    in_bfloat16 = deepcopy(in_float32)
    in_bfloat16.model_body.to(torch.bfloat16)
    return [partial(one.predict, show_progress_bar=False) for one in (in_float32, in_bfloat16)]


def default_model() -> Rows:
    "The default classifier and SetFit predict some of each benchmark's test texts."
    setfits = setfit_predictors()
    for name in BENCHMARKS:
        with TemporaryDirectory() as scratch:
            model = load(default_file(name, scratch))
        texts = texts_to_time(name)
        stages = stages_of(model, texts)
        predictors = [model.predict, partial(decide, model), *setfits]
        for predict in predictors:
            predict(texts[:SINGLE_TEXTS])
        rates = texts_a_second(predictors, texts, turns=2)

        hardest = [texts[row] for row in np.flatnonzero(stages == stages.max())[:SINGLE_TEXTS]]
        yield {
            "dataset": name,
            "texts": len(texts),
            **{f"stage {stage}, %": 100 * np.mean(stages == stage) for stage in (1, 2, 3)},
            **dict(zip(["predict", "decide", "SetFit", "SetFit in bfloat16"], rates.round())),
            "one text, mean ms": one_at_a_time(model.predict, texts[:SINGLE_TEXTS]).mean(),
            "last stage, ms": np.median(one_at_a_time(model.predict, hardest)),
            "SetFit, ms": np.median(one_at_a_time(setfits[0], hardest)),
        }


def cold_start() -> Rows:
    "A new process labels ten film reviews, most of which need both encoders. The median of three."
    with TemporaryDirectory() as scratch:
        model = default_file("mr", scratch)
        texts = texts_to_time("mr")[:COLD_ROWS]
        assert stages_of(load(model), texts).max() == 3
        rows = Path(scratch) / "rows.txt"
        rows.write_text("\n".join(texts), encoding="utf-8")
        programs = {
            "kdgcn predict": COLD_PREDICT.format(model=str(model), rows=str(rows)),
            "import sentence_transformers": "import sentence_transformers\n",
        }
        for name, code in programs.items():
            runs = [in_new_process(code) for _ in range(3)]
            yield {
                "program": name,
                "seconds": median(run["seconds"] for run in runs),
                "peak MB": 1000 * median(run["peak GB"] for run in runs),
                "imports PyTorch": runs[0].get("imports PyTorch", True),
            }


JOBS = [prediction, default_model, cold_start]
