"""Tool guardrails for the OpenAI Agents SDK."""

import asyncio
import copy
import json
from dataclasses import dataclass
from typing import Any

from agents import (
    FunctionTool,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
    UserError,
)
from agents.tool import (
    default_tool_timeout_error_message,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)

from . import Denied, Gate, Granted, NotRun, Outcome, PaddockError, Proposal, Replayed, Stopped

__all__ = ["guard"]


def guard(gate: Gate, tool: FunctionTool) -> FunctionTool:
    """A copy of `tool` whose calls are steps. Its own guardrails stay."""
    steps, guarded = _Steps(gate, tool), copy.copy(tool)
    # Innermost on both sides, so that no other guardrail comes between the grant, the tool and the report.
    guarded.tool_input_guardrails = [
        *(tool.tool_input_guardrails or ()),
        ToolInputGuardrail(steps.begin, "paddock"),
    ]
    guarded.tool_output_guardrails = [
        ToolOutputGuardrail(steps.finish, "paddock"),
        *(tool.tool_output_guardrails or ()),
    ]
    # The SDK turns errors and timeouts into text, which an output guardrail cannot tell from a result.
    set_function_tool_failure_error_function(guarded, steps.note_error)
    if tool.timeout_error_function:
        guarded.timeout_error_function = steps.note_timeout
    return guarded


@dataclass
class _Running:
    step: Granted
    mishap: Outcome | None = None


class _Steps:
    """One tool's steps, from the input guardrail to the output guardrail."""

    def __init__(self, gate: Gate, tool: FunctionTool) -> None:
        self._gate = gate
        self._tool = tool
        self._running: dict[RunContextWrapper[Any], _Running] = {}

    async def begin(self, data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        context, task = data.context, asyncio.current_task()
        execution = context.run_config and context.run_config.tool_execution
        if self._tool.needs_approval and execution and execution.pre_approval_tool_input_guardrails:
            raise UserError(
                "`pre_approval_tool_input_guardrails` would take a step for a call that may not run"
            )
        try:
            step = await self._gate.abegin(
                Proposal(self._tool.qualified_name, _parse(context.tool_arguments))
            )
        except PaddockError as error:
            if not isinstance(error, NotRun) or (isinstance(error, Stopped) and not error.retryable):
                return ToolGuardrailFunctionOutput.raise_exception(error)
            return await self._answer(data, str(error), error)
        if isinstance(step, Replayed):
            return await self._answer(data, step.value, step)

        self._running[context] = _Running(step)
        # Each call has a task of its own, whose end is the only sign that the output guardrail was skipped.
        assert task is not None
        task.add_done_callback(lambda ended: self._abandon(context, ended))
        return ToolGuardrailFunctionOutput.allow(step)

    async def finish(self, data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        # An agent that is a tool goes on after a pause without passing its input guardrails again.
        if running := self._running.pop(data.context, None):
            await self._gate.afinish(running.step, running.mishap or self._outcome(data.output))
        return ToolGuardrailFunctionOutput.allow()

    async def note_error(self, context: RunContextWrapper[Any], error: Exception) -> Any:
        outcome = _raised(error)
        self._note(context, outcome)
        shown = await maybe_invoke_function_tool_failure_error_function(
            function_tool=self._tool, context=context, error=error
        )
        if shown is not None and outcome != Outcome.unknown():
            self._note(context, Outcome.failed(shown))
        return shown

    def note_timeout(self, context: RunContextWrapper[Any], error: Exception) -> Any:
        self._note(context, Outcome.unknown())
        assert self._tool.timeout_error_function is not None
        return self._tool.timeout_error_function(context, error)

    def _note(self, context: RunContextWrapper[Any], mishap: Outcome) -> None:
        if running := self._running.get(context):
            running.mishap = mishap

    def _outcome(self, output: object) -> Outcome:
        name, seconds = self._tool.name, self._tool.timeout_seconds
        if seconds and isinstance(output, str):
            timed_out = default_tool_timeout_error_message(tool_name=name, timeout_seconds=seconds)
            if output == timed_out:
                return Outcome.unknown()
        return Outcome.returned(output)

    def _abandon(self, context: RunContextWrapper[Any], task: "asyncio.Task[Any]") -> None:
        if running := self._running.pop(context, None):
            error = None if task.cancelled() else task.exception()
            # This blocks, because the loop may close before a new task would run.
            outcome = running.mishap or (_raised(error) if error else Outcome.unknown())
            self._gate.finish(running.step, outcome)

    async def _answer(
        self, data: ToolInputGuardrailData, output: object, why: object
    ) -> ToolGuardrailFunctionOutput:
        """The SDK skips output guardrails here, and a recorded result must not get past them by replay."""
        for guardrail in self._tool.tool_output_guardrails or ():
            verdict = await guardrail.run(ToolOutputGuardrailData(data.context, data.agent, output))
            if verdict.behavior["type"] != "allow":
                return verdict
        return ToolGuardrailFunctionOutput.reject_content(str(output), why)


def _raised(error: BaseException) -> Outcome:
    """A replay must not tell the model more of an error than the tool's author chose to."""
    is_unknown = Outcome.raised(error) == Outcome.unknown()
    return Outcome.unknown() if is_unknown else Outcome.failed("the tool raised an error")


def _parse(arguments: str) -> dict[str, object]:
    try:
        parsed = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise Denied("invalid_argument", "the arguments must be a JSON object")
    return parsed
