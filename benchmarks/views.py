"Why KDGCN's concepts need a view of their own, what they gain, and what else was tried."

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.model_selection import train_test_split
from torch import Tensor, nn

from benchmarks.timing import Rows
from kdgcn import KDGCNClassifier, load_benchmark, read_labelled
from kdgcn.core.devices import seeded
from kdgcn.core.folds import N_FOLDS, grouped_folds
from kdgcn.core.sparse_product import SparseMatrix
from kdgcn.estimator.training_set import TrainingSet
from kdgcn.experiments.benchmarks import Benchmark
from kdgcn.experiments.graph_models import kdgcn
from kdgcn.experiments.plan import PAPER_SETS
from kdgcn.experiments.runs import LEDGER
from kdgcn.experiments.short_texts import SHORT_SETS, draw_protocol, load_short
from kdgcn.experiments.summaries import half_interval
from kdgcn.graph.building import GraphRecipe, find_concepts
from kdgcn.graph.gcn import train_gcn
from kdgcn.knowledge import Dependency, WordNet
from kdgcn.knowledge.parser import BuiltinParser
from kdgcn.text.features import unit_rows
from kdgcn.text.language import choose_language
from kdgcn.views.collecting import EXTRA_STRENGTH, STRENGTHS, View, collect_views
from kdgcn.views.reading import Reading
from kdgcn.views.ridge import Ridge
from kdgcn.views.training import fit_view_weights, self_train

SAMPLE = Path(__file__).parents[1] / "examples" / "notes.csv"
DESIGN_SEEDS = range(100, 103)  # of few-label draws; the published ones have the seeds 0 to 9


# The cause of the null result


class AllAncestors(WordNet):
    "WordNet, with every ancestor of an entity as one of its concepts."

    def scores(self, entities, measure="P(c|e)", top=10):
        "The ancestors, where the paper has the parents."
        return self.ancestors(entities)


CAUSES = {
    ("joint", "none"): {"edges": "wc"},
    ("joint", "the paper's"): {"edges": "wc+c"},
    ("joint", "the paper's × 20"): {"edges": "wc+c", "edge_weights": {"concept": 20}},
    ("joint", "all ancestors"): {
        "edges": "wc+c",
        "concepts": AllAncestors(),
        "concept_threshold": 0,
    },
    ("separate", "none"): {"edges": "wc"},
    ("separate", "the paper's"): {"edges": "wc", "extra_edges": {"parents": find_concepts}},
    ("separate", "all ancestors"): {"edges": "wc+c"},
}


def halves_of_sample() -> Iterator[tuple[int, Benchmark]]:
    "Ten ways to label half of the sample, and test on the other half."
    notes = read_labelled(SAMPLE)
    for seed in range(10):
        texts, test_texts, labels, test_labels = train_test_split(
            notes.texts, notes.labels, test_size=0.5, stratify=notes.labels, random_state=seed
        )
        yield seed, Benchmark("sample", texts, labels, test_texts, test_labels)


def draws_of(name: str) -> Iterator[tuple[int, Benchmark]]:
    "Draws of a few labels from the corpus `name`, other than the published ones."
    corpus = load_short(name)
    for seed in DESIGN_SEEDS:
        yield seed, draw_protocol(corpus, seed)


def accuracy_of(data: Benchmark, seed: int, **settings) -> float:
    "The percentage of the test texts that KDGCN labels rightly, with those texts in the graph."
    model = KDGCNClassifier(**settings, random_state=seed)
    model.fit(data.train_texts, data.train_labels, data.test_texts, validation=data.validation)
    return 100 * np.mean(model.transduction_ == np.array(data.test_labels))


def view_causes() -> Rows:
    "Each kind of concept edge, inside the joint graph and as a separate view."
    for seed, data in [*halves_of_sample(), *draws_of("short/ohsumed")]:
        for (views, concepts), settings in CAUSES.items():
            yield {
                "dataset": data.name,
                "views": views,
                "concepts": concepts,
                "seed": seed,
                "accuracy": accuracy_of(data, seed, views=views, **settings),
            }


def view_sample() -> Rows:
    "Both KDGCNs on the sample, with every default."
    for seed, data in halves_of_sample():
        for views in ("joint", "separate"):
            yield {"views": views, "seed": seed, "accuracy": accuracy_of(data, seed, views=views)}


# The gains, with intervals over the test texts


