"""The shop's database. It stands for the systems that a real desk would call, and knows nothing of agents."""

import hashlib
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from remit import StoreError, ToolError, UsageError
from remit.knowledge import Knowledge
from remit.tables import parse_amount
from remit.technova import sheets
from remit.technova.records import Order, Payout, Policy, Shipment, Ticket

APPLICATION_ID = 0x544E5631  # marks a SQLite file as a shop
LIMITS = {"window_days", "approval_over"}
TABLES = (
    "orders (id TEXT PRIMARY KEY, customer TEXT, item TEXT, paid TEXT)",
    "shipments (order_id TEXT PRIMARY KEY, item, status, days_since_delivery, delivered_on, damage,"
    " signed_for)",
    "stock (item TEXT PRIMARY KEY, units INTEGER CHECK (units >= 0))",
    "source (folder TEXT, hash TEXT)",
    "payouts (order_id TEXT UNIQUE, customer TEXT, kind TEXT, amount TEXT, key TEXT UNIQUE)",
    "tickets (id INTEGER PRIMARY KEY, customer TEXT, team TEXT, text TEXT, key TEXT UNIQUE)",
)


class Shop:
    """TechNova's orders, shipments, stock, payouts and tickets. Pass one to `Runtime` as `deps`.

    Args:
        path: The shop's SQLite file, which threads and processes may share. It is created if it does not
            exist.
        data: A folder like the one that `export_data` writes. A new shop is filled from it, or from the
            sample if this is None. An existing shop takes in whatever has changed there, and keeps its
            payouts and tickets.

    Attributes:
        policies: The shop's policies, as a `Knowledge`.
        manual: Its product manual as a `Knowledge`, or None if its data has no folder `manual`.

    Raises:
        StoreError: The file cannot be opened, or is some other database.
        UsageError: A file in `data` is missing or not valid.
    """

    def __init__(self, path: str | os.PathLike[str], data: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path).absolute()
        folder = Path(data).absolute() if data else None
        tables = sheets.read_shop(folder) if folder else None
        try:
            if os.fspath(path) == ":memory:":
                raise ValueError("a shop needs a file")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self._transaction() as db:
                if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    _create(db)
                    tables = tables or sheets.read_shop(sheets.SAMPLE)
                if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                    raise ValueError("it is some other database")
                if tables:
                    _fill(db, tables, folder)
                [(source,)] = db.execute("SELECT folder FROM source")
        except (OSError, ValueError, sqlite3.Error) as error:
            raise StoreError(f"Cannot open the shop at {path}: {error}. Give another path.") from error
        self.policies = Knowledge(Path(source or sheets.SAMPLE, "policies"), limit=20)
        manual = Path(source or sheets.SAMPLE, "manual")
        self.manual = Knowledge(manual, limit=2) if manual.is_dir() else None
        self.policies.refresh()
        for name, fields in {each.document: each.metadata for each in self.policies.passages()}.items():
            _check_limits(name, fields)
        self.policy("")  # a bad limit is found now, and not in the middle of a claim

    def order(self, order_id: str, customer: str) -> Order | None:
        """Look up one of a customer's orders.

        Args:
            order_id: The order's number.
            customer: The customer's id.

        Returns:
            The order, or None if it does not exist or is another customer's.
        """
        rows = self._rows(
            "SELECT orders.*, kind AS settled_by FROM orders LEFT JOIN payouts ON order_id = id"
            " WHERE id = ? AND orders.customer = ?",
            order_id,
            customer,
        )
        return Order(**rows[0]) if rows else None

    def items(self, customer: str) -> dict[str, str]:
        """List what a customer has ordered.

        Args:
            customer: The customer's id.

        Returns:
            The item of each of their orders, by the order's number.
        """
        return {
            row["id"]: row["item"] for row in self._rows("SELECT * FROM orders WHERE customer = ?", customer)
        }

    def customers(self) -> list[str]:
        """List the customers.

        Returns:
            The id of each customer who has an order.
        """
        return [row["customer"] for row in self._rows("SELECT DISTINCT customer FROM orders ORDER BY rowid")]

    def shipment(self, order_id: str) -> Shipment | None:
        """Look up the carrier's record of an order.

        Args:
            order_id: The order's number.

        Returns:
            The shipment, or None if there is no record.
        """
        rows = self._rows("SELECT * FROM shipments WHERE order_id = ?", order_id)
        if rows and (day := rows[0]["delivered_on"]):
            rows[0]["days_since_delivery"] = (date.today() - date.fromisoformat(day)).days
        return Shipment(**rows[0]) if rows else None

    def stock(self, item: str) -> int | None:
        """Look up how many of an item are in stock.

        Args:
            item: The item's name, in lower case.

        Returns:
            The number of units, or None if the item is not listed.
        """
        rows = self._rows("SELECT units FROM stock WHERE item = ?", item)
        return rows[0]["units"] if rows else None

    def policy(self, item: str) -> Policy | None:
        """Find the refund policy in force that covers an item, and whose limits code can read.

        Args:
            item: The item's name, in lower case.

        Returns:
            The policy, or None unless there is exactly one.

        Raises:
            UsageError: A limit in the policy's front matter is not valid.
        """
        found = [
            passage
            for passage in self.policies.find("Refund or replacement of an order that arrived damaged")
            if passage.metadata.keys() >= LIMITS
            and item not in re.split(r"\s*[,;]\s*", passage.metadata.get("excludes", "-").lower())
        ]
        if len({passage.document for passage in found}) != 1:
            return None
        first = found[0]
        try:
            return Policy(
                version=first.version or "1",
                effective=first.effective,
                window_days=sheets.count(first.metadata["window_days"]),
                approval_over=Decimal(str(parse_amount(first.metadata["approval_over"])).removesuffix(".00")),
                text="\n".join(f"{passage.text} [{passage.id}]" for passage in found),
            )
        except ValueError as error:
            raise UsageError(f"In the front matter of the policy {first.document}, {error}.") from None

    def payouts(self) -> list[Payout]:
        """List the payouts.

        Returns:
            Every refund and replacement, oldest first.
        """
        return [Payout(**row) for row in self._rows("SELECT * FROM payouts ORDER BY rowid")]

    def payout_for(self, order_id: str) -> Payout | None:
        """Look up the payout that settled an order.

        Args:
            order_id: The order's number.

        Returns:
            The refund or replacement, or None if the order has had neither.
        """
        rows = self._rows("SELECT * FROM payouts WHERE order_id = ?", order_id)
        return Payout(**rows[0]) if rows else None

    def payout(self, key: str) -> Payout | None:
        """Look up a payout by its idempotency key, to find out whether a write happened.

        Args:
            key: The key that was given to `pay`.

        Returns:
            The payout, or None if none was recorded under that key.
        """
        rows = self._rows("SELECT * FROM payouts WHERE key = ?", key)
        return Payout(**rows[0]) if rows else None

    def pay(self, payout: Payout, key: str) -> Payout:
        """Record a refund or a replacement. A replacement takes a unit from stock.

        Args:
            payout: What to record.
            key: The idempotency key, by which `payout` finds it.

        Returns:
            The same payout.

        Raises:
            ToolError: The order is already settled, the key is already used, or the item is out of stock.
        """
        try:
            with self._transaction() as db:
                _insert(db, "payouts", payout.model_dump(mode="json") | {"key": key})
                if payout.kind == "replacement":
                    item = "SELECT item FROM orders WHERE id = ?"
                    db.execute(f"UPDATE stock SET units = units - 1 WHERE item = ({item})", [payout.order_id])
        except sqlite3.IntegrityError as error:
            raise ToolError(f"Order {payout.order_id} is already settled, or out of stock.") from error
        return payout

    def tickets(self) -> list[Ticket]:
        """List the tickets.

        Returns:
            Every ticket, oldest first.
        """
        return [Ticket(**row) for row in self._rows("SELECT * FROM tickets ORDER BY id")]

    def open_ticket(self, customer: str, team: str, text: str, key: str) -> Ticket:
        """Put a case in a team's queue.

        Args:
            customer: The customer's id.
            team: The team that is to handle it.
            text: What the team is told.
            key: The idempotency key.

        Returns:
            The new ticket, or the one that was already opened with this key.
        """
        self._rows("INSERT OR IGNORE INTO tickets VALUES (NULL, ?, ?, ?, ?)", customer, team, text, key)
        return Ticket(**self._rows("SELECT * FROM tickets WHERE key = ?", key)[0])

    def _rows(self, query: str, *values: str) -> list[dict[str, Any]]:
        with self._connect() as db:
            return [dict(row) for row in db.execute(query, values)]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._connect() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def _connect(self) -> closing[sqlite3.Connection]:
        db = sqlite3.connect(self.path, timeout=30, isolation_level=None)
        db.row_factory = sqlite3.Row
        return closing(db)


