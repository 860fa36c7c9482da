"""The two conversations around a tool call."""

import logging
import time
from dataclasses import dataclass

from ._errors import Denied, PaddockError, Pending, Stopped
from ._outcome import Outcome, replayed_value
from ._proposal import Proposal, to_message
from ._script import Caller, Script, Sleep, request_id
from .runs.v1 import budget_service_pb2 as budgets
from .runs.v1 import step_service_pb2 as pb

_log = logging.getLogger("paddock")

_SERVICE = "/paddock.runs.v1.StepService/"
# Well under the server's 25 s, because a server that goes mute is noticed only when this is up.
_LONGEST_HOLD = 5.0
# A server that is shutting down holds no call.
_BETWEEN_HOLDS = 0.02
# The model can cause these, and can mend them.
_BAD_PROPOSAL = ("invalid_argument", "limit_exceeded", "step_key_reused")


@dataclass(frozen=True)
class Granted:
    """Run the tool, then finish the step."""

    step_id: str


@dataclass(frozen=True)
class Replayed:
    """Do not run the tool. This is what it returned before."""

    value: object


def begin(caller: Caller, proposal: Proposal, wait: float) -> Script[Granted | Replayed]:
    step, until = to_message(proposal), time.monotonic() + wait
    # The first call is not held: a halted run's would be too, and the card must be announced.
    answer = yield from _ask(caller, step, 0)
    if answer.ruling.decision == pb.DECISION_CONFIRM:
        _log.warning("`%s` needs a person: paddock card show %s", proposal.tool, answer.card_id)
    while answer.ruling.decision == pb.DECISION_CONFIRM and (left := until - time.monotonic()) > 0:
        yield Sleep(_BETWEEN_HOLDS)
        answer = yield from _ask(caller, step, min(left, _LONGEST_HOLD))
    for payer in answer.warnings:
        level = budgets.Level.Name(payer.level).removeprefix("LEVEL_").lower()
        _log.info("the %s's budget is at least 80%% used", level)
    return _read(answer)


def finish(caller: Caller, step: Granted, outcome: Outcome) -> Script[None]:
    request = pb.FinishStepRequest(step_id=step.step_id, state=outcome.state, result=outcome.text)
    try:
        yield from caller.call(_SERVICE + "FinishStep", request, pb.FinishStepResponse)
    except PaddockError as error:
        # The tool has run. Raising would lose its result, and tell the model that it had not.
        _log.warning("cannot report step %s, so its outcome will be unknown: %s", step.step_id, error)


def _ask(caller: Caller, step: pb.Proposal, hold: float) -> Script[pb.BeginStepResponse]:
    request = pb.BeginStepRequest(request_id=request_id(), step=step)
    if hold:
        request.wait.FromNanoseconds(int(hold * 1e9))
    try:
        return (yield from caller.call(_SERVICE + "BeginStep", request, pb.BeginStepResponse, hold))
    except PaddockError as error:
        if error.reason in _BAD_PROPOSAL:
            raise Denied(error.reason, error.message, way_forward=error.way_forward) from None
        raise


def _read(answer: pb.BeginStepResponse) -> Granted | Replayed:
    ruling = answer.ruling
    match ruling.decision:
        case pb.DECISION_PROCEED:
            return Granted(answer.step_id)
        case pb.DECISION_REPLAY:
            return Replayed(replayed_value(answer.replay))
        case pb.DECISION_CONFIRM:
            raise Pending(ruling.reason, ruling.message, answer.card_id, rule=ruling.rule)
        case pb.DECISION_DENY:
            raise Denied(ruling.reason, ruling.message, retryable=ruling.retryable, rule=ruling.rule)
        case pb.DECISION_STOP:
            raise Stopped(ruling.reason, ruling.message, retryable=ruling.retryable, rule=ruling.rule)
    raise PaddockError("internal", f"the gate gave the unknown decision {ruling.decision}")
