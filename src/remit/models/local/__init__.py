"""An open model that runs on this computer, with no key."""

from remit.models.local.model import LocalModel

__all__ = ["LocalModel"]
