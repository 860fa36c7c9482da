"""What can be raised in place of a tool's result."""


class PaddockError(Exception):
    """Paddock refused a call, or could not be asked. Match on `reason`, which is stable."""

    def __init__(
        self, reason: str, message: str, *, retryable: bool = False, rule: str = "", way_forward: str = ""
    ) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message
        self.retryable = retryable
        self.rule = rule
        self.way_forward = way_forward

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}" + (f" ({self.way_forward})" if self.way_forward else "")


class BadSettings(PaddockError):
    """The address, the token or the TLS settings cannot be used."""

    def __init__(self, message: str, reason: str = "invalid_argument") -> None:
        super().__init__(reason, message)


class Unreachable(PaddockError):
    """The server is dead, mute or overloaded, and retries did not help."""


class NotRun(PaddockError):
    """The gate answered, and the tool was not run. Its text is meant for the model."""


class Denied(NotRun):
    """This step is refused. The run may go on."""


class Stopped(NotRun):
    """The run may take no more steps, unless `retryable` is set."""


class Pending(NotRun):
    """Nobody answered the step's card in the time allowed. Asking again finds the same card."""

    def __init__(self, reason: str, message: str, card_id: str = "", *, rule: str = "") -> None:
        super().__init__(reason, message, retryable=True, rule=rule)
        self.card_id = card_id


class FailedBefore(NotRun):
    """The step was tried before, and failed."""


class ResultUnavailable(NotRun):
    """The step succeeded before, but its real result cannot be given back."""
