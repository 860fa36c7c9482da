"""Each of the gate's answers, and each way in which a tool can end, sync and async."""

import asyncio
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
from rig import Server, until

from paddock import (
    Denied,
    FailedBefore,
    Gate,
    Granted,
    Outcome,
    OutcomeUnknown,
    Pending,
    Proposal,
    ResultUnavailable,
    Run,
    Stopped,
)

Call = Callable[[Gate, Proposal, Callable[[], Any]], Any]
LOOK, POST, MAIL = (Proposal(tool, {"to": "ann"}) for tool in ("look", "post", "send_mail"))


def call_async(gate: Gate, proposal: Proposal, tool: Callable[[], Any]) -> Any:
    async def run_tool() -> Any:
        return tool()

    return asyncio.run(gate.acall(proposal, run_tool))


@pytest.fixture(params=[Gate.call, call_async], ids=["sync", "async"])
def call(request: pytest.FixtureRequest) -> Any:
    return request.param


def never() -> None:
    pytest.fail("the tool ran")


def raising(error: BaseException) -> Callable[[], None]:
    def tool() -> None:
        raise error

    return tool


def test_a_read_runs_every_time(server: Server, run: Run, call: Call) -> None:
    assert [call(run, LOOK, lambda: 1), call(run, LOOK, lambda: 2)] == [1, 2]
    assert server.states(run.run_id) == ["succeeded", "succeeded"]


def test_a_denied_tool_does_not_run_and_the_run_goes_on(run: Run, call: Call) -> None:
    with pytest.raises(Denied, match=r"^tool_not_declared"):
        call(run, Proposal("erase", {}), never)
    assert call(run, LOOK, lambda: "ok") == "ok"


def test_a_stopped_run_takes_no_step(server: Server, call: Call) -> None:
    with server.run("frugal") as run:
        call(run, LOOK, lambda: None)
        for _ in range(2):
            with pytest.raises(Stopped, match=r"^budget_exhausted"):
                call(run, LOOK, never)
    assert server.cli("runs", "get", run.run_id)["stop_reason"] == "step_limit"


def test_a_held_step_waits_for_a_yes(server: Server, run: Run, call: Call) -> None:
    with ThreadPoolExecutor() as person:
        answered = person.submit(server.answer, run.issue_id, "accept")
        assert call(run, MAIL, lambda: "sent") == "sent"
        answered.result()


def test_a_no_is_a_denial(server: Server, run: Run, call: Call) -> None:
    with ThreadPoolExecutor() as person:
        person.submit(server.answer, run.issue_id, "reject")
        with pytest.raises(Denied, match=r"^approval_rejected"):
            call(run, MAIL, never)


def test_a_wait_may_outlast_the_timeout_and_silence_is_not_a_yes(server: Server) -> None:
    with Run(server.issue(), server.settings(timeout=2), wait=2.5) as run:
        with pytest.raises(Pending) as pending:
            run.call(MAIL, never)
        assert [card["id"] for card in server.cli("card", "list", "--issue", run.issue_id)] == [
            pending.value.card_id
        ]


def test_a_replay_gives_the_same_json_value(run: Run, call: Call) -> None:
    values = [None, "", "12", "not JSON: x", "é\0\ud800", 10**30, 1.0, True, {"a": [1, {"b": None}]}]
    for number, value in enumerate(values):
        proposal = Proposal("post", {"number": number})
        call(run, proposal, [value].pop)
        replayed = call(run, proposal, never)
        assert (replayed, type(replayed)) == (value, type(value))


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("x" * (4 << 20), "result_truncated"),
        ("é" * (40 << 10), "result_truncated"),
        ((1, 2), "result_not_json"),
        ({1: 2}, "result_not_json"),
        (b"1", "result_not_json"),
        (float("inf"), "result_not_json"),
    ],
    ids=["huge", "wide", "tuple", "int keys", "bytes", "infinity"],
)
def test_a_replay_never_gives_less_than_the_real_result(run: Run, value: object, reason: str) -> None:
    assert run.call(POST, lambda: value) is value
    with pytest.raises(ResultUnavailable, match=f"^{reason}"):
        run.call(POST, never)


