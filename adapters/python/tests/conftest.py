import os
from collections.abc import Iterator

import pytest
from rig import Server, binary

from paddock import Run


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """No test may reach a developer's own server, model provider or tracing service."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PADDOCK_BIN", binary())
        for name in set(os.environ) - {"PADDOCK_BIN"}:
            if name.startswith(("PADDOCK_", "LANGSMITH_", "LANGCHAIN_", "OPENAI_", "OTEL_")):
                patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        patch.setenv("OPENAI_API_KEY", "dummy")
        yield


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    server = Server(tmp_path_factory.mktemp("server"))
    yield server
    server.kill()


@pytest.fixture
def doomed(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """A server that the test may kill."""
    server = Server(tmp_path_factory.mktemp("doomed"))
    yield server
    server.kill()


@pytest.fixture
def run(server: Server) -> Iterator[Run]:
    with server.run() as run:
        yield run
