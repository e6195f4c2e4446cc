"""What the shop keeps on file."""

from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel

Remedy = Literal["refund", "replacement"]


class Order(BaseModel, frozen=True):
    """One customer's order of one item."""

    id: str
    """The order's number, such as A-1042."""
    customer: str
    """The id of the customer who placed it."""
    item: str
    """What was ordered."""
    paid: Decimal
    """What the customer paid, in dollars."""
    settled_by: Remedy | None
    """The remedy that it has had, or None if it has had none."""


class Shipment(BaseModel, frozen=True):
    """The carrier's record. The sample shop gives ages and not dates, so that it never goes stale."""

    order_id: str
    """The order's number."""
    item: str
    """What was shipped."""
    status: Literal["preparing", "in_transit", "delivered", "lost"]
    """Where the parcel is."""
    days_since_delivery: int | None
    """How many days ago it was delivered, or None if no delivery is on record."""
    damage: Literal["confirmed", "unclear", "none"]
    """What the carrier says about damage."""
    signed_for: bool
    """Whether somebody signed for it."""


class Policy(BaseModel, frozen=True):
    """The refund policy in force."""

    version: str
    """The version of the policy's document."""
    effective: date | None
    """The day on which it came into force, or None if it does not say."""
    window_days: int
    """For how many days after delivery a claim can be made."""
    approval_over: Decimal
    """A person must approve a payout on an order that cost more than this, in dollars."""
    text: str
    """The relevant passages, each followed by its id."""


class Payout(BaseModel, frozen=True):
    """A refund or a replacement. A replacement's `amount` is what was paid for the goods."""

    order_id: str
    """The number of the order that it settles."""
    customer: str
    """The id of the customer who gets it."""
    kind: Remedy
    """Whether it is a refund or a replacement."""
    amount: Decimal
    """In dollars."""


class Ticket(BaseModel, frozen=True):
    """A case that was handed to one of the shop's teams."""

    id: int
    """The ticket's number."""
    customer: str
    """The id of the customer that it is about."""
    team: str
    """The team that is to handle it, such as "technical" or "fraud"."""
    text: str
    """What the team is told."""
