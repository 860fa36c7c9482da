"""Starts a peer, seeds it over HTTP, and tells the load generator what to send it.

A script prints one line of JSON when its peer is ready, and stops the peer when its own stdin closes. In that
line, each job is a list of cases, and a case is a list of requests that are sent in order and timed as one.
"""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Request = dict[str, Any]
Case = list[Request]

START_SECONDS = 300
STOP_SECONDS = 15


class Refused(Exception):
    """The peer answered with a status other than 2xx."""


def installed(name: str) -> str:
    variable = f"PADDOCK_PEERS_{name}"
    return os.environ.get(variable) or sys.exit(f"{variable} is not set: run install_peers from install.sh")


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def request(method: str, path: str, expect: str, body: object = None, token: str = "") -> Request:
    """A request for the load generator, whose response must contain `expect`."""
    text = "" if body is None else compact(body)
    return {"method": method, "path": path, "headers": headers(text, token), "body": text, "expect": expect}


def headers(body: str, token: str) -> dict[str, str]:
    content = {"content-type": "application/json"} if body else {}
    return content | ({"authorization": f"Bearer {token}"} if token else {})


@contextmanager
def directory() -> Iterator[Path]:
    """A temporary directory. From here on, SIGTERM unwinds the script, so that it still cleans up."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="paddock-peer-") as name:
        yield Path(name)


@dataclass
class Peer:
    process: subprocess.Popen[bytes]
    address: str
    environment: dict[str, str]

    def call(self, method: str, path: str, body: object = None, token: str = "") -> Any:
        text = "" if body is None else compact(body)
        with closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            connection.request(method, path, text.encode(), headers(text, token))
            response = connection.getresponse()
            answer = response.read()
        if response.status // 100 != 2:
            raise Refused(f"{method} {path}: {response.status} {answer.decode(errors='replace')}")
        return json.loads(answer or "null")

    def wait_until(self, what: str, ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + START_SECONDS
        last = "not yet"
        while time.monotonic() < deadline:
            if self.process.poll() is not None:
                raise RuntimeError(f"the peer exited with {self.process.returncode} before {what}")
            try:
                if ready():
                    return
            except (OSError, Refused) as error:
                last = str(error)
            time.sleep(0.1)
        raise TimeoutError(f"gave up waiting until {what}: {last}")

    def wait_until_listening(self) -> None:
        def listening() -> bool:
            with closing(http.client.HTTPConnection(self.address)) as connection:
                connection.connect()
            return True

        self.wait_until("it listens", listening)

    def version(self, command: list[str], after: str = "") -> str:
        """The first version number that a command prints, or the first that follows `after`."""
        printed = subprocess.check_output(command, env=self.environment, stdin=subprocess.DEVNULL, text=True)
        found = re.search(re.escape(after) + r"(\d+\.\d+\.\d+)", printed)
        if not found:
            raise RuntimeError(f"no version in {printed!r}")
        return found[1]

    def announce(self, name: str, jobs: Mapping[str, list[Case]], http2: bool = False) -> None:
        line = {"peer": name, "pid": self.process.pid, "address": self.address, "http2": http2, "jobs": jobs}
        print(compact(line), flush=True)

    def serve(self, name: str, jobs: Mapping[str, list[Case]], http2: bool = False) -> None:
        self.announce(name, jobs, http2)
        sys.stdin.read()


@contextmanager
def running(home: Path, port: int, command: list[str], settings: Mapping[str, str]) -> Iterator[Peer]:
    """Runs a peer with none of our environment. Its output goes to a file, whose end is shown on failure."""
    environment = {"HOME": str(home), "TMPDIR": str(home), "PATH": os.defpath, **settings}
    log = home / "output.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=home, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        peer = Peer(process, f"127.0.0.1:{port}", environment)
        peer.wait_until_listening()
        yield peer
    except Exception:
        with log.open("rb") as written:
            written.seek(max(0, log.stat().st_size - 4000))
            print(written.read().decode(errors="replace"), file=sys.stderr)
        raise
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        process.kill()
        process.wait()
