"""The SDKs' errors as `ModelError`. The two SDKs raise the same shapes."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from remit.errors import ModelError

_NEVER_SENT = {"ConnectError", "ConnectTimeout", "PoolTimeout", "UnsupportedProtocol", "LocalProtocolError"}
_GATEWAY_TIMEOUTS = {408, 504, 524}
_FINAL = {"invalid_request_error", "insufficient_quota", "authentication_error", "permission_error"}


def translated(name: str, error: Exception, secrets: list[Any]) -> ModelError:
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    if status is None and body is None:
        cause = error.__cause__ or error
        # The text of a protocol error can quote a header, and so a key.
        detail = "" if "Protocol" in type(cause).__name__ else f": {cause}".removesuffix(": ")
        failure = ModelError(
            f"{name} could not be reached, or its reply could not be read ({type(cause).__name__}{detail}).",
            retryable=True,
            billed=type(cause).__name__ not in _NEVER_SENT,
        )
    else:
        failure = reported(name, body or str(error), None if status == 200 else status)
        failure.retry_after = _retry_after(getattr(getattr(error, "response", None), "headers", {}))
    return without(secrets, failure)


def reported(name: str, body: Any, status: int | None = None) -> ModelError:
    """An error that the provider described. With no `status`, it came part-way through a reply."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and isinstance(body.get("error"), dict):
        body = body["error"]
    said = body if isinstance(body, dict) else {"message": body}
    code = status or next(
        (said[key] for key in ("status_code", "code") if isinstance(said.get(key), int)), None
    )
    message = str(said.get("message") or said.get("detail") or said.get("error") or body)
    final = (said.get("type") in _FINAL and code != 429) or said.get("code") == "insufficient_quota"
    return ModelError(
        f"{name} failed{f' with status {code}' if code else ''}: {message}",
        status=code,
        retryable=False if final else None if code else True,
        billed=status is None or status in _GATEWAY_TIMEOUTS,
    )


def without(secrets: list[Any], error: ModelError) -> ModelError:
    """Some servers repeat the key that they were sent."""
    for secret in secrets:
        if isinstance(secret, str) and len(secret.strip()) >= 8:
            error.args = (str(error).replace(secret.strip(), "[key]"),)
    error.args = (str(error)[:2000],)  # only now, so that no key is cut in two and missed
    return error


def credentials(headers: dict[str, Any]) -> list[str]:
    named = [
        value for name, value in headers.items() if re.search("auth|key|token|secret|cookie", name, re.I)
    ]
    return [value.rpartition(" ")[2] for value in named if isinstance(value, str)]


def _retry_after(headers: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return max(0, float(headers.get("retry-after-ms")) / 1000)
    with suppress(TypeError, ValueError):
        return max(0, float(headers.get("retry-after")))
    with suppress(TypeError, ValueError):
        return max(0, parsedate_to_datetime(headers.get("retry-after")).timestamp() - time.time())
    return None
