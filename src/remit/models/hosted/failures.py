"""The SDKs' errors as `ModelError`. The two SDKs raise the same shapes."""

import json
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from remit.errors import ModelError
from remit.models.messages import ToolCall
from remit.models.usage import Usage

_NEVER_SENT = {"ConnectError", "ConnectTimeout", "PoolTimeout", "UnsupportedProtocol", "LocalProtocolError"}
_GATEWAY_TIMEOUTS = {408, 504, 524}
_FINAL = {"invalid_request_error", "insufficient_quota", "authentication_error", "permission_error"}
_OUT_OF_MONEY = re.compile("insufficient_quota|credit_balance|billing_|spend_limit")
_TOO_LONG = {"context_length_exceeded", "exceed_context_size_error", "request_too_large"}


def translated(name: str, error: Exception, secrets: list[Any]) -> ModelError:
    status, body = getattr(error, "status_code", None), getattr(error, "body", None)
    if _lacks_credentials(error):
        failure = ModelError(f"{name} could not sign in to its cloud: {error}{_extra_for(name, error)}")
    elif status is None and body is None:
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
        headers = getattr(getattr(error, "response", None), "headers", {})
        failure.retry_after = _retry_after(headers)
        if (told := headers.get("x-should-retry")) in ("true", "false"):
            failure.retryable = told == "true"
    return without(secrets, failure)


def _lacks_credentials(error: Exception) -> bool:
    """The cloud clients sign a request before they send it, and let these errors through as they are."""
    signer_failed = type(error).__module__.startswith(("botocore", "google.auth"))
    sdk_gave_up = type(error) is RuntimeError and re.search("credentials|google.auth|project_id", str(error))
    return bool(signer_failed or sdk_gave_up or isinstance(error, ImportError))


def _extra_for(name: str, error: Exception) -> str:
    needed = {"bedrock": "boto3", "vertex": "google-auth[requests]"}.get(name.partition(":")[0])
    return f". Run `pip install '{needed}'`." if needed and isinstance(error, ImportError) else ""


def refused_call(error: Exception, secrets: list[Any]) -> ToolCall | None:
    """Groq answers a malformed call with an error. It becomes a call that no tool would take."""
    body = getattr(error, "body", None)
    said = body.get("error", body) if isinstance(body, dict) else None
    if not (isinstance(said, dict) and said.get("code") == "tool_use_failed"):
        return None
    written = str(said.get("failed_generation") or "")
    name = re.search(r'(?:"name":\s*"|<function=)([\w-]{1,64})', written)
    why = without(secrets, ModelError(f"(refused by the provider: {said.get('message')})"))
    return ToolCall("", name[1] if name else "unknown", str(why))


def unparsed_call(name: str, host: str, usage: Usage | None) -> ModelError:
    return ModelError(
        f"{name} wrote a tool call, and the server at {host} passed it on as text, so it was not run. "
        "The server lacks a tool call parser for this model. Start llama.cpp with --jinja and a chat "
        "template that has tools, or vLLM with --enable-auto-tool-choice and --tool-call-parser.",
        billed=True,
        usage=usage,
    )


def unknown_stop(name: str, reason: Any, usage: Usage | None, *, retryable: bool = False) -> ModelError:
    message = f"{name} stopped for the reason {reason!r}, so its reply is not used."
    return ModelError(message, retryable=retryable, billed=True, usage=usage, too_long=False)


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
    if cause := _part(said, "metadata").get("raw"):  # OpenRouter's own message says nothing
        message += f": {cause if isinstance(cause, str) else json.dumps(cause)}"
    if isinstance(said.get("n_ctx"), int):
        message += f" The maximum context length is {said['n_ctx']} tokens."
    labels = [
        str(each) for each in (said.get("type"), said.get("code"), _part(said, "details").get("error_code"))
    ]
    final = (labels[0] in _FINAL and code != 429) or any(map(_OUT_OF_MONEY.search, labels))
    return ModelError(
        f"{name} failed{f' with status {code}' if code else ''}: {message}",
        status=code,
        retryable=False if final else None if code else True,
        too_long=True if _TOO_LONG.intersection(labels) else None,
        billed=status is None or status in _GATEWAY_TIMEOUTS,
    )


def _part(said: dict[str, Any], name: str) -> dict[str, Any]:
    return said[name] if isinstance(said.get(name), dict) else {}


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
