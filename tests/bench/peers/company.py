"""The agents, issues and questions that both policy engines are given.

An agent, a project and an issue may each have a boundary. A contained agent may read an issue that is inside
every boundary that is set: under its root, among its issues, or in one of its projects.
"""

from collections.abc import Iterator
from typing import Any

COMPANY = "acme"
ACTION = "issue:read"
AGENTS, CHAINS, DEPTH, PROJECTS = 1000, 2000, 5, 100

Record = dict[str, Any]


def issue_id(chain: int, depth: int) -> str:
    return f"issue-{chain}-{depth}"


def boundary(**scope: object) -> Record:
    return {"boundary": {"company": COMPANY, **scope}}


def agents() -> dict[str, Record]:
    """Each is contained to one chain, from its second issue down."""
    return {f"agent-{n}": {"company": COMPANY} | boundary(root=issue_id(n, 1)) for n in range(AGENTS)}


def projects() -> dict[str, Record]:
    """Every other one has a boundary."""
    return {f"project-{n}": boundary(projects=[f"project-{n}"]) if n % 2 else {} for n in range(PROJECTS)}


def issues() -> dict[str, Record]:
    """The last of each chain has a boundary. A lineage is the issue and its ancestors."""
    made: dict[str, Record] = {}
    for chain in range(CHAINS):
        ids = [issue_id(chain, depth) for depth in range(DEPTH)]
        project = f"project-{chain % PROJECTS}"
        for depth, name in enumerate(ids):
            made[name] = {"company": COMPANY, "project": project, "lineage": ids[: depth + 1]}
        made[ids[-1]] |= boundary(issues=ids[-1:])
    return made


def questions() -> Iterator[tuple[str, str, bool]]:
    """An agent, an issue, and whether the one may read the other."""
    for n, agent in enumerate(agents()):
        yield agent, issue_id(n, 1), True
        yield agent, issue_id(n, DEPTH - 1), True
        yield agent, issue_id(n, 0), False
        yield agent, issue_id(AGENTS + n, DEPTH - 1), False
