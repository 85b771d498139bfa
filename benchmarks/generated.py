"Generated short texts with a long-tailed vocabulary, in any number."

import csv
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from kdgcn.knowledge.wordnet import ANY_PART, _table
from kdgcn.text.tokens import stop_words

N_CLASSES, N_WORDS = 10, 2_000_000


@cache
def vocabulary() -> np.ndarray:
    "Commonest first: stop words, WordNet's words, and then misspellings of those."
    table, rng = _table(), np.random.default_rng(0)
    names = (table.names[i] for i in np.argsort(table.weights[ANY_PART], kind="stable")[::-1])
    words = sorted(stop_words()) + [name for name in names if name.isalpha()]
    changes = rng.integers([len(words), 8, 26], size=(N_WORDS - len(words), 3)).tolist()
    words += [words[w][:at] + chr(97 + letter) + words[w][at:] for w, at, letter in changes]
    return np.array(words, object)


def generate(n: int, seed: int) -> tuple[list[str], list[str]]:
    "Texts of 6 to 18 words, drawn by Zipf's law. Each class owns a tenth of the words, and favours them."
    rng, frequencies = np.random.default_rng(seed), (np.arange(N_WORDS) + 2.7) ** -1.07
    classes, lengths = rng.integers(N_CLASSES, size=n), rng.integers(6, 19, n)
    ranks = rng.choice(N_WORDS, lengths.sum(), p=frequencies / frequencies.sum())
    topical = (ranks >= 200) & (rng.random(len(ranks)) < 0.7)
    ranks = np.where(topical, ranks - ranks % N_CLASSES + classes.repeat(lengths), ranks)
    words = vocabulary()[ranks].tolist()
    texts = [" ".join(words[a:b]) for a, b in pairwise([0, *lengths.cumsum().tolist()])]
    return texts, [f"class {number}" for number in classes.tolist()]


def write_generated(path: Path, n: int, seed: int) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *zip(*generate(n, seed))])
    return path
