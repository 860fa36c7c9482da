"""A tool call, as the gate is shown it."""

import dataclasses
import json
import os
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import Path
from uuid import UUID

from ._errors import Denied
from .runs.v1 import step_service_pb2 as pb

_SANDBOX_DOOR = Path("/run/paddock/api.sock")


@dataclasses.dataclass(frozen=True)
class Proposal:
    tool: str
    arguments: Mapping[str, object]
    _: dataclasses.KW_ONLY
    key: str = ""
    """An outside effect is granted once for this key. By default it is a digest of the tool and arguments."""
    skill: str = ""
    intent: str = ""
    repeat: bool = False
    """Ask a person to allow it again, although it was done before."""
    schema_digest: str = ""


def to_message(proposal: Proposal) -> pb.Proposal:
    try:
        arguments = json.dumps(
            proposal.arguments, default=_as_json, allow_nan=False, ensure_ascii=False, separators=(",", ":")
        )
        return pb.Proposal(
            tool=proposal.tool,
            arguments=arguments,
            key=proposal.key,
            skill=proposal.skill,
            intent=proposal.intent,
            repeat=proposal.repeat,
            schema_digest=proposal.schema_digest,
            place=_here(),
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise Denied("invalid_argument", f"the step cannot be shown to the gate: {error}") from error


def _as_json(value: object) -> object:
    """There is no fallback to `repr`, which can hide what a person approves, and differ after a restart."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID | Decimal):
        return str(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if model_dump := getattr(value, "model_dump", None):
        return model_dump(mode="json")
    raise TypeError(f"a `{type(value).__name__}` is not JSON")


def _here() -> pb.Place:
    """Outside a sandbox, the working directory is the workspace."""
    cwd = str(Path.cwd())
    return pb.Place(cwd=cwd, workspace="" if _SANDBOX_DOOR.exists() else cwd, home=os.environ.get("HOME"))
