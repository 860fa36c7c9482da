"""Times a decorated call, which is one BeginStep and one FinishStep, against a new `paddock serve`.

PADDOCK_BIN names the binary. Each job prints one line of JSON.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from paddock import Run

sys.path.append(str(Path(__file__).with_name("tests")))
from rig import Server

WARM_UP, CALLS = 50, 500
SIZES = {"small": 32, "large": 256 << 10}


def time_sync(run: Run, text: str) -> list[float]:
    @run.tool
    def look(text: str) -> int:
        return len(text)

    marks = [time.perf_counter()]
    for _ in range(WARM_UP + CALLS):
        look(text)
        marks.append(time.perf_counter())
    return marks


def time_async(run: Run, text: str) -> list[float]:
    @run.tool
    async def look(text: str) -> int:
        return len(text)

    async def repeat() -> list[float]:
        marks = [time.perf_counter()]
        for _ in range(WARM_UP + CALLS):
            await look(text)
            marks.append(time.perf_counter())
        return marks

    return asyncio.run(repeat())


def report(job: str, marks: list[float]) -> None:
    seconds = [end - start for start, end in pairwise(marks[WARM_UP:])]
    percentiles = statistics.quantiles(seconds, n=100)
    line = {
        "job": job,
        "p50_ms": round(percentiles[49] * 1000, 3),
        "p99_ms": round(percentiles[98] * 1000, 3),
        "per_s": round(len(seconds) / sum(seconds), 1),
    }
    print(json.dumps(line), flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        server = Server(Path(home))
        try:
            for style, measure in (("sync", time_sync), ("async", time_async)):
                for name, size in SIZES.items():
                    with server.run() as run:
                        report(f"python_{style}_{name}", measure(run, "x" * size))
        finally:
            server.kill()


if __name__ == "__main__":
    main()
