"""Other ways to fine-tune, scored on validation texts. No job here reads a test text."""

from dataclasses import replace
from math import inf

import numpy as np

from benchmarks.fine_tuning import new_model, processor_seconds, tested
from benchmarks.timing import Rows
from kdgcn.core.devices import seeded
from kdgcn.embeddings.encoder import E5, MINILM, ROBERTA, SentenceEncoder
from kdgcn.ensemble.tuning_budget import Budget
from kdgcn.ensemble.tuning_choice import Candidate, probe
from kdgcn.ensemble.tuning_loop import Labels, tune
from kdgcn.experiments.benchmarks import Benchmark, load_benchmark

MODERNBERT = "answerdotai/ModernBERT-base"
N_VALIDATION = 1500
FEW_LABELS = 200  # the fewest that fine-tuning accepts
N_UNLABELLED = 2000


def for_validation(name: str) -> Benchmark:
    """A benchmark's shuffled training texts, of which some stand in for its test texts."""
    data = load_benchmark(name)
    order = np.random.default_rng(0).permutation(len(data.train_texts))
    texts = [data.train_texts[row] for row in order]
    labels = [data.train_labels[row] for row in order]
    return replace(
        data,
        train_texts=texts[N_VALIDATION:],
        train_labels=labels[N_VALIDATION:],
        test_texts=texts[:N_VALIDATION],
        test_labels=labels[:N_VALIDATION],
    )


def tuned_encoders() -> Rows:
    """Each of four encoders as the tuned part, on TREC."""
    data = for_validation("trec")
    for encoder in [False, MINILM, E5, ROBERTA, MODERNBERT]:
        start = processor_seconds()
        model = new_model(seed=0, fine_tune=encoder).fit(data.train_texts, data.train_labels)
        seconds = processor_seconds() - start
        accuracy = tested(model, data)["accuracy"]
        yield {"encoder": encoder or "frozen", "accuracy": accuracy, "seconds": seconds}


def tuned_logits(texts: list[str], targets: np.ndarray, new_texts: list[str]) -> np.ndarray:
    """The logits for `new_texts` of a MiniLM that is tuned on `texts` by the usual recipe."""
    labels = Labels(targets, np.ones(len(texts)), n_classes=targets.max() + 1)
    with seeded(0):
        candidate = Candidate(SentenceEncoder(MINILM), texts)
        _, head = probe(candidate.encoder, labels, np.arange(FEW_LABELS))
        epochs = Budget(minutes=None).max_epochs(candidate.cost, len(texts))
        tune(candidate.encoder, head, labels, epochs, candidate.rate, seconds_left=lambda: inf)
    weights, bias = head.as_arrays()
    return (
        candidate.base.with_updates(candidate.encoder.updates()).embed(new_texts) @ weights + bias
    )


def self_training() -> Rows:
    """With few labels, does it pay to tune on the frozen model's surer half of its guesses too?"""
    for name in ["agnews", "tagmynews", "trec"]:
        data = for_validation(name)
        texts = data.train_texts[:FEW_LABELS]
        labels = data.train_labels[:FEW_LABELS]
        unlabelled = data.train_texts[FEW_LABELS:][:N_UNLABELLED]
        model = new_model(seed=0).fit(texts, labels, unlabeled=unlabelled)
        targets = model.targets_of(labels)

        guesses = model.predict_proba(unlabelled)
        surer = np.argsort(-guesses.max(axis=1))[: N_UNLABELLED // 2]
        more_texts = texts + [unlabelled[row] for row in surer]
        more_targets = np.append(targets, guesses[surer].argmax(axis=1))

        frozen = np.log(model.predict_proba(data.test_texts))
        sums = {
            "frozen": frozen,
            "tuned on the labels": frozen + tuned_logits(texts, targets, data.test_texts),
            "and on the guesses": frozen + tuned_logits(more_texts, more_targets, data.test_texts),
        }
        row = {"dataset": name}
        for method, logits in sums.items():
            row[method] = 100 * np.mean(model.classes_[logits.argmax(axis=1)] == data.test_labels)
        yield row


JOBS = [tuned_encoders, self_training]
