"""A run's reports on its own issue."""

from typing import Literal, TypeAlias, get_args

from ._errors import PaddockError
from ._identity import identify
from ._script import Caller, Script, request_id
from .runs.v1 import issue_service_pb2 as pb

_SERVICE = "/paddock.runs.v1.IssueService/"

Verdict: TypeAlias = Literal["approve", "request_changes", "reject", "inconclusive"]


def comment(caller: Caller, text: str) -> Script[str]:
    issue_id = yield from _own_issue(caller)
    request = pb.AddCommentRequest(request_id=request_id(), issue_id=issue_id, body=text)
    return (yield from caller.call(_SERVICE + "AddComment", request, pb.AddCommentResponse)).comment.id


def finish(caller: Caller, verdict: Verdict, findings: pb.Findings) -> Script[None]:
    if verdict not in get_args(Verdict):
        raise PaddockError("invalid_argument", f"the verdict must be one of {', '.join(get_args(Verdict))}")
    issue_id = yield from _own_issue(caller)
    request = pb.FinishIssueRequest(
        request_id=request_id(), issue_id=issue_id, verdict=f"VERDICT_{verdict.upper()}", findings=findings
    )
    yield from caller.call(_SERVICE + "FinishIssue", request, pb.FinishIssueResponse)


def _own_issue(caller: Caller) -> Script[str]:
    identity = yield from identify(caller)
    if not identity.HasField("run"):
        raise PaddockError("action_not_permitted", "this token is not a run's, so it has no issue")
    return identity.run.issue_id
