"""Middleware for LangChain and LangGraph agents."""

import json
from collections.abc import Awaitable, Callable
from itertools import takewhile
from typing import Any, Literal, NoReturn, TypeAlias

from langchain.agents.middleware import AgentMiddleware, AgentState, ToolCallRequest, hook_config
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt

from . import Gate, Granted, NotRun, Outcome, Pending, Proposal, Replayed, Stopped

__all__ = ["PaddockMiddleware"]

_Result: TypeAlias = ToolMessage | Command[Any]

# A person's answer takes a moment to reach the gate, and the graph may be resumed right after it.
_ANSWER_DELAY = 2.0


class PaddockMiddleware(AgentMiddleware[AgentState[Any], Any]):
    """Makes each tool call a step. List it last, so that no other middleware changes a call it has judged.

    With `on_card="interrupt"`, a step that needs a person pauses the graph. Resuming it only asks the gate
    again: the value that it is resumed with approves nothing.
    """

    def __init__(self, gate: Gate, *, on_card: Literal["wait", "interrupt"] = "wait") -> None:
        if on_card not in ("wait", "interrupt"):
            raise ValueError("`on_card` must be `wait` or `interrupt`")
        self._gate = gate
        self._interrupts = on_card == "interrupt"

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]
    ) -> _Result:
        try:
            step = self._begin(_proposal(request))
        except NotRun as refusal:
            return _refused(request, refusal)
        if isinstance(step, Replayed):
            return _replayed(request, step.value)
        try:
            result = handler(request)
        except BaseException as error:
            self._gate.finish(step, _raised(error))
            raise
        self._gate.finish(step, _returned(result))
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        try:
            step = await self._abegin(_proposal(request))
        except NotRun as refusal:
            return _refused(request, refusal)
        if isinstance(step, Replayed):
            return _replayed(request, step.value)
        try:
            result = await handler(request)
        except BaseException as error:
            await self._gate.afinish(step, _raised(error))
            raise
        await self._gate.afinish(step, _returned(result))
        return result

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Ends a stopped agent here, because other middleware may catch what a tool call raises."""
        for message in takewhile(lambda last: isinstance(last, ToolMessage), reversed(state["messages"])):
            if (note := message.response_metadata.get("paddock", {})).get("stopped"):
                last_word = AIMessage(message.content, response_metadata={"paddock": note})
                return {"jump_to": "end", "messages": [last_word]}
        return None

    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> dict[str, Any] | None:
        return self.before_model(state, runtime)

    def _begin(self, proposal: Proposal) -> Granted | Replayed:
        if not self._interrupts:
            return self._gate.begin(proposal)
        try:
            return self._gate.begin(proposal, wait=0)
        except Pending as pending:
            _pause(proposal, pending)
        try:
            return self._gate.begin(proposal, wait=_ANSWER_DELAY)
        except Pending as pending:
            _pause_again(proposal, pending)

    async def _abegin(self, proposal: Proposal) -> Granted | Replayed:
        if not self._interrupts:
            return await self._gate.abegin(proposal)
        try:
            return await self._gate.abegin(proposal, wait=0)
        except Pending as pending:
            _pause(proposal, pending)
        try:
            return await self._gate.abegin(proposal, wait=_ANSWER_DELAY)
        except Pending as pending:
            _pause_again(proposal, pending)


def _proposal(request: ToolCallRequest) -> Proposal:
    return Proposal(request.tool_call["name"], request.tool_call["args"])


def _pause(proposal: Proposal, pending: Pending) -> None:
    """Returns only in a node that is being resumed."""
    interrupt({"card_id": pending.card_id, "tool": proposal.tool, "message": pending.message})


def _pause_again(proposal: Proposal, pending: Pending) -> NoReturn:
    # `interrupt` returns once for each time that this node has been resumed, and only then pauses.
    while True:
        _pause(proposal, pending)


def _raised(error: BaseException) -> Outcome:
    # The tool handed control to the graph part way through.
    return Outcome.unknown() if isinstance(error, GraphBubbleUp) else Outcome.raised(error)


def _returned(result: _Result) -> Outcome:
    if not isinstance(result, ToolMessage):
        return Outcome.returned(result)
    if result.status == "error":
        return Outcome.failed(result.text)
    if result.artifact is None:
        return Outcome.returned(result.content)
    return Outcome.returned({"content": result.content, "artifact": result.artifact})


def _replayed(request: ToolCallRequest, value: object) -> ToolMessage:
    artifact = None
    if isinstance(value, dict) and value.keys() == {"content", "artifact"}:
        value, artifact = value["content"], value["artifact"]
    content = value if isinstance(value, str | list) else json.dumps(value)
    return _message(request, content, {"replayed": True}, artifact=artifact)


def _refused(request: ToolCallRequest, refusal: NotRun) -> ToolMessage:
    note = {"reason": refusal.reason, "stopped": isinstance(refusal, Stopped) and not refusal.retryable}
    return _message(request, str(refusal), note, status="error")


def _message(
    request: ToolCallRequest, content: str | list[Any], note: dict[str, Any], **more: Any
) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(
        content, name=call["name"], tool_call_id=call["id"], response_metadata={"paddock": note}, **more
    )
