"""Puts an agent's tool calls to Paddock's step gate."""

from ._errors import (
    BadSettings,
    Denied,
    FailedBefore,
    NotRun,
    PaddockError,
    Pending,
    ResultUnavailable,
    Stopped,
    Unreachable,
)
from ._gate import Gate
from ._issues import Verdict
from ._outcome import Outcome, OutcomeUnknown
from ._proposal import Proposal
from ._run import Run
from ._settings import Settings
from ._steps import Granted, Replayed

__all__ = [
    "BadSettings",
    "Denied",
    "FailedBefore",
    "Gate",
    "Granted",
    "NotRun",
    "Outcome",
    "OutcomeUnknown",
    "PaddockError",
    "Pending",
    "Proposal",
    "Replayed",
    "ResultUnavailable",
    "Run",
    "Settings",
    "Stopped",
    "Unreachable",
    "Verdict",
]
