"""Reads a failed call's status."""

from collections.abc import Iterable
from typing import cast

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from google.rpc.status_pb2 import Status

from ._errors import PaddockError, Unreachable

# With no ErrorInfo, these come from gRPC itself, when a connection or a stream broke.
_BROKEN = {
    grpc.StatusCode.UNAVAILABLE: "unavailable",
    grpc.StatusCode.CANCELLED: "unavailable",
    grpc.StatusCode.INTERNAL: "unavailable",
    grpc.StatusCode.UNKNOWN: "unavailable",
    grpc.StatusCode.DEADLINE_EXCEEDED: "deadline_exceeded",
}


def error_of(failure: grpc.RpcError, address: str) -> PaddockError:
    message = failure.details() or failure.code().name
    if info := _error_info(failure):
        retryable = info.metadata.get("retryable") == "true"
        return (Unreachable if retryable else PaddockError)(
            info.reason,
            message,
            retryable=retryable,
            rule=info.metadata.get("rule", ""),
            way_forward=info.metadata.get("next", ""),
        )
    if reason := _BROKEN.get(failure.code()):
        return Unreachable(reason, f"no answer from `{address}`: {message}", retryable=True)
    return PaddockError("internal", f"`{address}` did not answer as Paddock does: {message}")


def _error_info(failure: grpc.RpcError) -> ErrorInfo | None:
    trailers = dict(cast(Iterable[tuple[str, bytes]], failure.trailing_metadata() or ()))
    for detail in Status.FromString(trailers.get("grpc-status-details-bin", b"")).details:
        info = ErrorInfo()
        if detail.Unpack(info) and info.domain == "paddock":
            return info
    return None
