"""NumPy values, data frames and database rows as plain data. They are known by their methods alone."""

from collections.abc import Mapping
from typing import Any


def as_plain_data(value: Any) -> Any:
    """One level of a value that pydantic does not know.

    Raises:
        ValueError: It is none of these.
    """
    library = type(value).__module__.partition(".")[0]
    if library == "numpy" and hasattr(value, "tolist"):
        # `tolist` would turn a time in nanoseconds into a bare number.
        return (value.astype(str) if value.dtype.kind in "mM" else value).tolist()
    if library == "pandas":
        return _from_pandas(value)
    if library == "polars" and hasattr(value, "to_dicts"):
        return value.to_dicts()
    if library == "pyarrow" and hasattr(value, "to_pylist"):
        return value.to_pylist()
    if library == "sqlalchemy" and hasattr(value, "_mapping"):
        return _from_row(list(value._fields), list(value))
    if library in ("sqlite3", "asyncpg") and hasattr(value, "keys"):
        return _from_row(list(value.keys()), list(value))
    if isinstance(value, Mapping):
        return dict(value)
    raise ValueError(f"a {type(value).__name__} cannot be stored as JSON. Give it as plain data.")


def without_foreign(value: Any) -> Any:
    """A copy in which lists and dicts hold plain data in place of these values."""
    if isinstance(value, list):
        return [without_foreign(item) for item in value]
    if isinstance(value, dict):
        return {key: without_foreign(item) for key, item in value.items()}
    try:
        return without_foreign(as_plain_data(value))
    except ValueError:
        return value


def _from_pandas(value: Any) -> Any:
    if type(value).__name__ == "NAType":
        return None
    if hasattr(value, "columns"):
        is_row_numbers = value.index.names == [None] and value.index.dtype.kind == "i"
        frame = value if is_row_numbers else value.reset_index()
        rows = _with_none_for_missing(frame).itertuples(index=False, name=None)
        return [_from_row(list(frame.columns), list(row)) for row in rows]
    if hasattr(value, "to_dict"):
        return _from_row(list(value.index), list(_with_none_for_missing(value)))
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value)


def _with_none_for_missing(table: Any) -> Any:
    return table.astype(object).where(table.notna(), None)


def _from_row(names: list[Any], values: list[Any]) -> dict[str, Any]:
    row = dict(zip(map(str, names), values, strict=True))
    if len(row) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"two values are named {repeated!r}, and JSON would keep one. Rename the other.")
    return row
