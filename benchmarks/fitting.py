"""How long the default model takes to fit with many classes. Times are processor seconds.

The file needs nothing of kdgcn but its documented names and the generated vocabulary. To time
another checkout, run it there: PYTHONPATH=CHECKOUT python benchmarks/fitting.py JOB
"""

import sys
import time
import warnings
from typing import Any

import numpy as np

from benchmarks.generated import vocabulary
from benchmarks.timing import Rows
from kdgcn import TextClassifier, load_benchmark

N_WORDS = 30_000
N_COMMON_WORDS = 200  # these are never a class's keywords
CLASSES_IN_FAMILY = 5  # the classes of a family share their keywords, and so are hard to tell apart
FAMILY_KEYWORDS = 30
CLASS_KEYWORDS = 10  # of its family's
KEYWORDS_IN_TEXT = 4
FILLERS_IN_TEXT = 6
N_NEW_TEXTS = 1000


def many_classes(n_classes: int, n_texts: int, seed: int) -> tuple[list[str], list[int]]:
    """Generated texts of ten words, with their classes. `seed` changes the texts alone."""
    random = np.random.default_rng(0)
    n_families = -(-n_classes // CLASSES_IN_FAMILY)
    of_families = random.integers(N_COMMON_WORDS, N_WORDS, (n_families, FAMILY_KEYWORDS))
    shuffled = random.permuted(of_families.repeat(CLASSES_IN_FAMILY, axis=0), axis=1)
    of_classes = shuffled[:, :CLASS_KEYWORDS]

    random = np.random.default_rng(seed)
    classes = random.permutation(max(n_texts, n_classes))[:n_texts] % n_classes
    chosen = random.integers(CLASS_KEYWORDS, size=(n_texts, KEYWORDS_IN_TEXT))
    zipf = 1 / np.arange(1, N_WORDS + 1)
    fillers = random.choice(N_WORDS, (n_texts, FILLERS_IN_TEXT), p=zipf / zipf.sum())
    ranks = random.permuted(np.hstack([of_classes[classes[:, None], chosen], fillers]), axis=1)
    return [" ".join(words) for words in vocabulary()[ranks]], classes.tolist()


def timed_fit(texts: list[str], labels: list[Any], encoder: str | None) -> tuple[Any, dict]:
    """The fitted model, and its processor time and number of warnings. Nothing is loaded cold."""
    settings = {"encoder": encoder, "language": "en", "random_state": 0}
    TextClassifier(**settings).fit(["a dog", "a cat", "a car", "a bus"], [0, 0, 1, 1])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = time.process_time()
        model = TextClassifier(**settings).fit(texts, labels)
        seconds = time.process_time() - start
    return model, {"seconds": seconds, "warnings": len(caught)}


def fitting() -> Rows:
    """The default model on the two benchmarks with most classes, encoding included."""
    for name in ["banking77", "r52"]:
        data = load_benchmark(name)
        _, measured = timed_fit(data.train_texts, data.train_labels, "auto")
        yield {"data": name, "texts": len(data.train_texts), **measured}


def generated_row(n_classes: int, n_texts: int, encoder: str | None) -> dict[str, Any]:
    """The time of one fit on generated texts, and its accuracy on new ones."""
    model, measured = timed_fit(*many_classes(n_classes, n_texts, seed=1), encoder)
    accuracy = 100 * model.score(*many_classes(n_classes, N_NEW_TEXTS, seed=2))
    job = {"encoder": encoder or "none", "classes": n_classes, "texts": n_texts}
    return {**job, **measured, "accuracy": accuracy}


def class_scaling() -> Rows:
    """Ten times the classes and texts with no encoder, whose steady cost would flatter the ratio."""
    yield generated_row(200, 2000, None)
    yield generated_row(2000, 20_000, None)
    yield generated_row(150, 15_000, "auto")


JOBS = [fitting, class_scaling]

if __name__ == "__main__":
    [job] = [job for job in JOBS if job.__name__ == sys.argv[1]]
    for row in job():
        print(row, flush=True)
