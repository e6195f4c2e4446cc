"""Downloads from the Hugging Face Hub."""

from collections.abc import Iterable
from pathlib import Path


def download(repo: str, names: Iterable[str]) -> Path:
    """The folder in the Hugging Face cache that holds these files of a model.

    Each is fetched by name, as some mirrors of the Hub cannot list a commit, which `snapshot_download` needs.

    Raises:
        OSError: A download failed, or the model changed in the middle.
    """
    from huggingface_hub import hf_hub_download

    folders = {Path(hf_hub_download(repo, name)).parents[name.count("/")] for name in names}
    if len(folders) != 1:
        raise OSError("it has none of the files, or it changed during the download")
    return folders.pop()
