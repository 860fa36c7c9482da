"""A LangGraph agent is killed at the two worst moments, and sends its mail once."""

import json
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rig import PATIENCE, Server
from supervisor import claim

CONVERSATION = {"messages": ["go", "", "receipt 42", "finished"]}


@contextmanager
def life(server: Server, home: Path, token: str, *run: str) -> Iterator["subprocess.Popen[bytes]"]:
    command = [sys.executable, str(Path(__file__).with_name("durable_agent.py")), str(home), *run]
    env = {"HOME": str(home), "PADDOCK_ADDR": server.address, "PADDOCK_TOKEN": token}
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as agent:
        try:
            yield agent
        finally:
            agent.kill()


def news(agent: "subprocess.Popen[bytes]") -> Any:
    assert agent.stdout is not None
    assert select.select([agent.stdout], [], [], PATIENCE)[0], "the agent is silent"
    return json.loads(agent.stdout.readline())


def test_within_one_run(server: Server, tmp_path: Path) -> None:
    held = claim(server, server.issue())
    with life(server, tmp_path, held.token) as agent:
        card_id = news(agent)["card_id"]
    assert not (tmp_path / "outbox").exists()

    server.cli("card", "accept", card_id)
    with life(server, tmp_path, held.token) as agent:
        assert news(agent) == {"sent": True}
    with life(server, tmp_path, held.token) as agent:
        assert news(agent) == CONVERSATION
    assert (tmp_path / "outbox").read_text() == "ann\n"
    assert server.states(held.run.id) == ["succeeded", "replayed"]


def test_across_retries(server: Server, tmp_path: Path) -> None:
    issue_id, key = server.issue(), server.keys["helper"]

    def lost_run() -> str:
        run_id = str(server.cli("runs", "list", "--issue", issue_id)[-1]["id"])
        server.cli("runs", "cancel", run_id)
        return run_id

    with life(server, tmp_path, key, issue_id, "") as agent:
        first_card = news(agent)["card_id"]
    with life(server, tmp_path, key, issue_id, lost_run()) as agent:
        second_card = news(agent)["card_id"]
        assert second_card != first_card
        assert not (tmp_path / "outbox").exists()
        server.cli("card", "accept", second_card)
        assert agent.stdin is not None
        agent.stdin.write(b"\n")
        assert news(agent) == {"sent": True}
    with life(server, tmp_path, key, issue_id, lost_run()) as agent:
        assert news(agent) == CONVERSATION
        assert agent.wait(PATIENCE) == 0

    assert (tmp_path / "outbox").read_text() == "ann\n"
    # The issue is still open, so a sweep may have queued a fresh run since.
    last = max(server.cli("runs", "list", "--issue", issue_id), key=lambda run: run["attempt"])
    assert (last["attempt"], last["status"], server.states(last["id"])) == (3, "succeeded", ["replayed"])
