"""Temporal's development server on a database file, with one Python worker.

After its ready line, this reads lines of `CALLERS SECONDS`. For each, that many workflows run one trivial
activity after another, and it prints `{"seconds": ..., "times": [...]}`. A time is one whole turn of the
loop, from an activity to the next. Starting and ending the workflows is left out.
"""

import asyncio
import sys
import time
import uuid
from datetime import timedelta
from itertools import pairwise

from peer import compact, directory, free_ports, installed, running
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import PollerBehaviorSimpleMaximum, UnsandboxedWorkflowRunner, Worker

POLLERS = 16
GRACE_SECONDS = 60
TUNING = {
    # An activity goes straight to the worker that scheduled it.
    "system.enableActivityEagerExecution": "true",
    # By default the one shard reads its task queue 20 times a second, which adds up to 50 ms to each hop.
    "history.transferProcessorMaxPollRPS": "10000",
    # With one worker, more partitions only add forwarding.
    "matching.numTaskqueueReadPartitions": "1",
    "matching.numTaskqueueWritePartitions": "1",
}
# Faster than a rollback journal, and each commit still reaches the disk.
PRAGMAS = ["journal_mode=WAL", "synchronous=FULL"]


class Round:
    """When each caller's activities ran."""

    def __init__(self, callers: int) -> None:
        self.moments: list[list[float]] = [[] for _ in range(callers)]
        self.over = False

    @activity.defn(name="step")
    async def step(self, caller: int, count: int) -> tuple[int, bool]:
        self.moments[caller].append(time.perf_counter())
        return count + 1, self.over


@workflow.defn
class Caller:
    @workflow.run
    async def run(self, caller: int) -> int:
        count, over = 0, False
        while not over:
            answer, over = await workflow.execute_activity(
                "step", args=[caller, count], start_to_close_timeout=timedelta(seconds=GRACE_SECONDS)
            )
            count += 1
            if answer != count:
                raise ApplicationError(f"activity {count} answered {answer}")
        return count


async def measure(address: str, callers: int, seconds: float) -> dict[str, object]:
    client, queue, state = await Client.connect(address), str(uuid.uuid4()), Round(callers)
    async with Worker(
        client,
        task_queue=queue,
        workflows=[Caller],
        activities=[state.step],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=max(1000, 2 * callers),
        max_concurrent_workflow_tasks=max(100, 2 * callers),
        max_concurrent_activities=max(100, 2 * callers),
        workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(POLLERS),
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(POLLERS),
    ):
        starts = (
            client.start_workflow(Caller.run, n, id=f"{queue}-{n}", task_queue=queue) for n in range(callers)
        )
        handles = await asyncio.gather(*starts)
        while not all(state.moments):
            await asyncio.sleep(0.01)
        began = time.perf_counter()
        await asyncio.sleep(seconds)
        ended, state.over = time.perf_counter(), True
        counts = await asyncio.gather(*(handle.result() for handle in handles))
    ran = [len(moments) for moments in state.moments]
    if counts != ran:
        raise RuntimeError(f"the workflows counted {counts} activities, but the worker ran {ran}")
    turns = (turn for moments in state.moments for turn in pairwise(moments))
    return {"seconds": ended - began, "times": [end - start for start, end in turns if began < end <= ended]}


def main() -> None:
    temporal, [port] = installed("TEMPORAL"), free_ports(1)
    command = [
        temporal,
        "server",
        "start-dev",
        "--headless",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--db-filename=temporal.db",
        "--log-level=error",
        *(f"--sqlite-pragma={pragma}" for pragma in PRAGMAS),
        *(f"--dynamic-config-value={key}={value}" for key, value in TUNING.items()),
    ]
    settings = {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with directory() as home, running(home, port, command, settings) as peer:

        def run(callers: int, seconds: float) -> dict[str, object]:
            timed = asyncio.wait_for(measure(peer.address, callers, seconds), seconds + GRACE_SECONDS)
            return asyncio.run(timed)

        # The server listens before it can run a workflow.
        run(1, 0.1)
        # The server's version, because conda-forge's build gives the command's own as 0.0.0.
        version = peer.version([temporal, "--version"], "Server ")
        peer.announce(f"Temporal dev server {version}", {}, http2=True)
        for line in sys.stdin:
            callers, seconds = line.split()
            print(compact(run(int(callers), float(seconds))), flush=True)


if __name__ == "__main__":
    main()
