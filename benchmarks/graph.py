"KDGCN's graph and network beside their peers, and what class weights gain and cost."

import time
import warnings
from dataclasses import asdict
from functools import lru_cache, partial
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import precision_score, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.timing import Rows, seconds
from kdgcn import KDGCNClassifier, load_benchmark
from kdgcn.core.metrics import scores
from kdgcn.core.training import CLASS_WEIGHT_POWERS, validation_split
from kdgcn.experiments.benchmarks import describe, paper_preprocessing
from kdgcn.experiments.plan import PAPER_SETS
from kdgcn.experiments.runs import targets_of
from kdgcn.graph.building import GraphRecipe
from kdgcn.graph.cooccurrence import cooccurrence_pmi
from kdgcn.graph.fast_gcn import FastGCN
from kdgcn.graph.gcn import GCN, train_gcn
from kdgcn.knowledge import BuiltinParser, Dependency
from kdgcn.text.tokens import Tokens, spans

HIDDEN = 200  # the paper's width

# A class that its words give away, and one that they mostly do not.
RARE_CLASSES = {"r8": "trade", "trec": "HUM"}
N_RARE = 40
N_COMMON = 2155


def geometric_epoch(adjacency: sparse.csr_array, targets: np.ndarray) -> float:
    "Seconds for a step and a validation pass of the same model, on the same Â, in PyTorch Geometric."
    from torch_geometric.nn import GCNConv

    warnings.filterwarnings("ignore", "Sparse")
    n = adjacency.shape[0]
    labels = torch.tensor(targets)
    graph = torch.sparse_csr_tensor(
        adjacency.indptr.astype(int), adjacency.indices.astype(int), adjacency.data, (n, n)
    )
    identity = torch.sparse_csr_tensor(torch.arange(n + 1), torch.arange(n), torch.ones(n), (n, n))
    first = GCNConv(n, HIDDEN, normalize=False, bias=False)
    second = GCNConv(HIDDEN, int(targets.max()) + 1, normalize=False, bias=False)
    optimizer = torch.optim.Adam([*first.parameters(), *second.parameters()], 0.02)
    training, validation = validation_split(targets, 0)

    def loss(rows: np.ndarray, learning: bool) -> torch.Tensor:
        hidden = F.dropout(first(identity, graph).relu(), 0.5, learning)
        return F.cross_entropy(second(hidden, graph)[rows], labels[rows])

    def epoch() -> None:
        optimizer.zero_grad()
        loss(training, True).backward()
        optimizer.step()
        with torch.no_grad():
            loss(validation, False).item()

    epoch()
    return seconds(lambda: [epoch() for _ in range(3)], 1) / 3


def our_epoch(network: GCN, targets: np.ndarray) -> float:
    "The same in `train_gcn`. As there, it is a mean that leaves out the first epoch, which sets up."
    ticks = []  # two an epoch
    with network.register_forward_hook(lambda *_: ticks.append(time.perf_counter())):
        train_gcn(network, targets, 0, max_epochs=21, patience=21)
    return np.diff(ticks[1::2]).mean()


def gcn() -> Rows:
    "Milliseconds for an epoch, in kdgcn and in PyTorch Geometric."
    for name in PAPER_SETS:
        data = load_benchmark(name)
        recipe = GraphRecipe(**asdict(paper_preprocessing(name)))
        graph = recipe.build_graph(data.train_texts + data.test_texts)
        targets = targets_of(data)
        network = FastGCN(graph.normalised, graph.n_documents, [HIDDEN, targets.max() + 1])
        turns = [
            (our_epoch(network, targets), geometric_epoch(graph.normalised, targets))
            for _ in range(3)
        ]
        ours, theirs = np.median(turns, 0)
        with torch.profiler.profile() as profile:
            train_gcn(network, targets, 0, max_epochs=20, patience=20)
        spent = {event.key: event.self_cpu_time_total for event in profile.key_averages()}
        share = sum(t for key, t in spent.items() if "embedding_bag" in key) / sum(spent.values())
        yield {
            "dataset": name,
            "kdgcn ms": 1000 * ours,
            "PyTorch Geometric ms": 1000 * theirs,
            "times faster": theirs / ours,
            "share in the sparse product": share,
        }


