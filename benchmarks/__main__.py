"""Measurements that are not accuracy runs: python -m benchmarks [JOB ...]

Each job prints a table and writes it to results/measured/JOB.csv. The job `peers` stands for all
those that give a ratio to another library. Time on a quiet machine.
"""

import sys

import pandas as pd

from benchmarks import classifiers, graph, knowledge, sizes, trust
from benchmarks.timing import MEASURED

JOBS = {
    job.__name__: job
    for module in (graph, knowledge, classifiers, sizes, trust)
    for job in module.JOBS
}
PEERS = ["gcn", "pmi", "prediction", "default_model"]

names = [
    name for asked in sys.argv[1:] or JOBS for name in (PEERS if asked == "peers" else [asked])
]
if unknown := set(names) - set(JOBS):
    sys.exit(f"there is no job {unknown.pop()}: choose from peers, {', '.join(JOBS)}")
MEASURED.mkdir(parents=True, exist_ok=True)
for name in names:
    rows = []
    for row in JOBS[name]():
        rows.append(row)
        (table := pd.DataFrame(rows).round(4)).to_csv(MEASURED / f"{name}.csv", index=False)
    print(f"\n{name}\n{table.to_string(index=False)}", flush=True)
