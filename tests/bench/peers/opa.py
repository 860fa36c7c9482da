"""OPA deciding over HTTP from data in its memory, with its decision log going to a file."""

from pathlib import Path

import company
from peer import compact, directory, free_ports, installed, request, running


def main() -> None:
    opa, [port] = installed("OPA"), free_ports(1)
    cases = [
        [
            request(
                "POST",
                "/v1/data/containment/allow",
                f'"result":{compact(allowed)}',
                {"input": {"agent": agent, "issue": issue, "action": company.ACTION}},
            )
        ]
        for agent, issue, allowed in company.questions()
    ]
    with directory() as home:
        data = {"agents": company.agents(), "projects": company.projects(), "issues": company.issues()}
        (home / "data.json").write_text(compact(data))
        command = [
            opa,
            "run",
            "--server",
            f"--addr=127.0.0.1:{port}",
            "--skip-version-check",
            "--log-level=error",
            "--optimize-store-for-read-speed",
            "--set=decision_logs.console=true",
            str(Path(__file__).resolve().with_name("containment.rego")),
            "data.json",
        ]
        with running(home, port, command, {}) as peer:
            peer.wait_until("it is healthy", lambda: peer.call("GET", "/health?plugins") == {})
            peer.serve(f"OPA {peer.version([opa, 'version'])}", {"authorize": cases})


if __name__ == "__main__":
    main()
