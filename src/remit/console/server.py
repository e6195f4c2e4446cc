"""Serving the console, with a worker beside it."""

from remit.integrations._http import listen, serve

__all__ = ["listen", "serve"]
