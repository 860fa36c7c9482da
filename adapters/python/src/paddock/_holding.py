"""What the holder of a run says to the server."""

import asyncio
from contextlib import suppress

from ._errors import BadSettings, PaddockError
from ._identity import identify
from ._script import Caller, Script, request_id
from .runs.v1 import run_service_pb2 as pb

_SERVICE = "/paddock.runs.v1.RunService/"


def open_run(
    holder: Caller, issue_id: str, retry_of: str, lease: float, time_limit: float | None
) -> Script[pb.ClaimRunResponse]:
    agent_id = (yield from identify(holder)).agent_id
    if not agent_id:
        raise BadSettings("a `Run` needs an agent key; inside a run, use a `Gate`", "action_not_permitted")
    create = pb.CreateRunRequest(
        request_id=request_id(), agent_id=agent_id, issue_id=issue_id, retry_of_run_id=retry_of
    )
    if time_limit is not None:
        create.timeout.FromMilliseconds(int(time_limit * 1000))
    run_id = (yield from holder.call(_SERVICE + "CreateRun", create, pb.CreateRunResponse)).run.id

    claim = pb.ClaimRunRequest(run_id=run_id)
    claim.lease.FromMilliseconds(int(lease * 1000))
    try:
        return (yield from holder.call(_SERVICE + "ClaimRun", claim, pb.ClaimRunResponse))
    except PaddockError:
        # Nobody else knows of the run, so it would stay queued for good.
        with suppress(PaddockError):
            cancel = pb.CancelRunRequest(run_id=run_id)
            yield from holder.call(_SERVICE + "CancelRun", cancel, pb.CancelRunResponse)
        raise


def renew(holder: Caller, run_id: str) -> Script[str]:
    request = pb.RenewLeaseRequest(run_id=run_id)
    return (yield from holder.call(_SERVICE + "RenewLease", request, pb.RenewLeaseResponse)).token


def end_run(holder: Caller, run_id: str, error: BaseException | None) -> Script[None]:
    request = pb.FinishRunRequest(run_id=run_id)
    if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
        request.stop_reason = pb.STOP_REASON_CANCELLED
    else:
        request.exit_code = _exit_code(error)
    try:
        yield from holder.call(_SERVICE + "FinishRun", request, pb.FinishRunResponse)
    except PaddockError:
        # The agent's own error says more, and the lease ends the run anyway.
        if error is None:
            raise


def _exit_code(error: BaseException | None) -> int:
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        return (error.code or 0) & 0xFF
    return 0 if error is None else 1
