"""Images and PDFs as part of a model's input."""

import base64
import io
import mimetypes
import os
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from remit.errors import UsageError
from remit.models.deferred import Deferred

PDF = "application/pdf"
IMAGE_TOKENS = 6_000
PAGE_TOKENS = 10_000


class File(Deferred, frozen=True):  # type: ignore[misc]
    """An image or PDF for a model to read. Make one with `from_path` or `from_bytes`."""

    kind: Literal["remit.file"] = "remit.file"
    """Marks the value as a file in JSON."""
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"]
    """The file's format."""
    data: str = Field(repr=False)
    """Its content in base64."""
    name: str = "file"
    """Its name, which some providers show to the model."""
    tokens: int = Field(gt=0)
    """How many input tokens a budget reserves for it."""

    @classmethod
    def from_bytes(
        cls, content: bytes, media_type: str, *, name: str = "file", tokens: int | None = None
    ) -> Self:
        """Make a file from its content.

        Args:
            content: The bytes of the image or PDF.
            media_type: "image/png", "image/jpeg", "image/gif", "image/webp" or "application/pdf".
            name: The file's name.
            tokens: How many input tokens a budget reserves for it. The default is 6,000 for an image, and
                10,000 for each page of a PDF.

        Returns:
            The file.

        Raises:
            UsageError: A PDF's pages cannot be counted, `tokens` is below 1, or the format is not one of
                those above.
        """
        if tokens is None:
            tokens = _pages(content, name) * PAGE_TOKENS if media_type == PDF else IMAGE_TOKENS
        if not (isinstance(tokens, int) and tokens > 0):
            raise UsageError(f"{name} needs at least one page, or `tokens` of 1 or more, not {tokens!r}.")
        fields = {
            "media_type": media_type,
            "data": base64.b64encode(content).decode(),
            "name": name,
            "tokens": tokens,
        }
        try:
            return cls.model_validate(fields)
        except ValueError:
            raise UsageError(
                f"{name} is {media_type}. A model reads PNG, JPEG, GIF, WebP and PDF. "
                "Convert the file, or pass its text instead."
            ) from None

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], *, tokens: int | None = None) -> Self:
        """Read a file from disk. Call this before a run or in a tool, and not in workflow code.

        Args:
            path: A PNG, JPEG, GIF, WebP or PDF file. Its extension gives the format.
            tokens: How many input tokens a budget reserves for it. The default is 6,000 for an image, and
                10,000 for each page of a PDF.

        Returns:
            The file, named after the last part of the path.

        Raises:
            OSError: The file cannot be read.
            UsageError: A PDF's pages cannot be counted, `tokens` is below 1, or the format is not one of
                those above.
        """
        path = Path(path)
        known = "image/webp" if path.suffix.lower() == ".webp" else mimetypes.guess_type(path)[0]
        return cls.from_bytes(path.read_bytes(), known or "of an unknown type", name=path.name, tokens=tokens)

    @property
    def url(self) -> str:
        """The content as a `data:` URL."""
        return f"data:{self.media_type};base64,{self.data}"


def _pages(content: bytes, name: str) -> int:
    try:
        from pypdf import PdfReader
    except ImportError:
        raise UsageError("To count a PDF's pages, run `pip install pypdf`. Or pass `tokens`.") from None
    try:
        return len(PdfReader(io.BytesIO(content)).pages)
    except Exception as error:
        raise UsageError(f"{name} is not a readable PDF: {error}") from None
