"""What the console's and the gateway's files of tokens have in common."""

import tomllib
from pathlib import Path
from typing import Any, TypeGuard

from remit import UsageError
from remit.tables import read_text


def read_tables(path: Path) -> dict[str, dict[str, Any]]:
    """Each table of a TOML file, with its keys in lower case. An entry that is not a table has no keys."""
    try:
        tables = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    return {
        name: {key.lower(): value for key, value in table.items()} if isinstance(table, dict) else {}
        for name, table in tables.items()
    }


def is_a_token(given: object) -> TypeGuard[str]:
    """Whether it is ASCII text with no spaces, as a header needs."""
    return isinstance(given, str) and bool(given) and all("!" <= each <= "~" for each in given)
