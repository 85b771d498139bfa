"""Measurements that are not accuracy runs: python -m benchmarks [JOB ...]

A job is a function that yields the rows of a table, and is listed in its module's `JOBS`. The table
is printed, and written to results/measured/JOB.csv. With no name, every job runs. The name `peers`
stands for the jobs that compare kdgcn with another library. Time on a quiet machine.
"""

import sys
from importlib import import_module
from pkgutil import iter_modules

import pandas as pd

import benchmarks
from benchmarks.timing import MEASURED

NAMES = [module.name for module in iter_modules(benchmarks.__path__) if module.name != "__main__"]
MODULES = [import_module(f"benchmarks.{name}") for name in NAMES]
JOBS = {job.__name__: job for module in MODULES for job in getattr(module, "JOBS", [])}
PEERS = ["gcn", "pmi", "prediction", "default_model"]


def chosen_jobs(arguments: list[str]) -> list[str]:
    """The names of the jobs that the command line asks for."""
    if not arguments:
        return list(JOBS)
    names = []
    for argument in arguments:
        if argument == "peers":
            names.extend(PEERS)
        elif argument in JOBS:
            names.append(argument)
        else:
            sys.exit(f"there is no job {argument}: choose from peers, {', '.join(JOBS)}")
    return names


def run_job(name: str) -> None:
    """Run one job. Its file is written after every row, so an interrupted job keeps its rows."""
    MEASURED.mkdir(parents=True, exist_ok=True)
    rows = []
    for row in JOBS[name]():
        rows.append(row)
        table = pd.DataFrame(rows).round(4)
        table.to_csv(MEASURED / f"{name}.csv", index=False)
    print(f"\n{name}\n{table.to_string(index=False)}", flush=True)


if __name__ == "__main__":
    for name in chosen_jobs(sys.argv[1:]):
        run_job(name)
