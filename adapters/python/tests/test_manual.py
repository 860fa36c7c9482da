"""Runs the manual's examples as they are printed."""

import re
import subprocess
import sys
from pathlib import Path

from rig import ROOT, Server
from supervisor import claim


def first_example(page: str) -> str:
    return str(re.findall(r"```python\n(.*?)```", (ROOT / "docs/guides" / page).read_text(), re.DOTALL)[0])


def output_in_a_run(server: Server, program: str, directory: Path) -> tuple[str, list[str]]:
    held = claim(server, server.issue())
    env = {"HOME": str(directory), "PADDOCK_ADDR": server.address, "PADDOCK_TOKEN": held.token}
    output = subprocess.check_output([sys.executable, "-c", program], env=env, cwd=directory, text=True)
    return output, server.states(held.run.id)


def test_the_python_page(server: Server, tmp_path: Path) -> None:
    (tmp_path / "README.md").write_text("Hello")
    assert output_in_a_run(server, first_example("python.md"), tmp_path) == ("Hello\n", ["succeeded"])


def test_the_adapter_written_from_the_protos(server: Server, tmp_path: Path) -> None:
    protos = map(str, (ROOT / "proto").rglob("*.proto"))
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"]
    subprocess.run([*protoc, "--python_out=.", "--grpc_python_out=.", *protos], cwd=tmp_path, check=True)
    # So that these stubs are found, and not the installed package.
    (tmp_path / "paddock/__init__.py").touch()
    assert output_in_a_run(server, first_example("adapters.md"), tmp_path) == ("hello\n\n", ["succeeded"])
