"""`remit new`: a small project to start from."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from remit.cli.failure import Failure
from remit.cli.output import out

_STARTER = Path(__file__).parent.parent / "starter"


def new(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="The folder to write it in. No file is overwritten.")
    ],
    gateway: Annotated[
        bool,
        Option(
            "--gateway", help="Write an MCP gateway, to guard the tools of an agent that you already have."
        ),
    ] = False,
) -> None:
    """Write a small working project, with its tests."""
    if gateway:
        files = {name: _template(f"gateway/{name}") for name in ("gateway.py", "README.md")}
        files["mcp.json"] = _client_configuration(folder.resolve())
    else:
        files = {name: _template(name) for name in ("app.py", "test_app.py", "README.md")}
    files[".gitignore"] = _template("gitignore")
    if taken := [name for name in files if (folder / name).exists()]:
        raise Failure(f"{folder} already has {', '.join(taken)}, so nothing was written. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with open(folder / name, "xb") as file:
            file.write(content)
    out.say(f"Wrote {', '.join(files)} in {folder}. Its README has the commands to run.")


def _template(name: str) -> bytes:
    return (_STARTER / f"{name}.txt").read_bytes()


def _client_configuration(folder: Path) -> bytes:
    """A desktop client starts its servers in a folder and with a PATH of its own."""
    arguments = ["-m", "remit", "mcp", "--app", "gateway:runtime"]
    server = {"command": sys.executable, "args": arguments, "env": {"PYTHONPATH": str(folder)}}
    return json.dumps({"mcpServers": {"remit": server}}, indent=2).encode() + b"\n"