def view_gains() -> Rows:
    "What each kind of knowledge adds to the other views at seed 0, paired by test text."
    for name in [*PAPER_SETS, *SHORT_SETS]:
        data = load_benchmark(name) if name in PAPER_SETS else draw_protocol(load_short(name), 0)
        classes = np.unique(data.train_labels)
        right = {}
        for edges in ("wc+lc", "wc+l", "wc+c"):
            probabilities = kdgcn(data, seed=0, views="separate", edges=edges)()
            right[edges] = 100.0 * (classes[probabilities.argmax(axis=1)] == data.test_labels)
        for view, without in {"concepts": "wc+l", "dependencies": "wc+c"}.items():
            gains = pd.Series(right["wc+lc"] - right[without])
            yield {
                "dataset": name,
                "view": view,
                "gain": gains.mean(),
                "half interval": half_interval(gains),
            }


# What else was tried


@dataclass(frozen=True)
class Trial:
    "Views of a corpus, and the rows to train on, to weigh the views on, and to score."

    data: TrainingSet
    views: dict[str, View]
    training: np.ndarray
    validation: np.ndarray
    scored: np.ndarray
    truth: np.ndarray  # (scored,)


def parse(texts: Sequence[str]) -> list[list[Dependency]]:
    "The built-in parser's output. No text is parsed twice."
    return LEDGER.each("parses", texts, BuiltinParser())


def role_view(texts: list[str], concepts: View) -> View:
    "The concepts of each text's subjects and objects."
    roles = [
        ", ".join(pair.dependent for pair in pairs if pair.relation in ("nsubj", "obj"))
        for pairs in parse(texts)
    ]
    return View(concepts.features, concepts.features.describe(Reading(roles, WordNet())))


def neighbour_view(cooccurrence: View, n_neighbours: int = 15, n_nodes: int = 8192) -> View:
    "Two steps on a graph that joins each text to its nearest, among `n_nodes` drawn at random."
    vectors = torch.tensor(cooccurrence.inputs)
    nodes = torch.tensor(np.random.default_rng(0).permutation(len(vectors))[:n_nodes])
    chunks = [
        (chunk @ vectors[nodes].T).topk(n_neighbours).indices for chunk in vectors.split(1024)
    ]
    neighbours = nodes[torch.cat(chunks)]  # (texts, n_neighbours)
    for _ in range(2):
        vectors = nn.functional.embedding_bag(neighbours, vectors)
    return View(cooccurrence.features, unit_rows(vectors.numpy()))


def with_every_view(
    labelled: list[str], targets: np.ndarray, unlabeled: list[str]
) -> tuple[TrainingSet, dict[str, View]]:
    "A training set, and its six views with two more."
    texts = labelled + unlabeled
    data = TrainingSet(
        texts=labelled,
        targets=targets,
        weights=np.ones(len(labelled), np.float32),
        groups=np.arange(len(labelled)),
        unlabeled=unlabeled,
        originals=texts,
        language=choose_language([], "en"),
        seed=0,
        n_classes=targets.max() + 1,
    )
    recipe = GraphRecipe(parser=parse)
    views = collect_views(recipe, list(STRENGTHS), texts, texts, data.groups, data.n_classes)
    views["roles"] = role_view(texts, views["concepts"])
    views["neighbours"] = neighbour_view(views["co-occurrence"])
    return data, views


def trials_with_all_labels(name: str) -> Iterator[Trial]:
    "Three fifths of a training set to train on, one to weigh on and one to score, three times."
    benchmark = load_benchmark(name)
    _, targets = np.unique(benchmark.train_labels, return_inverse=True)
    data, views = with_every_view(benchmark.train_texts, targets, benchmark.test_texts)
    folds = grouped_folds(data.groups, targets, seed=0)
    for fold in range(3):
        scored = np.flatnonzero(folds == fold)
        validation = np.flatnonzero(folds == (fold + 1) % N_FOLDS)
        training = np.setdiff1d(data.groups, [*scored, *validation])
        yield Trial(data, views, training, validation, scored, targets[scored])


