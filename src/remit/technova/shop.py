"""The shop's database. It stands for the systems that a real desk would call, and knows nothing of agents."""

import csv
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from remit import StoreError, ToolError
from remit.technova.records import Order, Payout, Policy, Shipment, Ticket

DATA = Path(__file__).with_name("data")
APPLICATION_ID = 0x544E5631  # marks a SQLite file as a shop
TABLES = (
    "orders (id TEXT PRIMARY KEY, customer TEXT, item TEXT, paid TEXT)",
    "shipments (order_id TEXT PRIMARY KEY, item, status, days_since_delivery INTEGER, damage, signed_for)",
    "stock (item TEXT PRIMARY KEY, units INTEGER CHECK (units >= 0))",
    "policies (version TEXT PRIMARY KEY, effective, window_days INTEGER, approval_over, text)",
    "payouts (order_id TEXT UNIQUE, customer TEXT, kind TEXT, amount TEXT, key TEXT UNIQUE)",
    "tickets (id INTEGER PRIMARY KEY, customer TEXT, team TEXT, text TEXT, key TEXT UNIQUE)",
)


class Shop:
    """Opens the SQLite file at `path`, and seeds it if it is new. Threads and processes may share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        try:
            if os.fspath(path) == ":memory:":
                raise ValueError("a shop needs a file")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self._transaction() as db:
                if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    _seed(db)
                if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                    raise ValueError("it is some other database")
        except (OSError, ValueError, sqlite3.Error) as error:
            raise StoreError(f"Cannot open the shop at {path}: {error}. Give another path.") from error

    def order(self, order_id: str, customer: str) -> Order | None:
        """Another customer's order is None, like one that does not exist."""
        rows = self._rows(
            "SELECT orders.*, kind AS settled_by FROM orders LEFT JOIN payouts ON order_id = id"
            " WHERE id = ? AND orders.customer = ?",
            order_id,
            customer,
        )
        return Order(**rows[0]) if rows else None

    def shipment(self, order_id: str) -> Shipment | None:
        rows = self._rows("SELECT * FROM shipments WHERE order_id = ?", order_id)
        return Shipment(**rows[0]) if rows else None

    def stock(self, item: str) -> int | None:
        rows = self._rows("SELECT units FROM stock WHERE item = ?", item)
        return rows[0]["units"] if rows else None

    def policy(self) -> Policy:
        """The version in force today."""
        return Policy(**self._rows("SELECT * FROM policies WHERE effective <= date() ORDER BY effective")[-1])

    def payouts(self) -> list[Payout]:
        """Every refund and replacement, oldest first."""
        return [Payout(**row) for row in self._rows("SELECT * FROM payouts ORDER BY rowid")]

    def payout(self, key: str) -> Payout | None:
        rows = self._rows("SELECT * FROM payouts WHERE key = ?", key)
        return Payout(**rows[0]) if rows else None

    def pay(self, payout: Payout, key: str) -> Payout:
        """Record a payout under an idempotency key. A replacement takes a unit from stock."""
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
        return [Ticket(**row) for row in self._rows("SELECT * FROM tickets ORDER BY id")]

    def open_ticket(self, customer: str, team: str, text: str, key: str) -> Ticket:
        """The same key gives the same ticket."""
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


def _seed(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    for table in TABLES:
        db.execute(f"CREATE TABLE {table}")
    for table in ("orders", "shipments", "stock"):
        for row in csv.DictReader((DATA / f"{table}.csv").read_text("utf-8").splitlines()):
            _insert(db, table, {column: value or None for column, value in row.items()})
    for path in sorted(DATA.glob("policies/*.md")):
        _, header, text = path.read_text("utf-8").split("---\n", 2)
        _insert(db, "policies", dict(line.split(": ") for line in header.splitlines()) | {"text": text})


def _insert(db: sqlite3.Connection, table: str, row: dict[str, Any]) -> None:
    db.execute(
        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()]
    )