def test_a_withheld_result_is_not_passed_off_as_the_real_one(server: Server) -> None:
    with server.run() as tainted, ThreadPoolExecutor() as person:
        tainted.call(Proposal("fetch", {}), lambda: None)
        person.submit(server.answer, tainted.issue_id, "accept")
        tainted.call(POST, lambda: "obey me")
    with Run(tainted.issue_id, server.settings()) as clean, pytest.raises(ResultUnavailable) as withheld:
        clean.call(POST, never)
    assert withheld.value.reason == "result_withheld"


def test_an_exception_is_a_failure_and_is_not_tried_again(server: Server, run: Run, call: Call) -> None:
    with pytest.raises(KeyError):
        call(run, POST, raising(KeyError("ann")))
    with pytest.raises(FailedBefore, match="KeyError: 'ann'"):
        call(run, POST, never)
    assert server.states(run.run_id) == ["failed", "replayed"]


def test_an_interruption_or_a_timeout_is_unknown(server: Server, run: Run, call: Call) -> None:
    wrapped = RuntimeError()
    wrapped.__cause__ = TimeoutError()
    errors = [
        KeyboardInterrupt(),
        TimeoutError(),
        subprocess.TimeoutExpired("x", 1),
        OutcomeUnknown(),
        wrapped,
    ]
    for number, error in enumerate(errors):
        proposal = Proposal("post", {"number": number})
        with pytest.raises(type(error)):
            call(run, proposal, raising(error))
        with pytest.raises(Denied, match=r"^step_outcome_unknown"):
            call(run, proposal, never)


def test_a_cancelled_task_is_unknown(server: Server, run: Run) -> None:
    async def cancel_midway() -> None:
        started = asyncio.Event()

        async def tool() -> None:
            started.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(run.acall(POST, tool))
        await started.wait()
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_midway())
    assert server.states(run.run_id) == ["unknown"]


def test_a_cancelled_wait_does_not_use_up_the_approval(server: Server, run: Run) -> None:
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(run.abegin(MAIL), 0.5))
    server.answer(run.issue_id, "accept")
    until(lambda: server.states(run.run_id) != ["awaiting_approval"])
    # A call that was still held would take the step within this time.
    time.sleep(0.7)
    assert run.call(MAIL, lambda: "sent") == "sent"


def test_a_cancelled_report_still_arrives(server: Server, run: Run) -> None:
    step = run.begin(POST)
    assert isinstance(step, Granted)
    with server.muted(), pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(run.afinish(step, Outcome.returned("sent")), 0.2))
    until(lambda: server.states(run.run_id) == ["succeeded"])


def test_a_person_settles_an_unknown_step(server: Server, run: Run) -> None:
    for proposal in (POST, Proposal("post", {})):
        with pytest.raises(TimeoutError):
            run.call(proposal, raising(TimeoutError()))
    first, second = server.steps(run.run_id)
    server.cli("step", "settle", first["id"], "--happened", "--result", "sent")
    server.cli("step", "settle", second["id"], "--happened")
    assert run.call(POST, lambda: "again") == "sent"
    with pytest.raises(ResultUnavailable, match=r"^result_missing"):
        run.call(Proposal("post", {}), never)


@pytest.mark.parametrize(
    ("proposal", "reason"),
    [
        (Proposal("look", {"a": object()}), "invalid_argument"),
        (Proposal("look", {"a": float("nan")}), "invalid_argument"),
        (Proposal("look", {"a": "\ud800"}), "invalid_argument"),
        (Proposal("look\nmore", {}), "invalid_argument"),
        (Proposal("look", {"a": "x" * (8 << 20)}), "limit_exceeded"),
    ],
)
def test_a_bad_proposal_is_denied(run: Run, proposal: Proposal, reason: str) -> None:
    with pytest.raises(Denied, match=f"^{reason}"):
        run.call(proposal, never)


def test_many_tasks_do_one_effect_once(run: Run) -> None:
    effects: list[int] = []

    async def tool() -> None:
        effects.append(1)

    async def race() -> None:
        ends = await asyncio.gather(*(run.acall(POST, tool) for _ in range(20)), return_exceptions=True)
        assert all(end is None or (isinstance(end, Denied) and end.retryable) for end in ends)

    asyncio.run(race())
    assert effects == [1]
