"""A server that is dead or mute, and replies that are lost."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import pytest
from rig import PATIENCE, Server

from paddock import Proposal, Run, Unreachable

POST = Proposal("post", {})


def assert_fails_closed(run: Run, reason: str) -> None:
    @run.tool
    def look() -> None:
        pytest.fail("the tool ran")

    @run.tool
    async def post() -> None:
        pytest.fail("the tool ran")

    started = time.monotonic()
    with pytest.raises(Unreachable, match=f"^{reason}"):
        look()
    with pytest.raises(Unreachable, match=f"^{reason}"):
        asyncio.run(post())
    assert time.monotonic() - started < PATIENCE


def test_a_dead_server_runs_no_more_tools_and_loses_no_result(
    doomed: Server, caplog: pytest.LogCaptureFixture
) -> None:
    def last_tool() -> str:
        doomed.kill()
        return "sent"

    def work() -> None:
        with Run(doomed.issue(), doomed.settings(timeout=2)) as run:
            ends.append(run.call(POST, last_tool))
            assert_fails_closed(run, "unavailable")
            raise KeyError("the agent's own error")

    ends: list[str] = []
    with pytest.raises(KeyError):
        work()
    assert ends == ["sent"]
    assert "its outcome will be unknown" in caplog.text


def test_a_mute_server_runs_no_tool_until_it_is_back(server: Server) -> None:
    with Run(server.issue(), server.settings(timeout=2)) as run:
        with server.muted():
            assert_fails_closed(run, "deadline_exceeded")
        assert run.call(Proposal("look", {"a": 1}), lambda: "ok") == "ok"


class Lossy(grpc.GenericRpcHandler):
    """Passes every call on, and loses the first reply of each method: BeginStep's by silence."""

    def __init__(self, address: str) -> None:
        self.channel = grpc.insecure_channel(address)
        self.lost: set[str] = set()

    def service(self, handler_call_details: Any) -> Any:
        method = handler_call_details.method

        def forward(request: bytes, context: Any) -> bytes:
            credential = tuple(item for item in context.invocation_metadata() if item.key == "authorization")
            stub: Any = self.channel.unary_unary(method)
            reply: bytes = stub(request, metadata=credential)
            if method not in self.lost:
                self.lost.add(method)
                while method.endswith("BeginStep") and context.is_active():
                    time.sleep(0.05)
                context.abort(grpc.StatusCode.UNAVAILABLE, "lost")
            return reply

        return grpc.unary_unary_rpc_method_handler(forward)


@pytest.fixture
def lossy_address(server: Server) -> Iterator[str]:
    proxy = grpc.server(ThreadPoolExecutor(4), [Lossy(server.address)])
    port = proxy.add_insecure_port("127.0.0.1:0")
    proxy.start()
    yield f"127.0.0.1:{port}"
    proxy.stop(None).wait()


def test_a_lost_reply_doubles_nothing(server: Server, lossy_address: str) -> None:
    with Run(server.issue(), server.settings(address=lossy_address, timeout=4)) as run:
        assert run.call(POST, lambda: "sent") == "sent"
        asyncio.run(run.acomment("Sent."))
        run.finish_issue("approve")
    assert server.states(run.run_id) == ["succeeded"]
    assert len(server.cli("issue", "comments", run.issue_id)) == 1
    assert server.statuses(run.issue_id) == ["succeeded"]
