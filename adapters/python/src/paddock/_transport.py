"""Plays scripts, blocking or on asyncio, over one channel."""

import asyncio
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import cast

import grpc

from ._channel import open_channel
from ._errors import PaddockError
from ._script import Script, Send, Sleep, T
from ._settings import Settings
from ._status import error_of


class Transport:
    def __init__(self, settings: Settings) -> None:
        self._address = settings.address
        self._channel = open_channel(settings)
        self._method: Callable[[str], grpc.UnaryUnaryMultiCallable[bytes, bytes]] = cache(
            self._channel.unary_unary
        )

    def close(self) -> None:
        self._channel.close()

    def play(self, script: Script[T]) -> T:
        try:
            need = next(script)
            while True:
                try:
                    reply = self._do(need)
                except (grpc.RpcError, ValueError) as failure:
                    need = script.throw(self._error_of(failure))
                else:
                    need = script.send(reply)
        except StopIteration as end:
            return cast(T, end.value)

    async def aplay(self, script: Script[T]) -> T:
        try:
            need = next(script)
            while True:
                try:
                    reply = await self._ado(need)
                except (grpc.RpcError, ValueError) as failure:
                    need = script.throw(self._error_of(failure))
                else:
                    need = script.send(reply)
        except StopIteration as end:
            return cast(T, end.value)

    def _do(self, need: Send | Sleep) -> bytes:
        if isinstance(need, Sleep):
            time.sleep(need.seconds)
            return b""
        return self._method(need.method)(need.request, need.timeout, _metadata(need))

    async def _ado(self, need: Send | Sleep) -> bytes:
        if isinstance(need, Sleep):
            return await asyncio.sleep(need.seconds, b"")
        # A grpc.aio channel belongs to one event loop, and a gate is often made before there is any.
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            # The loop may have closed since its caller was cancelled.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(done.set)

        call = self._method(need.method).future(need.request, need.timeout, _metadata(need))
        call.add_done_callback(wake)
        try:
            await done.wait()
        except asyncio.CancelledError:
            # Any other call goes on, so that a cancelled task's report still arrives.
            if need.is_held:
                call.cancel()
            raise
        return call.result()

    def _error_of(self, failure: grpc.RpcError | ValueError) -> PaddockError:
        if isinstance(failure, grpc.RpcError):
            return error_of(failure, self._address)
        # This is how gRPC refuses a call on a closed channel.
        return PaddockError("gate_closed", str(failure))


def _metadata(send: Send) -> tuple[tuple[str, str], ...]:
    return (("authorization", f"Bearer {send.token}"), *_trace_context())


def _trace_context() -> list[tuple[str, str]]:
    # A program that has not imported OpenTelemetry has no span for a call to belong to.
    trace = sys.modules.get("opentelemetry.trace")
    span = trace.get_current_span().get_span_context() if trace else None
    if span is None or not span.is_valid:
        return []
    return [("traceparent", f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}")]
