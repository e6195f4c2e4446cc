"""Versioned documents that agents can search and must cite. This needs the `embeddings` extra."""

try:
    from remit.knowledge.base import Knowledge, Refreshed, VectorStore
    from remit.knowledge.index import Passage
except ImportError as error:
    raise ImportError(
        f"Knowledge needs {error.name}. Run `pip install fastembed pypdf pyyaml beautifulsoup4 lxml mammoth`."
    ) from None

__all__ = ["Knowledge", "Passage", "Refreshed", "VectorStore"]
