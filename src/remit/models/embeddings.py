"""Text as vectors, worked out on this computer."""

import os
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any, Protocol

from remit.errors import ModelError
from remit.models.hub import download

DEFAULT_SOURCE = "Xenova/all-MiniLM-L6-v2"
_FILE = "onnx/model_quantized.onnx"
_loading = threading.Lock()


class Embedder(Protocol):
    """Turns texts into vectors."""

    name: str
    """Stored vectors are made again when this changes."""

    def embed(self, texts: Sequence[str]) -> Any:
        """A NumPy array with one row of length 1 for each text."""


class LocalEmbedder:
    """all-MiniLM-L6-v2, a 23 MB English model that reads the first 128 tokens of a text.

    `source` is its Hugging Face id, or a folder with a copy. It is loaded on first use.
    """

    def __init__(self, source: str = DEFAULT_SOURCE) -> None:
        self.name = source

    def embed(self, texts: Sequence[str]) -> Any:
        with _loading:
            model = _load(self.name)
        import numpy

        # One at a time: the quantised model scales by the batch, so a text's vector would depend on others.
        clean = [text[:2000].encode(errors="replace").decode() for text in texts]
        return numpy.array(list(model.embed(clean, batch_size=1)), numpy.float32)


@cache
def _load(source: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
    except ImportError:
        raise ModelError("Local embeddings need fastembed. Run `pip install fastembed`.") from None
    try:
        folder = source if os.path.isdir(source) else _download(source)
        name = f"remit/{source}"
        if not any(known["model"] == name for known in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=source), 384, _FILE)
        return TextEmbedding(name, specific_model_path=folder, threads=1)
    except Exception as error:
        raise ModelError(
            f"Cannot load the embedding model {source}: {error}. With no network, use LocalEmbedder(FOLDER)."
        ) from None


def _download(source: str) -> str:
    from huggingface_hub import try_to_load_from_cache

    needed = [_FILE, "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
    found = [try_to_load_from_cache(source, name) for name in needed]
    if all(isinstance(path, str) for path in found):
        return os.path.dirname(str(found[-1]))
    return str(download(source, needed))
