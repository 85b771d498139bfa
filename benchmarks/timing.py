"""What the jobs share: their clocks, and the folder of their tables."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from kdgcn.core.files import cache_folder

MEASURED = Path(__file__).parents[1] / "results" / "measured"
Rows = Iterator[dict[str, Any]]  # what a job yields

# Appended to the code that a new process runs. VmHWM is Linux's figure for the peak memory of this
# process alone; getrusage would give the parent's if that were larger.
REPORT = """
import json, re
status = open("/proc/self/status").read()
peak_kib = int(re.search(r"VmHWM:\\s+(\\d+)", status)[1])
print(json.dumps({**globals().get("result", {}), "peak GB": peak_kib * 1024 / 1e9}))
"""


def seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    """The median clock time of `repeats` calls of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def in_new_process(code: str, **variables: str) -> dict[str, float]:
    """Run `code` in a new Python process, with these environment variables.

    Its cache is empty but for the encoders' exports, which a machine makes only once. Return its
    "seconds" and its "peak GB", and whatever it put in a dictionary named `result`.
    """
    with TemporaryDirectory() as cache:
        (Path(cache) / "exports").symlink_to(cache_folder("exports"))
        environment = {**os.environ, "KDGCN_CACHE": cache, **variables}
        command = [sys.executable, "-c", code + REPORT]
        start = time.perf_counter()
        output = subprocess.check_output(command, env=environment, text=True)
        elapsed = time.perf_counter() - start
    reported = json.loads(output.splitlines()[-1])
    return {"seconds": elapsed, **reported}
