import subprocess
import sys
from pathlib import Path


def test_a_new_project_passes_its_own_tests(cli):
    assert cli("new", "my shop/agents").code == 0
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:schemathesis"]
    tested = subprocess.run(command, cwd="my shop/agents", capture_output=True, text=True)
    assert "2 passed" in tested.stdout, tested.stdout


def test_no_file_is_overwritten(cli):
    Path("app.py").write_text("mine")
    result = cli("new", ".")
    assert result.code == 1 and result.says("already has app.py")
    assert Path("app.py").read_text() == "mine" and not Path("test_app.py").exists()
