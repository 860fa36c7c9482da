"""Conversations with the server, free of I/O, so that sync and async callers share them.

A script is a generator. It yields what it needs done, and is sent the reply or thrown the error.
"""

import time
import uuid
from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from google.protobuf.message import Message

from ._errors import Unreachable

_PAUSES = (0.05, 0.2, 0.75, 2.0)

T = TypeVar("T")
M = TypeVar("M", bound=Message)


@dataclass(frozen=True)
class Send:
    method: str
    request: bytes
    token: str
    timeout: float
    is_held: bool
    """The server holds it for a person, so it must not outlive a caller who gives up."""


@dataclass(frozen=True)
class Sleep:
    seconds: float


Script: TypeAlias = Generator[Send | Sleep, bytes, T]


def request_id() -> str:
    return str(uuid.uuid4())


@dataclass
class Caller:
    """An identity. Its token may be replaced at any time."""

    token: str
    timeout: float

    def call(self, method: str, request: Message, reply: type[M], held: float = 0) -> Script[M]:
        """Every retry sends the same bytes, and so the same request id."""
        body, pauses = request.SerializeToString(), iter(_PAUSES)
        give_up = time.monotonic() + self.timeout + held
        while True:
            # Half, so that a reply that never comes leaves time to ask again.
            timeout = min(self.timeout / 2 + held, give_up - time.monotonic())
            try:
                return reply.FromString((yield Send(method, body, self.token, timeout, held > 0)))
            except Unreachable:
                pause = next(pauses, None)
                if pause is None or time.monotonic() + pause >= give_up:
                    raise
            yield Sleep(pause)
