import subprocess
import sys
from pathlib import Path


def test_a_type_checker_knows_the_output_of_a_composed_step():
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "tests/typing_sample.py"]
    checked = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