def window_matrix_pmi(tokens: Tokens, window: int = 20) -> sparse.csr_array:
    "The usual fast way: a matrix M of windows by words, and MᵀM."
    n_windows = np.maximum(tokens.lengths - window + 1, 1)
    starts = spans(tokens.starts[:-1], n_windows)
    sizes = np.repeat(np.minimum(tokens.lengths, window), n_windows)
    windows = Tokens(
        tokens.words, tokens.ids[spans(starts, sizes)], np.append(0, sizes.cumsum())
    ).counts()
    windows.data[:] = 1
    pairs = (windows.T @ windows).tocoo()
    alone = pairs.diagonal().astype(float)
    values = np.log(pairs.data * float(len(starts)) / (alone[pairs.row] * alone[pairs.col]))
    kept = (values > 0) & (pairs.row != pairs.col)
    return sparse.csr_array((values[kept], (pairs.row[kept], pairs.col[kept])), pairs.shape)


def pmi() -> Rows:
    "Seconds for the co-occurrence edges, in kdgcn and by a matrix of windows."
    for name in ("r8", "ohsumed"):
        data = load_benchmark(name)
        tokens = paper_preprocessing(name)(data.train_texts + data.test_texts)
        assert abs(cooccurrence_pmi(tokens) - window_matrix_pmi(tokens)).max() < 1e-4
        ours = seconds(partial(cooccurrence_pmi, tokens))
        theirs = seconds(partial(window_matrix_pmi, tokens))
        yield {
            "dataset": name,
            "kdgcn s": ours,
            "window matrix s": theirs,
            "times faster": theirs / ours,
        }


def table4() -> Rows:
    "The sizes of the paper's data sets, after its preprocessing."
    for name in PAPER_SETS:
        yield {"dataset": name, **describe(load_benchmark(name))}


@lru_cache(maxsize=1)
def parse_once(texts: tuple[str, ...]) -> list[list[Dependency]]:
    "The built-in parser's output, which the runs on one sample share."
    return BuiltinParser()(texts)


def weighted_kdgcn(class_weight: str | None, seed: int) -> KDGCNClassifier:
    "KDGCN with its default settings, but for `class_weight`."
    return KDGCNClassifier(
        class_weight=class_weight, parser=lambda texts: parse_once(tuple(texts)), random_state=seed
    )


def rare_class() -> Rows:
    "How much of a class of 40 texts in 2,195 KDGCN finds, among other texts of the training set."
    for name, rare_label in RARE_CLASSES.items():
        data = load_benchmark(name)
        texts = np.array(data.train_texts, object)
        is_rare = np.array(data.train_labels) == rare_label
        rng = np.random.default_rng(0)
        rare = rng.permutation(np.flatnonzero(is_rare))
        common = rng.permutation(np.flatnonzero(~is_rare))
        training = rng.permutation([*rare[:N_RARE], *common[:N_COMMON]])
        held_out = [*rare[N_RARE:][:100], *common[N_COMMON:][:2000]]

        models = {
            ("kdgcn", class_weight, seed): weighted_kdgcn(class_weight, seed)
            for class_weight, seed in product(CLASS_WEIGHT_POWERS, range(5))
        }
        models["TF-IDF SVM", "balanced", 0] = make_pipeline(
            TfidfVectorizer(sublinear_tf=True), LinearSVC(class_weight="balanced", random_state=0)
        )
        for (model_name, class_weight, seed), model in models.items():
            found = model.fit(texts[training], is_rare[training]).predict(texts[held_out])
            yield {
                "dataset": name,
                "rare class": rare_label,
                "model": model_name,
                "class_weight": class_weight or "unweighted",
                "seed": seed,
                "recall": 100 * recall_score(is_rare[held_out], found),
                "precision": 100 * precision_score(is_rare[held_out], found, zero_division=np.nan),
            }


def class_weight_cost() -> Rows:
    "What class weights do to R52's 52 uneven classes, on a held-out fifth of its training set."
    data = load_benchmark("r52")
    texts = np.array(data.train_texts, object)
    labels = np.array(data.train_labels)
    shuffled = np.random.default_rng(0).permutation(len(texts))
    held_out, rest = np.split(shuffled, [len(texts) // 5])
    for size, class_weight, seed in product([60, 300, len(rest)], CLASS_WEIGHT_POWERS, range(3)):
        model = weighted_kdgcn(class_weight, seed).fit(texts[rest[:size]], labels[rest[:size]])
        yield {
            "texts": size,
            "class_weight": class_weight or "unweighted",
            "seed": seed,
            **scores(labels[held_out], model.predict(texts[held_out])),
        }


JOBS = [gcn, pmi, table4, rare_class, class_weight_cost]
