"""`remit new`: a small project to start from."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from remit.cli.failure import Failure
from remit.cli.output import out

_STARTER = Path(__file__).parent.parent / "starter"
_FILES = ("app.py", "test_app.py", "README.md", ".gitignore")


def new(folder: Annotated[Path, Argument(metavar="DIR", help="Where to write it.")]) -> None:
    """Write a small working project, with its tests."""
    if taken := [name for name in _FILES if (folder / name).exists()]:
        raise Failure(f"{folder} already has {', '.join(taken)}, so nothing was written. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        with open(folder / name, "xb") as file:
            file.write((_STARTER / f"{name.lstrip('.')}.txt").read_bytes())
    out.say(f"Wrote {', '.join(_FILES)} in {folder}. Its README has the commands to run.")
