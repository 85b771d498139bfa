"""What each piece of the default classifier earns, on validation data. No test text is read.

Parts train independently, so each is trained once on a sample, and only the weights are fitted
again for each variant.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.timing import Rows
from kdgcn.core.folds import grouped_folds
from kdgcn.core.metrics import calibration_error
from kdgcn.ensemble.bayes_part import Bayes
from kdgcn.ensemble.calibration import PlattScaling
from kdgcn.ensemble.cascade import fit_cascade, fit_stage
from kdgcn.ensemble.character_part import Characters
from kdgcn.ensemble.classifier import PARTS, fit_parts
from kdgcn.ensemble.parts import Corpus, Part, Reads, Training
from kdgcn.ensemble.word_part import Words
from kdgcn.estimator.training_set import TrainingSet
from kdgcn.experiments.benchmarks import Benchmark
from kdgcn.experiments.linear_models import SharingClassifier
from kdgcn.experiments.runner import dataset
from kdgcn.experiments.runs import LEDGER, few_labels, targets_of
from kdgcn.text.language import detect_language
from kdgcn.text.masking import mask_private
from kdgcn.text.near_duplicates import near_duplicates
from kdgcn.text.tokens import tokenize

SIMPLE_RIVAL = ["words", "characters", "concepts", "encoder"]
# Every benchmark but R52, which is mostly R8's texts, and Chinese headlines.
HALVED_SETS = "agnews tagmynews thucnews-zh trec mr ohsumed banking77 r8 snippets".split()
ENOUGH_TO_VALIDATE = 4000  # texts; a smaller half changes places with the other, and both count
FEW_LABEL_SETS = ["agnews", "snippets", "tagmynews", "mr", "trec"]
FEW_LABEL_DRAWS = 3
FEW_LABEL_VALIDATION = 1500  # texts of each draw, which are not among its unlabelled ones
FEW_LABEL_UNLABELLED = 3500


def rows_of(data: Benchmark, train: np.ndarray, validation: np.ndarray) -> Benchmark:
    "A sample of `data`'s training set, whose `validation` rows take the place of the test set."
    texts = np.array([mask_private(text) for text in data.train_texts], object)
    labels = np.array(data.train_labels, object)
    return Benchmark(
        data.name,
        train_texts=texts[train].tolist(),
        train_labels=labels[train].tolist(),
        test_texts=texts[validation].tolist(),
        test_labels=labels[validation].tolist(),
    )


def halves(data: Benchmark) -> Iterator[Benchmark]:
    "Train on half of the training set, and validate on the other half."
    groups = near_duplicates(tokenize(data.train_texts))
    first = grouped_folds(groups, targets_of(data), seed=0, n_folds=2) == 0
    yield rows_of(data, first, ~first)
    if first.sum() < ENOUGH_TO_VALIDATE:
        yield rows_of(data, ~first, first)


def halves_in_order(data: Benchmark) -> Iterator[Benchmark]:
    "The earlier and the later half of each class. In Snippets, they answer different searches."
    targets = targets_of(data)
    first = np.zeros(len(targets), bool)
    for target in np.unique(targets):
        rows = np.flatnonzero(targets == target)
        first[rows[: len(rows) // 2]] = True
    yield rows_of(data, first, ~first)
    yield rows_of(data, ~first, first)


def draws(data: Benchmark) -> Iterator[Benchmark]:
    "Train on 20 labels a class with unlabelled texts, and validate on other training texts."
    for seed in range(FEW_LABEL_DRAWS):
        shuffled = np.random.default_rng(seed).permutation(len(data.train_texts))
        validation, rest = np.split(shuffled, [FEW_LABEL_VALIDATION])
        sample = few_labels(rows_of(data, rest, validation), per_class=20, seed=seed)
        yield replace(sample, unlabeled=sample.unlabeled[:FEW_LABEL_UNLABELLED])


@dataclass(frozen=True)
class Trained:
    "A part, with its held-out scores and its scores on the validation texts."

    part: Part
    held_out: np.ndarray
    validation: np.ndarray


class Trial:
    "One sample, on which parts are trained and combined."

    def __init__(self, sample: Benchmark) -> None:
        texts = sample.train_texts
        data = TrainingSet(
            texts=texts,
            targets=targets_of(sample),
            weights=np.ones(len(texts), np.float32),
            groups=near_duplicates(tokenize(texts)),
            unlabeled=sample.unlabeled,
            originals=texts + sample.unlabeled,
            language=detect_language(texts),
            seed=0,
            n_classes=len(set(sample.train_labels)),
        )
        self.training = SharingClassifier()._training(data)
        self.validation_texts = sample.test_texts

    def validation(self) -> Corpus:
        "The validation texts, not yet tokenized or encoded."
        return replace(self.training.corpus, texts=self.validation_texts, known_vectors={})

    def with_encoders(self, n: int) -> Training:
        "The training set with only its first `n` encoders, and the parts trained so far."
        corpus = replace(self.training.corpus, encoders=self.training.corpus.encoders[:n])
        return replace(self.training, corpus=corpus, scorers=dict(self.training.scorers))

    def train(self, parts: Sequence[Part], training: Training) -> dict[str, Trained]:
        "Those of `parts` that apply, by name."
        held_out = fit_parts(parts, training)
        corpus = self.validation()
        return {
            part.name: Trained(
                part, held_out[part.name], training.scorers[part.name].scores(corpus)
            )
            for part in parts
            if part.name in held_out
        }

    def stack(self, trained: dict[str, Trained], platt: bool = True) -> np.ndarray:
        "The validation probabilities from one stage of these parts."
        held_out = {name: one.held_out for name, one in trained.items()}
        stage = fit_stage([one.part for one in trained.values()], held_out, self.training)
        if not platt:
            stage = replace(stage, calibration=PlattScaling())
        return stage.probabilities({name: one.validation for name, one in trained.items()})

    def timed(self, trained: dict[str, Trained], staged: bool) -> tuple[np.ndarray, float]:
        "The validation probabilities of a cascade, and the processor seconds that they take."
        held_out = {name: one.held_out for name, one in trained.items()}
        parts = [one.part for one in trained.values()]
        cascade, _ = fit_cascade(parts, held_out, replace(self.training, staged=staged))
        start = LEDGER.clock()
        answers = cascade.answer(self.validation())
        _, processor_seconds = LEDGER.clock() - start
        return answers.probabilities, processor_seconds


def leaving_out(trained: dict[str, Trained], *names: str) -> dict[str, Trained]:
    "`trained` without the parts `names`."
    return {name: one for name, one in trained.items() if name not in names}


Outcome = tuple[str, str, np.ndarray, float]  # model, variant, probabilities, seconds or NaN


def variants(trial: Trial) -> Iterator[Outcome]:
    "Each variant's outcome on one sample. A model's first variant is the one to compare with."
    every = trial.train(PARTS, trial.training)
    whole = leaving_out(every, "first encoder")
    cheap = {name: one for name, one in every.items() if one.part.reads is Reads.NO_ENCODER}
    topics = [part for part in PARTS if part.name == "topics"]
    no_encoder = cheap | trial.train(topics, trial.with_encoders(0))
    with_pairs = {}
    for n in (1, 3):
        parts = [Words(min_groups=n), Bayes(), Characters(min_groups=n)]
        with_pairs[n] = trial.train(parts, trial.with_encoders(0))

    yield "encoders", "every part", *trial.timed(whole, staged=False)
    yield "no encoder", "every part", trial.stack(no_encoder), np.nan
    for model, trained in [("encoders", whole), ("no encoder", no_encoder)]:
        for name in trained:
            yield model, f"without {name}", trial.stack(leaving_out(trained, name)), np.nan
        rival = {name: one for name, one in trained.items() if name in SIMPLE_RIVAL}
        yield model, "simple rival", trial.stack(rival), np.nan
        yield model, "without Platt scaling", trial.stack(trained, platt=False), np.nan
        for n, others in with_pairs.items():
            yield model, f"pairs from {n} group(s)", trial.stack(trained | others), np.nan

    if len(trial.training.corpus.encoders) > 1:
        reading = [part for part in PARTS if part.reads is Reads.EVERY_ENCODER]
        one_encoder = cheap | trial.train(reading, trial.with_encoders(1))
        yield "encoders", "without the second encoder", trial.stack(one_encoder), np.nan
    if trial.training.staged:
        yield "encoders", "with the cascade", *trial.timed(every, staged=True)
    if "first encoder" in every:
        yield "encoders", "with no middle stage", *trial.timed(whole, staged=True)


def compare(name: str, samples: Iterator[Benchmark]) -> Rows:
    "A row for each variant, over the validation texts of all the `samples`."
    right = defaultdict(list)  # these three are by model and variant
    confidence = defaultdict(list)
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for sample in samples:
        classes = np.unique(sample.train_labels)
        for model, variant, probabilities, taken in variants(Trial(sample)):
            right[model, variant].extend(classes[probabilities.argmax(1)] == sample.test_labels)
            confidence[model, variant].extend(probabilities.max(1))
            seconds[model, variant] += taken

    for (model, variant), outcomes in right.items():
        correct = np.array(outcomes)
        changes = 100 * (correct.astype(int) - right[model, "every part"])  # of each text
        yield {
            "sample": name,
            "model": model,
            "variant": variant,
            "texts": len(correct),
            "accuracy": 100 * correct.mean(),
            "change": changes.mean(),
            "standard error": changes.std() / np.sqrt(len(changes)),
            "calibration error": calibration_error(np.array(confidence[model, variant]), correct),
            "predict s": seconds[model, variant],
        }


def ablation() -> Rows:
    "Every variant on every sample."
    for name in HALVED_SETS:
        yield from compare(name, halves(dataset(name)))
    yield from compare("snippets, new searches", halves_in_order(dataset("snippets")))
    for name in FEW_LABEL_SETS:
        yield from compare(f"{name}, few labels", draws(dataset(name)))


JOBS = [ablation]
