import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "tests" / "typing_sample.py"


def check(*command):
    checked = subprocess.run([sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_a_type_checker_knows_the_output_of_a_composed_step():
    check("mypy", "--strict", "--follow-imports=silent", SAMPLE)


def test_pyright_agrees(tmp_path, monkeypatch):
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # or it asks the package index for a newer one
    (tmp_path / "sample.py").write_text(SAMPLE.read_text())
    settings = {"extraPaths": [str(ROOT / "src")], "reportUnnecessaryTypeIgnoreComment": "error"}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    check("pyright", "--project", tmp_path, "--pythonpath", sys.executable)
