"""Every feature through both interfaces, on generated texts, from 200 of them to a million."""

import shlex
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pandas as pd

from benchmarks import generated
from benchmarks.timing import Rows, in_new_process
from kdgcn import load

SIZES = (200, 5000)


class Feature(NamedTuple):
    """Something to time: a kind of table, and the options of `kdgcn train` for it."""

    table: Callable[[int, int], pd.DataFrame]  # from a number of rows and a seed
    options: str = ""


FEATURES = {
    "default": Feature(generated.plain),
    "no encoder": Feature(generated.plain, "--encoder none"),
    "near-duplicates": Feature(generated.near_duplicates),
    "three columns": Feature(generated.columns, "--text subject --text text --text channel"),
    "several labels": Feature(generated.several_labels, "--label-separator ';'"),
    "20 rows a class": Feature(generated.many_classes),
    "codebook alone": Feature(generated.unlabelled, "--codebook '{folder}/codebook.csv'"),
    "KDGCN": Feature(generated.plain, "--model kdgcn"),
    "KDGCN, views": Feature(generated.plain, "--model kdgcn --views separate"),
    "fine-tuning": Feature(generated.plain, "--fine-tune --minutes 1"),
}

# One process gives two times: the whole command's, and that of the Python calls that do its work.
# For the second, `fit` and `assess` are wrapped so that they note how long each call takes.
COMMAND = """
import time

from kdgcn.app.cli import run
from kdgcn.estimator.base import TextEstimator

result = {{"fit": [], "assess": []}}

def note_times(name):
    work = getattr(TextEstimator, name)

    def timed(*positional, **keywords):
        start = time.perf_counter()
        value = work(*positional, **keywords)
        result[name].append(time.perf_counter() - start)
        return value

    setattr(TextEstimator, name, timed)

note_times("fit")
note_times("assess")
assert run({arguments!r}) == 0
result["processor s"] = time.process_time()
"""


def command(*arguments: Any) -> dict[str, Any]:
    """Run `kdgcn ARGUMENTS` in a new process, and return its times and its peak memory."""
    words = [str(argument) for argument in arguments]
    return in_new_process(COMMAND.format(arguments=words))


def time_feature(feature: Feature, size: int) -> dict[str, float]:
    """Seconds to train with `feature` on `size` rows, and to predict as many new ones."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        generated.codebook().to_csv(folder / "codebook.csv", index=False)
        feature.table(size, 0).to_csv(folder / "old.csv", index=False)
        feature.table(size, 1).to_csv(folder / "new.csv", index=False)
        saved = folder / "model.kdgcn"
        options = shlex.split(feature.options.format(folder=folder))
        trained = command("train", folder / "old.csv", "-o", saved, *options)
        predicted = command("predict", saved, folder / "new.csv", "-o", folder / "out.csv")
    return {
        "fit": trained["fit"][0],
        "assess": sum(predicted["assess"]),
        "kdgcn train": trained["seconds"],
        "kdgcn predict": predicted["seconds"],
        "train GB": trained["peak GB"],
    }


def features() -> Rows:
    """Seconds for each feature, from Python and from the command, small and large."""
    for name, feature in FEATURES.items():
        for size in SIZES:
            yield {"feature": name, "rows": size, **time_feature(feature, size)}


def million() -> Rows:
    """Train with no encoder on a million texts, and predict a million others."""
    size = 1_000_000
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        saved = folder / "model.kdgcn"
        generated.plain(size, seed=0).to_csv(folder / "old.csv", index=False)
        generated.unlabelled(size, seed=2).to_csv(folder / "new.csv", index=False)
        trained = command("train", folder / "old.csv", "-o", saved, "--encoder", "none")
        predicted = command("predict", saved, folder / "new.csv", "-o", folder / "out.csv")
        yield {
            "texts": size,
            "accuracy": 100 * load(saved).score(*generated.generate(10_000, seed=1)),
            "train, processor s": trained["processor s"],
            "train GB": trained["peak GB"],
            "predict, processor s": predicted["processor s"],
            "predict GB": predicted["peak GB"],
        }


JOBS = [features, million]