def _check_limits(policy: str, fields: dict[str, str]) -> None:
    """A limit that is misspelt or left out would otherwise just not apply."""
    for field in fields.keys() - LIMITS - {"excludes"}:
        if meant := get_close_matches(field, [*LIMITS, "excludes"], cutoff=0.7):
            raise UsageError(f"The policy {policy} has {field} in its front matter. Write {meant[0]}.")
    if len(missing := LIMITS - fields.keys()) == 1:
        raise UsageError(f"The policy {policy} also needs {min(missing)} in its front matter.")


def _create(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    for table in TABLES:
        db.execute(f"CREATE TABLE {table}")
    db.execute("CREATE INDEX orders_by_customer ON orders (customer)")


def _fill(db: sqlite3.Connection, tables: dict[str, list[sheets.Row]], folder: Path | None) -> None:
    source = (folder and str(folder), hashlib.sha256(repr(tables).encode()).hexdigest())
    if [tuple(row) for row in db.execute("SELECT * FROM source")] != [source]:
        for table, rows in {**tables, "source": [dict(zip(("folder", "hash"), source, strict=True))]}.items():
            db.execute(f"DELETE FROM {table}")
            for row in rows:
                _insert(db, table, row)


def _insert(db: sqlite3.Connection, table: str, row: dict[str, Any]) -> None:
    db.execute(
        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()]
    )
