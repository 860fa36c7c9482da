"""Cerbos deciding over gRPC from what each request tells it, with its decision log going to a file."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import company
from peer import Case, compact, directory, free_ports, installed, running

# The npm package has no .proto files. The field numbers below are those of cerbos.request.v1,
# cerbos.engine.v1 and google.protobuf.Value, and the effects are those of cerbos.effect.v1.
ALLOW, DENY = 1, 2


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, content: str | bytes) -> bytes:
    encoded = content.encode() if isinstance(content, str) else content
    return varint(number << 3 | 2) + varint(len(encoded)) + encoded


def value(content: object) -> bytes:
    match content:
        case str():
            return field(3, content)
        case dict():
            return field(5, entries(1, content))
        case list():
            return field(6, b"".join(field(1, value(item)) for item in content))
    raise TypeError(f"cannot encode {content!r}")


def entries(number: int, content: Mapping[str, object]) -> bytes:
    return b"".join(field(number, field(1, key) + field(2, value(item))) for key, item in content.items())


def cases() -> Iterator[Case]:
    agents, projects, issues = company.agents(), company.projects(), company.issues()
    for agent_id, issue_id, allowed in company.questions():
        agent, issue = agents[agent_id], issues[issue_id]
        holders = agent, projects[issue["project"]], issue
        facts = {key: issue[key] for key in ("company", "project", "lineage")}
        facts["boundaries"] = [holder["boundary"] for holder in holders if "boundary" in holder]
        principal = field(1, agent_id) + field(3, "contained") + entries(4, {"company": agent["company"]})
        resource = field(1, "issue") + field(3, issue_id) + entries(4, facts)
        message = field(3, principal) + field(4, field(1, company.ACTION) + field(2, resource))
        # The entry for this action, in the response's map from actions to effects.
        verdict = field(1, company.ACTION) + varint(2 << 3) + varint(ALLOW if allowed else DENY)
        yield [
            {
                "method": "POST",
                "path": "/cerbos.svc.v1.CerbosService/CheckResources",
                "headers": {"content-type": "application/grpc", "te": "trailers"},
                "body_hex": (b"\0" + len(message).to_bytes(4, "big") + message).hex(),
                "expect_hex": verdict.hex(),
            }
        ]


def main() -> None:
    cerbos, [port, http_port] = installed("CERBOS"), free_ports(2)
    with directory() as home:
        policies = home / "policies"
        policies.mkdir()
        shutil.copy(Path(__file__).with_name("containment.yaml"), policies)
        config = {
            "server": {
                "grpcListenAddr": f"127.0.0.1:{port}",
                "httpListenAddr": f"127.0.0.1:{http_port}",
                "metricsEnabled": False,
            },
            "storage": {"driver": "disk", "disk": {"directory": str(policies), "watchForChanges": False}},
            "audit": {
                "enabled": True,
                # One line for each decision, as OPA writes. The access log would add a second.
                "accessLogsEnabled": False,
                "decisionLogsEnabled": True,
                "backend": "file",
                "file": {"path": str(home / "audit.log")},
            },
            "telemetry": {"disabled": True},
        }
        (home / "config.yaml").write_text(compact(config))
        command = [cerbos, "server", "--config=config.yaml", "--log-level=error"]
        with running(home, port, command, {"CERBOS_NO_TELEMETRY": "1"}) as peer:
            name = f"Cerbos {peer.version([cerbos, '--version'])}"
            peer.serve(name, {"authorize": list(cases())}, http2=True)


if __name__ == "__main__":
    main()
