"""A real server, and the person who operates it."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from paddock import Run, Settings

T = TypeVar("T")

ROOT = Path(__file__).parents[3]
PATIENCE = 30

CATALOG = {
    "tools": [
        {"name": "look", "class": "test", "action": "read"},
        {"name": "fetch", "class": "test", "action": "read", "untrustedOutput": True},
        {"name": "post", "class": "test", "action": "external", "risk": "low"},
        {"name": "send_mail", "class": "test", "action": "external"},
    ],
    "agents": [{"name": "helper"}, {"name": "frugal", "budget": {"perRun": {"steps": 1}}}],
}


def binary() -> str:
    path = os.environ.get("PADDOCK_BIN", "")
    if not Path(path).is_file():
        raise RuntimeError("set PADDOCK_BIN to the path of a built `paddock`")
    return str(Path(path).absolute())


def until(probe: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := probe()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return found


class Operator:
    """Runs the CLI on a data directory of its own."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "PADDOCK_DATA_DIR": str(home / "data")}

    def cli(self, *arguments: str) -> Any:
        command = [binary(), "--json", *arguments]
        done = subprocess.run(command, env=self.env, input="", capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout or "null")

    def apply(self, catalog: object) -> None:
        file = self.home / "catalog.json"
        file.write_text(json.dumps(catalog))
        self.cli("apply", "-f", str(file))

    def issue(self, agent: str = "helper") -> str:
        return str(self.cli("issue", "create", "A task", "--assignee", agent)["id"])

    def statuses(self, issue_id: str) -> list[str]:
        """Those of the issue's runs, without the one that assigning it queued."""
        return [run["status"] for run in self.cli("runs", "list", "--issue", issue_id) if not run["woken"]]

    def steps(self, run_id: str) -> list[Any]:
        return list(self.cli("step", "list", "--run", run_id))

    def states(self, run_id: str) -> list[str]:
        return [step["state"] for step in self.steps(run_id)]

    def answer(self, issue_id: str, verb: str) -> None:
        [card] = until(lambda: self.cli("card", "list", "--issue", issue_id))
        self.cli("card", verb, card["id"])


class Server(Operator):
    def __init__(self, home: Path, *options: str) -> None:
        super().__init__(home)
        self.apply(CATALOG)
        self.keys = {
            agent: self.cli("key", "create", agent, "--agent", agent)["token"]
            for agent in ("helper", "frugal")
        }
        log = home / "serve.log"
        with log.open("w") as output:
            command = [binary(), "serve", "--listen", "127.0.0.1:0", *options]
            self._process = subprocess.Popen(command, env=self.env, stdout=output, stderr=output)
        try:
            self.address = until(lambda: log.read_text().partition("listening on ")[2]).split()[0]
        except BaseException:
            self.kill()
            raise

    def settings(self, agent: str = "helper", **overrides: Any) -> Settings:
        return Settings(**{"address": self.address, "token": self.keys[agent], **overrides})

    def run(self, agent: str = "helper", **options: Any) -> Run:
        return Run(self.issue(agent), self.settings(agent), **options)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    @contextmanager
    def muted(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGSTOP)
        os.waitpid(self._process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)
