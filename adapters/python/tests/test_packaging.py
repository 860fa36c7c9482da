import subprocess
import sys
import zipfile
from pathlib import Path


def test_a_wheel_builds_from_the_sdist_alone(tmp_path: Path) -> None:
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", str(tmp_path)]
    subprocess.run([*build, str(Path(__file__).parents[1])], check=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"paddock/py.typed", "paddock/runs/v1/step_service_pb2.pyi"} <= set(archive.namelist())
    check = "import sys, paddock; assert '.whl' in paddock.__file__ and 'langchain' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], env={"PYTHONPATH": str(wheel)}, check=True)
