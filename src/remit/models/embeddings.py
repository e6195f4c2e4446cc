"""Text as vectors, worked out on this computer."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Protocol

from remit.errors import ModelError
from remit.models.hub import download

DEFAULT_SOURCE = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "multilingual"
_MULTILINGUAL_SOURCE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MULTILINGUAL_FILES = [
    "1_Pooling/config.json",
    "config.json",
    "model.safetensors",
    "modules.json",
    "sentence_bert_config.json",
    "special_tokens_map.json",
    "tokenizer_config.json",
    "tokenizer.json",
]
_FILE = "onnx/model_quantized.onnx"
_loading = threading.Lock()


class Embedder(Protocol):
    """What `Knowledge` and `Classifier` need of an embedding model. Implement it to use your own."""

    name: str
    """Identifies the model. Stored vectors are made again when this changes."""

    def embed(self, texts: Sequence[str]) -> Any:
        """Turn texts into vectors.

        Args:
            texts: The texts to embed.

        Returns:
            A NumPy array with one row for each text. Each row is a unit vector.
        """


class LocalEmbedder:
    """A model that reads the first 128 tokens of a text. It is downloaded and loaded on first use.

    Args:
        source: The default is all-MiniLM-L6-v2, a 23 MB English model. "multilingual" is
            paraphrase-multilingual-MiniLM-L12-v2, of 470 MB, which needs sentence-transformers. Or give a
            folder with a copy of either.
    """

    def __init__(self, source: str = DEFAULT_SOURCE) -> None:
        self.name = source

    def embed(self, texts: Sequence[str]) -> Any:
        """Turn texts into vectors.

        Args:
            texts: The texts to embed.

        Returns:
            A NumPy array with one row for each text. Each row is a unit vector.

        Raises:
            ModelError: A package is missing, or the model cannot be downloaded or loaded.
        """
        with _loading:
            embed = _load(self.name)
        import numpy

        clean = [text[:2000].encode(errors="replace").decode() for text in texts]
        return numpy.array(list(embed(clean)), numpy.float32)


@cache
def _load(source: str) -> Callable[[list[str]], Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    has_only_torch_weights = os.path.isfile(f"{source}/modules.json") and not os.path.isfile(
        f"{source}/{_FILE}"
    )
    try:
        return (_load_torch if source == MULTILINGUAL or has_only_torch_weights else _load_onnx)(source)
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(
            f"Cannot load the embedding model {source}: {error}. With no network, use LocalEmbedder(FOLDER)."
        ) from None


def _load_torch(source: str) -> Callable[[list[str]], Any]:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise ModelError("Multilingual embeddings need `pip install sentence-transformers`.") from None
    folder = _download(_MULTILINGUAL_SOURCE, _MULTILINGUAL_FILES) if source == MULTILINGUAL else source
    model = SentenceTransformer(folder, device="cpu", local_files_only=True)
    return partial(model.encode, normalize_embeddings=True, show_progress_bar=False)


def _load_onnx(source: str) -> Callable[[list[str]], Any]:
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
    except ImportError:
        raise ModelError("Local embeddings need fastembed. Run `pip install fastembed`.") from None
    needed = [_FILE, "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
    folder, name = source if os.path.isdir(source) else _download(source, needed), f"remit/{source}"
    if not any(known["model"] == name for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=source), 384, _FILE)
    # One at a time: the quantised model scales by the batch, so a text's vector would depend on others.
    return partial(TextEmbedding(name, specific_model_path=folder, threads=1).embed, batch_size=1)


def _download(source: str, needed: list[str]) -> str:
    """The last of the `needed` files is at the top of the folder."""
    from huggingface_hub import try_to_load_from_cache

    found = [try_to_load_from_cache(source, name) for name in needed]
    if all(isinstance(path, str) for path in found):
        return os.path.dirname(str(found[-1]))
    return str(download(source, needed))
