"""Agents under `paddock run`."""

import subprocess
import sys
from pathlib import Path

import pytest
from rig import ROOT, Operator


@pytest.fixture
def repo(tmp_path: Path) -> str:
    git = ["git", "-C", str(tmp_path / "repo"), "-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
    (tmp_path / "repo").mkdir()
    subprocess.run([*git, "init", "--quiet"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "-m", "Start"], check=True)
    return str(tmp_path / "repo")


def test_the_example_reviews_a_change(tmp_path: Path, repo: str) -> None:
    operator = Operator(tmp_path)
    operator.env["PATH"] = f"{Path(sys.executable).parent}:{operator.env['PATH']}"
    ended = operator.cli("run", "--repo", repo, "--", str(ROOT / "examples/langgraph_agent.py"))
    assert (ended["preset"], ended["verdict"]) == ("low_trust_review", "request_changes")
    assert operator.states(ended["run_id"]) == ["succeeded", "denied"]
    assert len(operator.cli("issue", "comments", ended["issue_id"])) == 1
