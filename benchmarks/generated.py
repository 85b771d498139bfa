"""Generated short texts with a long-tailed vocabulary, in any number."""

from functools import cache
from itertools import pairwise
from string import ascii_lowercase

import numpy as np
import pandas as pd

from kdgcn.knowledge.wordnet import ANY_PART, _table
from kdgcn.text.tokens import stop_words

N_CLASSES = 10
N_WORDS = 2_000_000  # so many that a million texts still bring new words, as real ones do
MIN_LENGTH = 6  # in words
MAX_LENGTH = 18
TYPO_POSITIONS = 8  # a misspelling has one more letter, at one of the first positions

# The Zipf–Mandelbrot law: the word of rank r has a frequency of (r + shift) ** -exponent.
ZIPF_SHIFT = 2.7
ZIPF_EXPONENT = 1.07

N_COMMON_WORDS = 200  # the commonest words say nothing of the class
TOPICAL_SHARE = 0.7  # of the other words in a text, this share are its class's own


@cache
def vocabulary() -> np.ndarray:
    """The words, commonest first: stop words, WordNet's words, and then misspellings of those."""
    table = _table()
    commonest_first = np.argsort(table.weights[ANY_PART], kind="stable")[::-1]
    names = [table.names[i] for i in commonest_first]
    words = sorted(stop_words()) + [name for name in names if name.isalpha()]

    n_choices = [len(words), TYPO_POSITIONS, len(ascii_lowercase)]
    typos = np.random.default_rng(0).integers(n_choices, size=(N_WORDS - len(words), 3))
    misspellings = []
    for rank, position, letter in typos.tolist():
        word = words[rank]
        misspellings.append(word[:position] + ascii_lowercase[letter] + word[position:])
    return np.array(words + misspellings, dtype=object)


def generate(n: int, seed: int, n_classes: int = N_CLASSES) -> tuple[list[str], list[str]]:
    """`n` texts and their labels. Class c favours the words whose rank is c modulo `n_classes`."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(n_classes, size=n)
    lengths = rng.integers(MIN_LENGTH, MAX_LENGTH + 1, size=n)

    frequencies = (np.arange(N_WORDS) + ZIPF_SHIFT) ** -ZIPF_EXPONENT
    ranks = rng.choice(N_WORDS, lengths.sum(), p=frequencies / frequencies.sum())  # (tokens,)
    topical = (ranks >= N_COMMON_WORDS) & (rng.random(len(ranks)) < TOPICAL_SHARE)
    own_ranks = (ranks - ranks % n_classes + classes.repeat(lengths)) % N_WORDS
    ranks = np.where(topical, own_ranks, ranks)

    tokens = vocabulary()[ranks].tolist()
    bounds = [0, *lengths.cumsum().tolist()]
    texts = [" ".join(tokens[start:end]) for start, end in pairwise(bounds)]
    labels = [f"class {number}" for number in classes.tolist()]
    return texts, labels


def plain(n: int, seed: int, n_classes: int = N_CLASSES) -> pd.DataFrame:
    """A table of `n` texts, with one label each."""
    texts, labels = generate(n, seed, n_classes)
    return pd.DataFrame({"text": texts, "label": labels})


def many_classes(n: int, seed: int) -> pd.DataFrame:
    """A table with a class for every twenty rows."""
    return plain(n, seed, n_classes=n // 20)


def near_duplicates(n: int, seed: int) -> pd.DataFrame:
    """A table in which half the rows are ten texts over and over, each time with another number."""
    table = plain(n // 2, seed)
    copies = table.head(10).sample(n - len(table), replace=True, random_state=seed)
    copies["text"] += [f" ticket {number}" for number in range(len(copies))]
    return pd.concat([table, copies]).sample(frac=1, random_state=seed)


def columns(n: int, seed: int) -> pd.DataFrame:
    """A table with a subject of four words, the rest of the text, and one of three channels."""
    table = plain(n, seed)
    words = table.text.str.split()
    table["subject"] = words.str[:4].str.join(" ")
    table["text"] = words.str[4:].str.join(" ")
    table["channel"] = np.random.default_rng(seed).choice(["mail", "chat", "phone"], n)
    return table


def several_labels(n: int, seed: int) -> pd.DataFrame:
    """A table in which every other row is two texts, with both their labels."""
    both = plain(2 * n, seed)
    table = both.head(n).copy()
    seconds = both.tail(n).reset_index(drop=True)[::2]
    table.loc[seconds.index, "text"] += " " + seconds.text
    table.loc[seconds.index, "label"] += ";" + seconds.label
    return table


def unlabelled(n: int, seed: int) -> pd.DataFrame:
    """A table of texts alone."""
    return plain(n, seed).drop(columns="label")


def codebook() -> pd.DataFrame:
    """Each class of `plain`, described by the eight commonest of its own words."""
    own_words = vocabulary()[N_COMMON_WORDS:][: 8 * N_CLASSES].reshape(8, N_CLASSES).T
    labels = [f"class {number}" for number in range(N_CLASSES)]
    return pd.DataFrame({"label": labels, "description": [", ".join(own) for own in own_words]})
