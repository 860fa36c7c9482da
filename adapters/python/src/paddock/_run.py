"""A run that this process opens and holds."""

import logging
import math
import threading
from typing import TypeVar

from . import _holding
from ._errors import PaddockError
from ._gate import Gate
from ._script import Caller, Script
from ._settings import Settings

_log = logging.getLogger("paddock")

_RENEWALS_PER_LEASE = 6

R = TypeVar("R", bound="Run")


class Run(Gate):
    """The gate of a new run on an issue, for the length of one `with` or `async with` block.

    The token in its settings is an agent key. `retry_of` names an ended run that this one tries again.
    `lease` and `time_limit` are seconds.
    """

    def __init__(
        self,
        issue_id: str,
        settings: Settings | None = None,
        *,
        retry_of: str | None = None,
        lease: float = 60,
        time_limit: float | None = None,
        wait: float = math.inf,
    ) -> None:
        super().__init__(settings, wait=wait)
        self.issue_id = issue_id
        self.run_id = ""
        self._retry_of = retry_of or ""
        self._lease = lease
        self._time_limit = time_limit
        self._holder = Caller(self._settings.token, self._settings.timeout)
        self._ended = threading.Event()

    def __enter__(self: R) -> R:
        self._transport.play(self._open())
        return self

    async def __aenter__(self: R) -> R:
        await self._transport.aplay(self._open())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._transport.play(self._end(error))
        finally:
            self.close()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            await self._transport.aplay(self._end(error))
        finally:
            self.close()

    def _open(self) -> Script[None]:
        claimed = yield from _holding.open_run(
            self._holder, self.issue_id, self._retry_of, self._lease, self._time_limit
        )
        self.run_id, self._caller.token = claimed.run.id, claimed.token
        # A thread, and not a task, so that a tool that blocks the event loop does not cost the lease.
        threading.Thread(target=self._keep_lease, name="paddock-lease", daemon=True).start()

    def _end(self, error: BaseException | None) -> Script[None]:
        self._ended.set()
        yield from _holding.end_run(self._holder, self.run_id, error)

    def _keep_lease(self) -> None:
        """Giving up is enough to stop the agent: the token dies with the lease, and each step needs it."""
        while not self._ended.wait(self._lease / _RENEWALS_PER_LEASE):
            try:
                self._caller.token = self._transport.play(_holding.renew(self._holder, self.run_id))
            except PaddockError as error:
                if not self._ended.is_set():
                    _log.warning("cannot renew the lease of run %s: %s", self.run_id, error)
                if not error.retryable:
                    return
