"""Measurements that are not accuracy runs: python -m benchmarks [JOB ...]

Each job prints a table and writes it to results/measured/JOB.csv. Time on a quiet machine.
"""

import sys
from pathlib import Path

import pandas as pd

from benchmarks import classifiers, graph, knowledge

JOBS = {job.__name__: job for module in (graph, knowledge, classifiers) for job in module.JOBS}

if unknown := set(sys.argv[1:]) - set(JOBS):
    sys.exit(f"there is no job {unknown.pop()}: choose from {', '.join(JOBS)}")
for name in sys.argv[1:] or JOBS:
    table = pd.DataFrame(JOBS[name]()).round(3)
    (folder := Path(__file__).parents[1] / "results" / "measured").mkdir(
        parents=True, exist_ok=True
    )
    table.to_csv(folder / f"{name}.csv", index=False)
    print(f"\n{name}\n{table.to_string(index=False)}", flush=True)
