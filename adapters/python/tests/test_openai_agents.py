import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
from agents import (
    Agent,
    FunctionTool,
    RunConfig,
    Runner,
    ToolExecutionConfig,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
    ToolTimeoutError,
    UserError,
    function_tool,
)
from agents.testing import ScriptedModel, assistant_message, function_call
from rig import Server

from paddock import Gate, Run, Stopped, Unreachable
from paddock.openai_agents import guard

ANN, NOBODY, SLOW = ({"to": name} for name in ("ann", "nobody", "slow"))


class Tools:
    def __init__(self) -> None:
        self.effects: list[str] = []
        self.stalled = asyncio.Event()

    def make(self, name: str, **options: Any) -> FunctionTool:
        async def act(to: str) -> dict[str, str]:
            if to == "nobody":
                raise KeyError("a private detail")
            if to == "slow":
                self.stalled.set()
                await asyncio.Event().wait()
            self.effects.append(to)
            return {"receipt": to}

        tool: FunctionTool = function_tool(act, name_override=name, **options)
        return tool


@pytest.fixture
def tools() -> Tools:
    return Tools()


async def converse(gate: Gate, tool: FunctionTool, *calls: Any, config: RunConfig | None = None) -> list[Any]:
    """What the model is told of each call."""
    turns = [[function_call(tool.name, arguments, call_id=str(n))] for n, arguments in enumerate(calls)]
    model = ScriptedModel([*turns, [assistant_message("finished")]])
    await Runner.run(Agent("helper", model=model, tools=[guard(gate, tool)]), "go", run_config=config)
    seen: Any = model.calls[-1].input
    return [item["output"] for item in seen if item.get("type") == "function_call_output"]


def told(gate: Gate, tool: FunctionTool, *calls: Any, config: RunConfig | None = None) -> list[Any]:
    return asyncio.run(converse(gate, tool, *calls, config=config))


def test_an_effect_is_replayed(server: Server, run: Run, tools: Tools) -> None:
    first, second = told(run, tools.make("post"), ANN, ANN)
    assert (second, tools.effects) == (first, ["ann"])
    assert server.states(run.run_id) == ["succeeded", "replayed"]


def test_a_denial_goes_to_the_model(run: Run, tools: Tools) -> None:
    outputs = told(run, tools.make("erase"), ANN, "{", "[]")
    assert [output.split(":")[0] for output in outputs] == ["tool_not_declared", *["invalid_argument"] * 2]
    assert tools.effects == []


def test_it_waits_for_a_card(server: Server, run: Run, tools: Tools) -> None:
    with ThreadPoolExecutor() as person:
        person.submit(server.answer, run.issue_id, "accept")
        told(run, tools.make("send_mail"), ANN)
    assert tools.effects == ["ann"]


def test_a_stop_trips_the_wire(server: Server, tools: Tools) -> None:
    with server.run("frugal") as run, pytest.raises(ToolInputGuardrailTripwireTriggered) as tripped:
        told(run, tools.make("look"), ANN, ANN)
    assert isinstance(tripped.value.output.output_info, Stopped)
    assert tools.effects == ["ann"]


def test_a_dead_server_trips_the_wire(doomed: Server, tools: Tools) -> None:
    doomed.kill()
    with pytest.raises(ToolInputGuardrailTripwireTriggered) as tripped:
        told(Gate(doomed.settings(timeout=0.5)), tools.make("look"), ANN)
    assert isinstance(tripped.value.output.output_info, Unreachable)
    assert tools.effects == []


def test_a_handled_error_is_a_failure_and_its_replay_tells_no_more(
    server: Server, run: Run, tools: Tools
) -> None:
    first, second = told(run, tools.make("post"), NOBODY, NOBODY)
    assert server.states(run.run_id) == ["failed", "replayed"]
    assert second.endswith(first)
    assert "private" not in second


def test_an_unhandled_error_is_a_failure(server: Server, run: Run, tools: Tools) -> None:
    with pytest.raises(UserError):
        told(run, tools.make("post", failure_error_function=None), NOBODY)
    assert server.states(run.run_id) == ["failed"]
    assert "private" not in told(run, tools.make("post"), NOBODY)[0]


@pytest.mark.parametrize("formatter", [None, lambda context, error: "Too slow."], ids=["default", "custom"])
def test_a_handled_timeout_is_unknown(server: Server, run: Run, tools: Tools, formatter: Any) -> None:
    told(run, tools.make("post", timeout=0.05, timeout_error_function=formatter), SLOW)
    assert server.states(run.run_id) == ["unknown"]


def test_an_unhandled_timeout_is_unknown(server: Server, run: Run, tools: Tools) -> None:
    with pytest.raises(ToolTimeoutError):
        told(run, tools.make("post", timeout=0.05, timeout_behavior="raise_exception"), SLOW)
    assert server.states(run.run_id) == ["unknown"]


def test_a_cancelled_run_is_unknown(server: Server, run: Run, tools: Tools) -> None:
    async def cancel_midway() -> None:
        task = asyncio.create_task(converse(run, tools.make("post"), SLOW))
        await tools.stalled.wait()
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_midway())
    assert server.states(run.run_id) == ["unknown"]


def test_the_tools_own_input_guardrail_comes_first(server: Server, run: Run, tools: Tools) -> None:
    refuse = ToolInputGuardrail[Any](lambda data: ToolGuardrailFunctionOutput.reject_content("No."))
    assert told(run, tools.make("post", tool_input_guardrails=[refuse]), ANN) == ["No."]
    assert server.states(run.run_id) == []


def test_a_replay_passes_the_tools_own_output_guardrail(server: Server, run: Run, tools: Tools) -> None:
    def redact(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        assert data.output == {"receipt": "ann"}
        return ToolGuardrailFunctionOutput.reject_content("Redacted.")

    tool = tools.make("post", tool_output_guardrails=[ToolOutputGuardrail(redact)])
    assert told(run, tool, ANN, ANN) == ["Redacted.", "Redacted."]
    assert server.states(run.run_id) == ["succeeded", "replayed"]


def test_no_step_is_taken_before_the_sdks_own_approval(server: Server, run: Run, tools: Tools) -> None:
    config = RunConfig(tool_execution=ToolExecutionConfig(pre_approval_tool_input_guardrails=True))
    with pytest.raises(UserError, match="pre_approval"):
        told(run, tools.make("post", needs_approval=True), ANN, config=config)
    assert server.states(run.run_id) == []
