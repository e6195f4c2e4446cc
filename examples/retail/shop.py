"""The shop's records, in memory. It checks no rule, so whatever reaches it happens."""

import json
from decimal import Decimal
from pathlib import Path

from remit import UsageError


class Shop:
    def __init__(self, folder):
        try:
            self.users, self.orders, self.products = (
                json.loads(Path(folder, f"{name}.json").read_bytes(), parse_float=Decimal)
                for name in ("users", "orders", "products")
            )
            self.policy = Path(folder, "policy.md").read_text("utf-8-sig")
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot read the shop in {folder}: {error}") from None
        self.changes = []

    def find_user(self, matches):
        return next((id for id, user in self.users.items() if matches(user)), None)

    def swaps(self, order, item_ids, new_item_ids):
        """Each ordered item that is named, with its new variant, or None if its product has no such one."""
        left = list(order["items"])
        for old, new in zip(item_ids, new_item_ids, strict=True):
            item = left.pop([each["item_id"] for each in left].index(old))
            yield item, self.products[item["product_id"]]["variants"].get(new)

    def difference(self, order, item_ids, new_item_ids):
        return sum(new["price"] - old["price"] for old, new in self.swaps(order, item_ids, new_item_ids))

    def charge(self, order, method_id, amount):
        """A negative amount is a refund."""
        kind = "payment" if amount > 0 else "refund"
        order["payment_history"].append(
            {"transaction_type": kind, "amount": abs(amount), "payment_method_id": method_id}
        )
        method = self.users[order["user_id"]]["payment_methods"][method_id]
        if method["source"] == "gift_card":
            method["balance"] -= amount

    def change(self, record, **fields):
        record.update(fields)
        self.changes.append(fields)
        return record


def paid(order):
    """What each payment method has put into the order, less its refunds."""
    totals = {}
    for entry in order["payment_history"]:
        sign = 1 if entry["transaction_type"] == "payment" else -1
        totals[entry["payment_method_id"]] = (
            totals.get(entry["payment_method_id"], 0) + sign * entry["amount"]
        )
    return {method: total for method, total in totals.items() if total}
