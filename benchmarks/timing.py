"Clocks that the jobs share."

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

MEASURED = Path(__file__).parents[1] / "results" / "measured"

# Linux's high-water mark of this process alone; getrusage would inherit the parent's.
REPORT = """
import json, re
peak = int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps({**globals().get("result", {}), "peak GB": peak * 1024 / 1e9}))
"""


def seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    "The median time of `work`."
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def in_new_process(code: str, **environment: str) -> dict[str, float]:
    "Run `code` cold, with an empty cache. Return its time, its peak memory and its dictionary `result`."
    with TemporaryDirectory() as cache:
        start, environment = (
            time.perf_counter(),
            {**os.environ, "KDGCN_CACHE": cache, **environment},
        )
        output = subprocess.check_output(
            [sys.executable, "-c", code + REPORT], env=environment, text=True
        )
        return {"seconds": time.perf_counter() - start, **json.loads(output.splitlines()[-1])}
