"""What the encoders' 8-bit weights cost in accuracy."""

from collections.abc import Sequence

import numpy as np

from benchmarks.timing import Rows
from kdgcn import TextClassifier, load_benchmark
from kdgcn.embeddings.encoder import E5, MINILM, MULTILINGUAL, SentenceEncoder
from kdgcn.experiments.benchmarks import Benchmark, load_extra
from kdgcn.experiments.runs import LEDGER

N_TEXTS = 2000
ENGLISH = ("mr", "agnews", "trec", "banking77")
OTHER_LANGUAGES = ("tweets-de", "thucnews-zh")


class RememberingEncoder(SentenceEncoder):
    """Encodes each text once in each precision, however many models read it."""

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """One vector for each text: (texts, dimensions)."""
        return np.array(LEDGER.each((self.name, self.precision), texts, super().embed))


def compare_precisions(data: Benchmark, encoders: list[str], alone: bool) -> dict[str, float]:
    """Held-out accuracy in each precision, on a sample of the training texts and the same folds.

    With `alone`, the model is only its encoder part, so no other part can hide a loss.
    """
    sample = np.random.default_rng(0).permutation(len(data.train_texts))[:N_TEXTS]
    texts = [data.train_texts[row] for row in sample]
    labels = [data.train_labels[row] for row in sample]
    others = [part.name for part in TextClassifier.parts if part.name != "encoder"]

    right = {}
    for precision in ("float32", "int8"):
        model = TextClassifier(
            encoder=[RememberingEncoder(name, precision=precision) for name in encoders],
            without=others if alone else (),
            random_state=0,
        ).fit(texts, labels)
        assert all(record.precision == precision for record in model.learned_.encoders)
        right[precision] = model.held_out_proba_.argmax(axis=1) == model.targets_of(labels)
    return {
        "texts": len(texts),
        "float32": 100 * right["float32"].mean(),
        "int8": 100 * right["int8"].mean(),
        "lost": np.sum(right["float32"] & ~right["int8"]),
        "gained": np.sum(right["int8"] & ~right["float32"]),
    }


def int8_accuracy() -> Rows:
    """The default model, and each encoder alone, trained in float32 and in int8."""
    for name in ENGLISH:
        data = load_benchmark(name)
        for model, encoders, alone in [
            ("default", [MINILM, E5], False),
            ("MiniLM alone", [MINILM], True),
            ("E5 alone", [E5], True),
        ]:
            yield {"model": model, "dataset": name, **compare_precisions(data, encoders, alone)}
    for name in OTHER_LANGUAGES:
        compared = compare_precisions(load_extra(name), [MULTILINGUAL], alone=True)
        yield {"model": "multilingual alone", "dataset": name, **compared}


JOBS = [int8_accuracy]
