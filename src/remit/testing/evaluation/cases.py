"""Cases, and the files that hold them."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from remit import Step, UsageError
from remit.engine.values import explain

_ALIASES = {"expected_output": "expected", "expected_answer": "expected"}


@dataclass(frozen=True)
class Case:
    """One input for `evaluate`.

    Attributes:
        input: The step's input.
        expected: The right output, or None if it is not known. Text is compared without regard to case or
            spacing.
        id: The case's name in the results, which must be unique. It defaults to its position, or its line in
            a file.
        context: The run's context, as for `Runtime.run`.
        fields: A file's other columns, for your own checks.
    """

    input: Any
    expected: Any = None
    id: str = ""
    context: Any = None
    fields: dict[str, Any] = field(default_factory=dict)


def read_cases(path: str | os.PathLike[str]) -> dict[str, Case]:
    """By where each is in the file."""
    from remit.tables import read_table

    is_json = Path(path).suffix.lower() in (".jsonl", ".ndjson", ".json")
    rows = _json_lines(path) if is_json else read_table(path, ["input"], _ALIASES).items()
    cases = {}
    for line, row in rows:
        where, fields = f"{path}, line {line}", dict[str, Any](row)
        if fields.get("input", "") == "":
            raise UsageError(f"{where}: there is no input.")
        if not is_json:
            fields = {
                name: cell for name, cell in fields.items() if cell or name not in ("expected", "context")
            }
            if "context" in fields:
                fields["context"] = _parsed(fields["context"], f"{where}: the context")
        own = {name: fields.pop(name, None) for name in ("input", "expected", "context")}
        cases[where] = Case(**own, id=str(fields.pop("id", "")) or f"line {line}", fields=fields)
    return cases


def _json_lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    from remit.tables import read_text

    for line, text in enumerate(read_text(path).split("\n"), 1):
        if text.strip():
            if not isinstance(row := _parsed(text, f"{path}, line {line}"), dict):
                raise UsageError(
                    f'{path}, line {line}: each line is an object, such as {{"input": "Hello"}}.'
                )
            yield line, {_ALIASES.get(key := name.strip().lower(), key): value for name, value in row.items()}


def _parsed(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{what} is not valid JSON: {getattr(error, 'msg', 'it is too deep')}.") from None


def input_for(step: Step[Any, Any], given: Any) -> Any:
    """Text stays text if the step takes that, and is otherwise read as JSON."""
    codec = step._input_codec
    try:
        return codec.adapter.validate_python(given)
    except ValueError as error:
        try:
            return codec.adapter.validate_json(given) if isinstance(given, str) else codec.load(given)
        except (ValueError, TypeError) as second:
            cause = second if isinstance(given, str) and given.startswith(("{", "[")) else error
            raise UsageError(f"The input of {step.name} is not valid: {explain(cause)}") from None
