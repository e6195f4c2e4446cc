"""Stand-ins for a shop's systems, for `short_desk.py`. They know one order, whatever the message says."""

from decimal import Decimal

from pydantic import BaseModel

from remit import tool


class Order(BaseModel):
    id: str
    paid: Decimal


@tool(effect="read")
def order(message: str) -> Order:
    return Order(id="A-1042", paid=Decimal(740))


@tool(effect="read")
def shipment(message: str) -> str:
    return "damaged"


@tool(effect="read")
def policy(message: str) -> str:
    return "refund if damaged"


@tool(effect="read")
def stock(message: str) -> int:
    return 4


class Payments:
    def __init__(self):
        self.made = []

    def refund(self, order_id, amount):
        self.made.append(amount)
        return f"We refunded ${amount} for order {order_id}."


payments = Payments()
