import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from rig import Server
from scripted import Scripted

from paddock import Gate, Run, Unreachable
from paddock.langchain import PaddockMiddleware

Turn = list[tuple[str, dict[str, Any]]]
GO = {"messages": [{"role": "user", "content": "go"}]}
LOOK, POST, MAIL = ([(name, {"to": "ann"})] for name in ("look", "post", "send_mail"))


class Agent:
    def __init__(self, is_async: bool) -> None:
        self.is_async = is_async
        self.effects: list[str] = []

    def build(
        self, gate: Gate, *turns: Turn, on_card: Literal["wait", "interrupt"] = "wait", outer: Any = ()
    ) -> "Agent":
        def act(to: str) -> tuple[str, dict[str, int]]:
            """Does something to someone."""
            if to == "nobody":
                raise KeyError(to)
            if to == "ask":
                interrupt("Who?")
            self.effects.append(to)
            return f"done for {to}", {"count": len(self.effects)}

        names = ("look", "post", "send_mail", "erase")
        self.graph: Any = create_agent(
            Scripted(turns=list(turns)),
            [tool(name, response_format="content_and_artifact")(act) for name in names],
            middleware=[*outer, PaddockMiddleware(gate, on_card=on_card)],
            checkpointer=InMemorySaver(),
        )
        return self

    def invoke(self, given: object = GO) -> Any:
        config = {"configurable": {"thread_id": "1"}}
        if self.is_async:
            return asyncio.run(self.graph.ainvoke(given, config))
        return self.graph.invoke(given, config)


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def agent(request: pytest.FixtureRequest) -> Agent:
    return Agent(request.param)


def results(state: Any) -> list[ToolMessage]:
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def test_a_denial_goes_to_the_model_and_an_effect_is_replayed(run: Run, agent: Agent) -> None:
    state = agent.build(run, [("erase", {"to": "bob"})], POST, POST).invoke()
    denied, first, second = results(state)
    assert (denied.status, denied.text.split(":")[0]) == ("error", "tool_not_declared")
    assert (second.content, second.artifact, second.status) == (first.content, {"count": 1}, "success")
    assert (agent.effects, state["messages"][-1].text) == (["ann"], "finished")


def test_a_stop_ends_the_agent_whatever_else_catches_errors(server: Server, agent: Agent) -> None:
    with server.run("frugal") as run:
        state = agent.build(run, LOOK, LOOK, LOOK, outer=[ToolRetryMiddleware(initial_delay=0)]).invoke()
    assert (len(results(state)), agent.effects) == (2, ["ann"])
    assert state["messages"][-1].response_metadata["paddock"] == {
        "reason": "budget_exhausted",
        "stopped": True,
    }


def test_errors_are_failures(server: Server, run: Run, agent: Agent) -> None:
    with pytest.raises(KeyError):
        agent.build(run, [("post", {"too": "ann"})], [("post", {"to": "nobody"})]).invoke()
    assert server.states(run.run_id) == ["failed", "failed"]


def test_a_tool_that_pauses_itself_is_unknown(server: Server, run: Run, agent: Agent) -> None:
    assert agent.build(run, [("post", {"to": "ask"})]).invoke()["__interrupt__"]
    assert server.states(run.run_id) == ["unknown"]


def test_it_can_wait_for_a_card(server: Server, run: Run, agent: Agent) -> None:
    with ThreadPoolExecutor() as person:
        person.submit(server.answer, run.issue_id, "accept")
        agent.build(run, MAIL).invoke()
    assert agent.effects == ["ann"]


def test_only_the_card_lets_a_paused_step_go_on(server: Server, run: Run, agent: Agent) -> None:
    agent.build(run, [*MAIL, ("look", {"to": "bob"})], on_card="interrupt")
    [paused] = agent.invoke()["__interrupt__"]
    [again] = agent.invoke(Command(resume="approved"))["__interrupt__"]
    assert (again.value, agent.effects) == (paused.value, ["bob"])

    server.cli("card", "accept", paused.value["card_id"])
    assert agent.invoke(Command(resume=True))["messages"][-1].text == "finished"
    assert agent.effects == ["bob", "ann"]


def test_a_rejected_card_resumes_as_a_denial(server: Server, run: Run, agent: Agent) -> None:
    agent.build(run, MAIL, on_card="interrupt").invoke()
    server.answer(run.issue_id, "reject")
    [denied] = results(agent.invoke(Command(resume=True)))
    assert (denied.text.split(":")[0], agent.effects) == ("approval_rejected", [])


def test_a_dead_server_ends_the_agent(doomed: Server, agent: Agent) -> None:
    doomed.kill()
    with pytest.raises(Unreachable):
        agent.build(Gate(doomed.settings(timeout=0.5)), LOOK).invoke()
    assert agent.effects == []
