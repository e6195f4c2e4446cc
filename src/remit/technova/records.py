"""What the shop keeps on file."""

from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

Remedy = Literal["refund", "replacement"]


class Order(BaseModel, frozen=True):
    id: str
    customer: str
    item: str
    paid: Decimal
    settled_by: Remedy | None


class Shipment(BaseModel, frozen=True):
    """The carrier's record. The sample shop gives ages and not dates, so that it never goes stale."""

    order_id: str
    item: str
    status: Literal["preparing", "in_transit", "delivered", "lost"]
    days_since_delivery: int | None
    damage: Literal["confirmed", "unclear", "none"]
    signed_for: bool


class Policy(BaseModel, frozen=True):
    version: str
    effective: date | None
    window_days: int
    approval_over: Decimal
    text: str


class Payout(BaseModel, frozen=True):
    """A refund or a replacement. A replacement's `amount` is what was paid for the goods."""

    order_id: str
    customer: str
    kind: Remedy
    amount: Decimal


class Ticket(BaseModel, frozen=True):
    id: int
    customer: str
    team: str
    text: str
