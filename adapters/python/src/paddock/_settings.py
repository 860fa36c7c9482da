"""Where the server is, and how to reach it."""

import os
from dataclasses import dataclass, field

from ._errors import BadSettings


def _plaintext_from_environment() -> bool:
    value = os.environ.get("PADDOCK_PLAINTEXT", "")
    if value not in ("", "true", "false"):
        raise BadSettings("PADDOCK_PLAINTEXT must be `true` or `false`")
    return value == "true"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What is left out comes from the variables that the CLI reads."""

    address: str = field(default_factory=lambda: os.environ.get("PADDOCK_ADDR", ""))
    token: str = field(default_factory=lambda: os.environ.get("PADDOCK_TOKEN", ""), repr=False)
    tls_ca: str = field(default_factory=lambda: os.environ.get("PADDOCK_TLS_CA", ""))
    plaintext: bool = field(default_factory=_plaintext_from_environment)
    timeout: float = 10.0
    """The seconds that one call may take, with its retries. Waiting for a person is extra."""

    def __post_init__(self) -> None:
        if not self.address:
            raise BadSettings("there is no server address: start under `paddock run`, or set PADDOCK_ADDR")
        if not self.token:
            raise BadSettings("there is no token: set PADDOCK_TOKEN", "credential_missing")
        # gRPC would put a token that is no legal header into its error.
        if not (self.token.isascii() and self.token.isprintable()):
            raise BadSettings("the token has a line break or another stray character", "credential_invalid")
        if not self.timeout > 0:
            raise BadSettings("the timeout must be more than zero")
