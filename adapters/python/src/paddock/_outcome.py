"""How a tool ended, as it is recorded and as it is read back."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from ._errors import FailedBefore, ResultUnavailable
from .runs.v1 import step_service_pb2 as pb

_NOT_JSON = "not JSON: "
# One more than the server keeps, so that it still sees that there was more.
_MAX_SENT = (64 << 10) + 1


class OutcomeUnknown(Exception):
    """Raise this in a tool that cannot tell whether its effect happened."""


@dataclass(frozen=True)
class Outcome:
    state: pb.StepState
    text: str

    @staticmethod
    def returned(value: object) -> "Outcome":
        return Outcome(pb.STEP_STATE_SUCCEEDED, _sendable(_encode(value)))

    @staticmethod
    def failed(message: str) -> "Outcome":
        return Outcome(pb.STEP_STATE_FAILED, _sendable(message))

    @staticmethod
    def unknown() -> "Outcome":
        return Outcome(pb.STEP_STATE_UNKNOWN, "")

    @staticmethod
    def raised(error: BaseException) -> "Outcome":
        if any(map(_leaves_doubt, _causes(error))):
            return Outcome.unknown()
        return Outcome.failed(f"{type(error).__name__}: {error}")


def replayed_value(replay: pb.Replay) -> object:
    """The value that the step first returned. Anything less is raised, so nobody takes it for that."""
    text, done = replay.result.text, "this step was done before and is not repeated"
    if replay.state != pb.STEP_STATE_SUCCEEDED:
        raise FailedBefore("step_failed", f"this step failed before and is not repeated: {text}")
    if replay.result.withheld:
        raise ResultUnavailable("result_withheld", f"{done}; its result is quarantined")
    if replay.truncated:
        raise ResultUnavailable("result_truncated", f"{done}; only the start of its result was kept: {text}")
    if not text:
        raise ResultUnavailable("result_missing", f"{done}; no result was recorded")
    if text.startswith(_NOT_JSON):
        raise ResultUnavailable("result_not_json", f"{done}; its result was {text}")
    try:
        return json.loads(text)
    except ValueError:
        # A person who settles a step writes plain text, as does the CLI.
        return text


def _encode(value: object) -> str:
    try:
        text = json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
        # Tuples and keys that are not strings would come back as something else.
        if len(text) >= _MAX_SENT or json.loads(text) == value:
            return text
    except (TypeError, ValueError):
        pass
    except RecursionError:
        return f"{_NOT_JSON}a `{type(value).__name__}` that is nested too deeply"
    return f"{_NOT_JSON}{value!r}"


def _sendable(text: str) -> str:
    # Protobuf refuses a lone surrogate. Its backslash form is also its JSON escape.
    return text[:_MAX_SENT].encode(errors="backslashreplace").decode()


def _leaves_doubt(error: BaseException) -> bool:
    if isinstance(error, OutcomeUnknown) or not isinstance(error, Exception):
        return True
    # The timeouts of httpx, requests, subprocess and asyncio share nothing but a word in their names.
    return any(word in kind.__name__ for kind in type(error).__mro__ for word in ("Timeout", "Cancel"))


def _causes(error: BaseException) -> Iterator[BaseException]:
    seen: set[int] = set()
    pending: list[object] = [error]
    while pending:
        cause = pending.pop()
        if isinstance(cause, BaseException) and id(cause) not in seen:
            seen.add(id(cause))
            yield cause
            group = getattr(cause, "exceptions", None)
            pending += [cause.__cause__, cause.__context__, *(group if isinstance(group, tuple) else ())]
