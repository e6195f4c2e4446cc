"""The HTTP API, and the pages on which people decide requests and follow runs."""

try:
    import fastapi as _
    import jinja2 as _  # type: ignore[no-redef]  # noqa: F401, F811
except ImportError as error:
    raise ImportError("The console needs its libraries: pip install fastapi jinja2 uvicorn") from error

from remit.console.access import User
from remit.console.app import create_app

__all__ = ["User", "create_app"]
