"""A model's files: found or downloaded, then quantised once into Remit's cache."""

import errno
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock

from remit.errors import ModelError
from remit.models.hub import download

QUANTISATIONS = ("Q8_0", "Q6K", "Q4K")
"""In the names of mistralrs. The first is the default."""

INSTEAD = (
    "Use another model, or local:PATH with a folder that holds a chat model's config.json, "
    "tokenizer.json and safetensors weights."
)
_WANTED = [
    "config.json",
    "generation_config.json",
    "tokenizer*.json",
    "chat_template.*",
    "model*.safetensors*",
]


def split_quantisation(source: str) -> tuple[str, str]:
    """The model's id or folder, and the quantisation that follows it, as in `NAME@Q6K`."""
    place, at, suffix = source.rpartition("@")
    return (place, suffix.upper()) if at and suffix.upper() in QUANTISATIONS else (source, QUANTISATIONS[0])


def locate(source: str) -> Path:
    """The folder with the model's original files. A Hub model is downloaded unless all of it is cached."""
    folder = Path(source).expanduser()
    if not folder.exists():
        if source.startswith((".", "~")) or folder.is_absolute():
            raise ModelError(f"There is no folder {source}. {INSTEAD}")
        folder = _download(source)
    if missing := _missing(folder):
        raise ModelError(f"{source} is not a model: it has no {', '.join(missing)}. {INSTEAD}")
    return folder.resolve()


def _missing(folder: Path) -> list[str]:
    index = folder / "model.safetensors.index.json"
    weights = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else ["*.safetensors"]
    needed = ["config.json", "tokenizer.json", *set(weights)]
    return [name for name in needed if not any(folder.glob(name))]


def _download(repo: str) -> Path:
    from huggingface_hub import list_repo_tree, snapshot_download

    try:
        folder = Path(snapshot_download(repo, allow_patterns=_WANTED, local_files_only=True))
        if not _missing(folder):
            return folder
    except (OSError, ValueError):
        pass
    try:
        wanted = [f for f in list_repo_tree(repo) if any(fnmatch(f.path, pattern) for pattern in _WANTED)]
        wanted.sort(key=lambda file: getattr(file, "size", 0))  # so that whole weights mean a whole model
        size = sum(getattr(file, "size", 0) for file in wanted)
        print(f"Downloading {repo} ({size / 1e9:.2f} GB). This happens once.", file=sys.stderr)
        return download(repo, [file.path for file in wanted])
    except Exception as error:
        reason = (
            "the disk is full" if _disk_full(error) else str(error).strip().partition("\n")[0].rstrip(".")
        )
        raise ModelError(f"Could not download {repo}: {reason}. {INSTEAD}") from error


def cache_entry(folder: Path, version: str, quantisation: str = QUANTISATIONS[0]) -> Path:
    """Where the quantised copy belongs. Changing a file of the source, or `version`, changes the place."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    root = Path(os.environ.get("REMIT_CACHE") or home / "remit").expanduser()
    files = [
        (f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(folder.iterdir()) if f.is_file()
    ]
    key = hashlib.sha256(json.dumps([str(folder), files, version]).encode()).hexdigest()[:16]
    return root / "models" / f"{quantisation.lower()}-{key}"


def build_once(entry: Path, write: Callable[[Path], None]) -> None:
    """Have `write` fill a folder that becomes `entry` whole or not at all, unless another process has."""
    draft = entry.with_suffix(".partial")
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")):
            if entry.exists():
                return
            shutil.rmtree(draft, ignore_errors=True)  # Left by a process that was killed.
            try:
                draft.mkdir()
                write(draft)
                for path in draft.iterdir():  # Or a power cut could keep the rename and lose the contents.
                    with path.open("rb+") as file:
                        os.fsync(file.fileno())
                draft.rename(entry)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except BaseException as error:
        if not _disk_full(error) and not isinstance(error, OSError):
            raise
        reason = "the disk is full" if _disk_full(error) else error
        raise ModelError(
            f"Could not save the quantised model in {entry.parent}: {reason}. "
            "Set REMIT_CACHE to a writable folder with room for it."
        ) from error


def _disk_full(error: BaseException) -> bool:
    # mistralrs reports the operating system's errors only as text.
    return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))
