"""The gate, as its users see it."""

import math
from collections.abc import Awaitable, Callable, Collection
from typing import Any, cast, overload

from . import _issues, _steps
from ._decorator import F, gated
from ._issues import Verdict
from ._outcome import Outcome
from ._proposal import Proposal
from ._script import Caller, Script, T
from ._settings import Settings
from ._steps import Granted, Replayed
from ._transport import Transport
from .runs.v1.issue_service_pb2 import Findings


class Gate:
    """The step gate of a run that someone else holds, such as `paddock run`.

    Any thread or asyncio loop may use it. Each method that blocks has a twin whose name begins with `a`.
    `wait` is how many seconds a step waits for a person. By default that is until its card ends.
    """

    def __init__(self, settings: Settings | None = None, *, wait: float = math.inf) -> None:
        self._settings = settings or Settings()
        self._wait = wait
        self._transport = Transport(self._settings)
        self._caller = Caller(self._settings.token, self._settings.timeout)

    def close(self) -> None:
        self._transport.close()

    @overload
    def tool(self, function: F, /) -> F: ...

    @overload
    def tool(
        self,
        /,
        *,
        name: str | None = None,
        key: Callable[[dict[str, Any]], str] | None = None,
        skill: str = "",
        ignore: Collection[str] = (),
    ) -> Callable[[F], F]: ...

    def tool(
        self,
        function: F | None = None,
        /,
        *,
        name: str | None = None,
        key: Callable[[dict[str, Any]], str] | None = None,
        skill: str = "",
        ignore: Collection[str] = (),
    ) -> F | Callable[[F], F]:
        """Decorates a sync or async function, so that each call of it is a step.

        `name` is the declared tool, and by default the function's name. `key` makes the step's key from its
        arguments. `ignore` names parameters that the gate is not shown, such as a client or a context.
        """

        def decorate(function: F) -> F:
            return gated(self, function, name, key, skill, ignore)

        return decorate if function is None else decorate(function)

    def call(self, proposal: Proposal, tool: Callable[[], T]) -> T:
        """Runs `tool` if the gate grants it, and reports how it ended."""
        step = self.begin(proposal)
        if isinstance(step, Replayed):
            return cast(T, step.value)
        try:
            result = tool()
        except BaseException as error:
            self.finish(step, Outcome.raised(error))
            raise
        self.finish(step, Outcome.returned(result))
        return result

    async def acall(self, proposal: Proposal, tool: Callable[[], Awaitable[T]]) -> T:
        step = await self.abegin(proposal)
        if isinstance(step, Replayed):
            return cast(T, step.value)
        try:
            result = await tool()
        except BaseException as error:
            await self.afinish(step, Outcome.raised(error))
            raise
        await self.afinish(step, Outcome.returned(result))
        return result

    def begin(self, proposal: Proposal, *, wait: float | None = None) -> Granted | Replayed:
        """Asks for one step. Any answer but these two is raised as a `NotRun`."""
        return self._transport.play(self._begin(proposal, wait))

    async def abegin(self, proposal: Proposal, *, wait: float | None = None) -> Granted | Replayed:
        return await self._transport.aplay(self._begin(proposal, wait))

    def finish(self, step: Granted, outcome: Outcome) -> None:
        """Reports how a granted step ended. A report that cannot be made is logged, and not raised."""
        self._transport.play(_steps.finish(self._caller, step, outcome))

    async def afinish(self, step: Granted, outcome: Outcome) -> None:
        await self._transport.aplay(_steps.finish(self._caller, step, outcome))

    def comment(self, text: str) -> str:
        """Comments on the run's issue, and returns the comment's id."""
        return self._transport.play(_issues.comment(self._caller, text))

    async def acomment(self, text: str) -> str:
        return await self._transport.aplay(_issues.comment(self._caller, text))

    def finish_issue(
        self, verdict: Verdict, *, critical: int = 0, high: int = 0, medium: int = 0, low: int = 0
    ) -> None:
        """Moves the run's issue to `done`, with the number of findings of each severity."""
        findings = Findings(critical=critical, high=high, medium=medium, low=low)
        self._transport.play(_issues.finish(self._caller, verdict, findings))

    async def afinish_issue(
        self, verdict: Verdict, *, critical: int = 0, high: int = 0, medium: int = 0, low: int = 0
    ) -> None:
        findings = Findings(critical=critical, high=high, medium=medium, low=low)
        await self._transport.aplay(_issues.finish(self._caller, verdict, findings))

    def _begin(self, proposal: Proposal, wait: float | None) -> Script[Granted | Replayed]:
        return _steps.begin(self._caller, proposal, self._wait if wait is None else wait)
