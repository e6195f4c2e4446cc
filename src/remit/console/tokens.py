"""Who holds each token. They are looked up for every HTTP request, so a change needs no restart."""

import hmac
import logging
from collections.abc import Collection, Mapping
from pathlib import Path

from fastapi import HTTPException

from remit import UsageError
from remit.console.access import User
from remit.integrations._tokens import is_a_token, read_tables


class Tokens:
    """Those of a mapping and those of a file, together.

    Raises:
        UsageError: One of them is not valid now.
    """

    def __init__(self, given: Mapping[str, User], file: Path | None = None) -> None:
        for token, user in given.items():
            if not isinstance(user, User):
                raise UsageError('`tokens` maps each token to a User, such as User("dana", "decide").')
            _check(token, user.name)
        self._given, self._file = given, file
        self._content, self._from_file = b"", dict[str, User]()
        self._problem = ""
        self.barred: Collection[str] = ()
        """They are refused, even if they are added to the file."""
        if file:
            self._from_file, self._content = read_tokens(file), file.read_bytes()
            if not self._from_file:
                raise UsageError(f"{file} names nobody. Add a table such as [dana], with a token and a role.")

    def current(self) -> dict[str, User]:
        if self._file:
            self._read_again(self._file)
        held = {**self._given, **self._from_file}
        return {token: user for token, user in held.items() if token not in self.barred}

    def holder(self, given: str) -> User | None:
        return next((user for token, user in self.current().items() if is_same(given.strip(), token)), None)

    def _read_again(self, file: Path) -> None:
        """A file that has become invalid admits nobody, as the edit may have been to remove someone."""
        try:
            if (content := file.read_bytes()) != self._content:
                self._from_file, self._content = read_tokens(file), content
        except (OSError, UsageError) as error:
            if str(error) != self._problem:
                logging.getLogger("remit").error("Nobody can use the console until this is mended: %s", error)
            self._problem = str(error)
            raise HTTPException(
                503, "The file of tokens cannot be read. The server's log says why."
            ) from None
        self._problem = ""


def read_tokens(path: Path) -> dict[str, User]:
    """A TOML file with a table for each person, holding `token`, `role` and any more fields of `User`."""
    tokens: dict[str, User] = {}
    for name, fields in read_tables(path).items():
        token, role = fields.pop("token", None), fields.pop("role", None)
        if not (isinstance(token, str) and isinstance(role, str)) or fields.keys() - {
            "audiences",
            "restricted",
        }:
            raise UsageError(
                f'{path}: [{name}] takes token = "...", role = "..." and perhaps audiences and restricted.'
            )
        _check(token, name)
        if token in tokens:
            raise UsageError(
                f"{path}: {name} has the same token as {tokens[token].name}. Give each their own."
            )
        tokens[token] = User(name, role.strip().lower(), **fields)  # type: ignore[arg-type]
    return tokens


def is_same(given: str, right: str) -> bool:
    return given.isascii() and hmac.compare_digest(given, right)


def _check(token: object, name: str) -> None:
    if not is_a_token(token):
        raise UsageError(f"The token of {name} must be ASCII text with no spaces.")