def trials_with_few_labels(name: str) -> Iterator[Trial]:
    "Three draws of a few labels, scored on their unlabelled texts."
    for _, draw in draws_of(name):
        validation_texts, validation_labels = draw.validation
        classes, targets = np.unique(draw.train_labels + validation_labels, return_inverse=True)
        data, views = with_every_view(draw.train_texts + validation_texts, targets, draw.test_texts)
        training, validation = np.split(data.groups, [len(draw.train_texts)])
        scored = len(targets) + np.arange(len(draw.test_texts))
        truth = pd.Index(classes).get_indexer(draw.test_labels)
        yield Trial(data, views, training, validation, scored, truth)


def with_ridge(
    trial: Trial, add: str = "", remove: str = "", guess: bool = True, weigh: bool = True
) -> np.ndarray:
    "The scores of the scored rows from the model as it ships, but for one change."
    strengths = {name: mu for name, mu in STRENGTHS.items() if name != remove}
    if add:
        strengths[add] = EXTRA_STRENGTH
    data = trial.data if guess else replace(trial.data, unlabeled=[])
    ridge = Ridge({name: trial.views[name] for name in strengths}, strengths, data.n_classes)
    solution = self_train(ridge, data, trial.training)

    weights = np.ones(len(strengths) + 1)
    if weigh:
        rows = trial.validation
        terms = ridge.terms(solution, rows)
        weights = fit_view_weights(terms, data.targets[rows], data.weights[rows])
    return np.tensordot(weights, ridge.terms(solution, trial.scored), 1)


class HiddenLayer(nn.Module):
    "ReLU(Σ √μ Φ W) W1: the six views under one hidden layer, with the paper's dropout."

    def __init__(self, views: dict[str, View], n_classes: int, width: int = 64) -> None:
        super().__init__()
        self.views = {name: views[name] for name in STRENGTHS}
        self.weights = nn.ParameterDict()
        self.edges = {}
        for name, view in self.views.items():
            last = view.inputs if view.edges is None else view.edges
            self.weights[name] = nn.init.xavier_uniform_(torch.empty(last.shape[1], width))
            if view.edges is not None:
                self.edges[name] = SparseMatrix(view.edges)
        self.classify = nn.Sequential(nn.ReLU(), nn.Dropout(0.5), nn.Linear(width, n_classes))

    def read(self, rows: np.ndarray) -> None:
        "Make `forward` give the logits of the texts `rows`."
        self.inputs = {}
        for name, view in self.views.items():
            inputs = view.inputs[rows]
            is_dense = isinstance(inputs, np.ndarray)
            self.inputs[name] = torch.tensor(inputs) if is_dense else SparseMatrix(inputs)

    def forward(self) -> Tensor:
        "The logits (texts, classes)."
        total = 0
        for name, weight in self.weights.items():
            messages = self.edges[name] @ weight if name in self.edges else weight
            total = total + STRENGTHS[name] ** 0.5 * (self.inputs[name] @ messages)
        return self.classify(total)


def with_hidden_layer(trial: Trial) -> np.ndarray:
    "The scores of the scored rows from a network that is trained as the joint one is."
    data = trial.data
    split = (trial.training, trial.validation)
    with seeded(0):
        network = HiddenLayer(trial.views, data.n_classes)
        network.read(np.arange(len(data.texts)))
        train_gcn(network, data.targets, seed=0, class_weight="sqrt", split=split)
    network.read(trial.scored)
    return network().detach().numpy()


DESIGNS = {
    "as it ships": with_ridge,
    "without learned weights": lambda trial: with_ridge(trial, weigh=False),
    "without pairs": lambda trial: with_ridge(trial, remove="pairs"),
    "without topics": lambda trial: with_ridge(trial, remove="topics"),
    "without self-training": lambda trial: with_ridge(trial, guess=False),
    "with roles": lambda trial: with_ridge(trial, add="roles"),
    "with a graph of texts": lambda trial: with_ridge(trial, add="neighbours"),
    "with a hidden layer, no self-training": with_hidden_layer,
}


def view_design() -> Rows:
    "Each idea that separate views use or leave, on no test text of the four papers' sets."
    few = ["short/snippets", "short/ohsumed", "short/tagmynews"]
    for name in [*PAPER_SETS, *few]:
        trials = trials_with_few_labels(name) if name in few else trials_with_all_labels(name)
        for number, trial in enumerate(trials):
            for design, scores_of in DESIGNS.items():
                accuracy = 100 * np.mean(scores_of(trial).argmax(axis=1) == trial.truth)
                yield {"dataset": name, "design": design, "trial": number, "accuracy": accuracy}


JOBS = [view_causes, view_sample, view_gains, view_design]
