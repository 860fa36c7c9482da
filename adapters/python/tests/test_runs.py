"""A run that the process opens itself."""

import asyncio
import time

import pytest
from rig import Server, until

from paddock import BadSettings, Gate, PaddockError, Proposal, Run

LOOK = Proposal("look", {})


def test_a_run_reports_on_its_issue(server: Server) -> None:
    with server.run() as run:
        run.comment("Looks wrong.")
        with pytest.raises(PaddockError, match="must be one of"):
            run.finish_issue("fine")  # type: ignore[arg-type]
        run.finish_issue("reject", critical=2)
    issue = server.cli("issue", "get", run.issue_id)
    assert (issue["status"], issue["verdict"], issue["findings"]["critical"]) == ("done", "reject", 2)
    assert [comment["body"] for comment in server.cli("issue", "comments", run.issue_id)] == ["Looks wrong."]


def test_an_async_run_does_the_same(server: Server) -> None:
    async def work() -> Run:
        async with server.run() as run:
            await run.acomment("Fine.")
            await run.afinish_issue("approve")
        return run

    ended = server.cli("runs", "get", asyncio.run(work()).run_id)
    assert (ended["status"], ended["verdict"]) == ("succeeded", "approve")


@pytest.mark.parametrize(
    ("error", "status", "exit_code"),
    [
        (KeyError(), "failed", 1),
        (SystemExit(0), "succeeded", 0),
        (SystemExit(7), "failed", 7),
        (KeyboardInterrupt(), "cancelled", None),
    ],
)
def test_the_run_ends_as_its_block_did(
    server: Server, error: BaseException, status: str, exit_code: int | None
) -> None:
    run = server.run()
    with pytest.raises(type(error)), run:
        raise error
    ended = server.cli("runs", "get", run.run_id)
    assert (ended["status"], ended["exit_code"]) == (status, exit_code)
    with pytest.raises(PaddockError, match=r"^gate_closed"):
        run.begin(LOOK)


def test_the_lease_and_the_token_stay_fresh_while_the_loop_is_blocked(doomed: Server) -> None:
    async def work() -> None:
        async with doomed.run(lease=3) as run:
            doomed.cli("key", "rotate-signing-key", "--revoke-previous")
            time.sleep(4)
            await run.abegin(LOOK)

    asyncio.run(work())


def test_a_retry_replays_the_effect(server: Server) -> None:
    with server.run() as first:
        first.call(Proposal("post", {}), lambda: "first")
    with Run(first.issue_id, server.settings(), retry_of=first.run_id) as second:
        assert second.call(Proposal("post", {}), lambda: "second") == "first"
    assert server.cli("runs", "get", second.run_id)["attempt"] == 2


def test_a_cancelled_run_takes_no_step(server: Server, run: Run) -> None:
    server.cli("runs", "cancel", run.run_id)
    with pytest.raises(PaddockError, match=r"^run_ended"):
        run.call(LOOK, lambda: pytest.fail("the tool ran"))


def test_a_run_ends_at_its_time_limit(server: Server) -> None:
    with server.run(time_limit=1) as run:
        until(lambda: server.cli("runs", "get", run.run_id)["status"] == "timed_out")


def test_a_refused_claim_leaves_no_queued_run(server: Server, run: Run) -> None:
    with pytest.raises(PaddockError, match=r"^issue_checked_out"), Run(run.issue_id, server.settings()):
        pytest.fail("it started")
    assert server.statuses(run.issue_id) == ["running", "cancelled"]


def test_the_wrong_kind_of_token_is_named(server: Server) -> None:
    admin = server.settings(token=(server.home / "data/keys/admin.token").read_text().strip())
    with pytest.raises(BadSettings, match="needs an agent key"), Run(server.issue(), admin):
        pytest.fail("it started")
    with pytest.raises(PaddockError, match="not a run's"):
        Gate(admin).comment("Hello")
    with pytest.raises(PaddockError, match=r"^credential_invalid"):
        Gate(server.settings(token="wrong")).begin(LOOK)
