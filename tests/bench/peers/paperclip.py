"""Paperclip on a database of its own in PADDOCK_TEST_POSTGRES, called with the tokens of live runs."""

import json
import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from peer import Case, Peer, Refused, directory, free_ports, installed, request, running

# Of each kind. Paperclip does not let a low-trust run make a card, so standard runs do that.
RUNS = 16
# The agent hands over its token, and then lives as long as the server does.
AGENT = 'printf %s "$PAPERCLIP_API_KEY" >"$1.part" && mv "$1.part" "$1" && exec tail --pid=$PPID -f /dev/null'
SETTINGS = {
    "NODE_ENV": "production",
    "SERVE_UI": "false",
    "DATABASE_POOL_MAX": "80",
    "PAPERCLIP_BIND": "loopback",
    "PAPERCLIP_MIGRATION_AUTO_APPLY": "true",
    "PAPERCLIP_DB_BACKUP_ENABLED": "false",
    "PAPERCLIP_DISABLE_PLUGIN_AUTOBUILD": "1",
    "PAPERCLIP_TELEMETRY_DISABLED": "1",
    "PAPERCLIP_UPDATE_CHECK": "0",
    "PAPERCLIP_ANNOUNCEMENTS_ENABLED": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@dataclass
class Run:
    agent: str
    issue: str
    token: str

    @property
    def path(self) -> str:
        return f"/api/issues/{self.issue}"


def sql(url: str, statement: str) -> None:
    command = [installed("PSQL"), "--no-psqlrc", "--quiet", "--command", statement, url]
    subprocess.run(command, env={}, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)


@contextmanager
def database() -> Iterator[str]:
    server, name = os.environ["PADDOCK_TEST_POSTGRES"], f"paperclip_{secrets.token_hex(4)}"
    sql(f"{server}/postgres", f"CREATE DATABASE {name}")
    try:
        yield f"{server}/{name}"
    finally:
        sql(f"{server}/postgres", f"DROP DATABASE {name} WITH (FORCE)")


def start_run(peer: Peer, company: str, workspace: Path) -> Run:
    """Assigning an issue wakes its agent. A call with no token is the board's."""
    workspace.mkdir()
    token = workspace / "token"
    config = {"command": "/bin/sh", "args": ["-c", AGENT, "agent", str(token)], "cwd": str(workspace)}
    hire = {"name": workspace.name, "adapterType": "process", "adapterConfig": config}
    agent = peer.call("POST", f"/api/companies/{company}/agents", hire)["id"]
    work = {"title": f"Work for {workspace.name}", "status": "todo", "assigneeAgentId": agent}
    issue = peer.call("POST", f"/api/companies/{company}/issues", work)["id"]
    peer.wait_until(f"{workspace.name} runs", token.exists)
    return Run(agent, issue, token.read_text())


def contain(peer: Peer, company: str, run: Run, outside: Run) -> None:
    """A low-trust run cannot start without a sandbox plugin, so a standard one is narrowed as it runs."""
    preset = "low_trust_review"
    boundary = {"mode": preset, "companyId": company, "rootIssueId": run.issue}
    permissions = {
        "canCreateAgents": False,
        "canAssignTasks": False,
        "trustPreset": preset,
        "authorizationPolicy": {"trustBoundary": boundary},
    }
    peer.call("PATCH", f"/api/agents/{run.agent}/permissions", permissions)
    try:
        peer.call("GET", outside.path, token=run.token)
    except Refused:
        return
    raise RuntimeError("a low-trust run read an issue outside its boundary")


def issue_read(run: Run) -> Case:
    return [request("GET", run.path, f'"id":"{run.issue}"', token=run.token)]


def comment(run: Run) -> Case:
    body = {"body": "A finding."}
    return [request("POST", f"{run.path}/comments", '"body":"A finding."', body, run.token)]


def card(run: Run) -> Case:
    # A plain confirmation expires the agent's pending one on that issue, so two callers that picked the same
    # case would fail each other. One with a checkbox does not.
    payload = {"version": 1, "prompt": "Go?", "options": [{"id": "go", "label": "Go"}]}
    ask = {"kind": "request_checkbox_confirmation", "continuationPolicy": "none", "payload": payload}
    cards = f"{run.path}/interactions"
    return [
        request("POST", cards, '"status":"pending"', ask, run.token),
        request("POST", cards + "/{id}/accept", '"status":"accepted"', {"selectedOptionIds": ["go"]}),
    ]


def seed(peer: Peer, home: Path) -> dict[str, list[Case]]:
    company = peer.call("POST", "/api/companies", {"name": "Acme"})["id"]
    leads = [start_run(peer, company, home / f"lead-{n}") for n in range(RUNS)]
    reviewers = [start_run(peer, company, home / f"reviewer-{n}") for n in range(RUNS)]
    for reviewer, lead in zip(reviewers, leads, strict=True):
        contain(peer, company, reviewer, outside=lead)
    return {
        "issue_read": [issue_read(run) for run in reviewers],
        "comment": [comment(run) for run in reviewers],
        "card": [card(run) for run in leads],
    }


def main() -> None:
    package, [port] = Path(installed("PAPERCLIP")), free_ports(1)
    version = json.loads((package / "package.json").read_text())["version"]
    command = [installed("NODE"), str(package / "dist/index.js")]
    with directory() as home, database() as url:
        own = {"PORT": str(port), "DATABASE_URL": url, "PAPERCLIP_AGENT_JWT_SECRET": secrets.token_hex(32)}
        with running(home, port, command, SETTINGS | own) as peer:
            peer.wait_until("it is healthy", lambda: peer.call("GET", "/api/health")["status"] == "ok")
            jobs = seed(peer, home)
            sql(url, "ANALYZE")
            peer.serve(f"Paperclip {version}", jobs)


if __name__ == "__main__":
    main()
