"""TechNova's support desk: a whole application on Remit's public API.

`support` is run by rules, and starts in `desk.py`. `agent_support` is run by agents, and starts in `team/`.
"""

from remit.technova.agents import DEFAULT_MODEL
from remit.technova.desk import support
from remit.technova.records import Order, Payout, Policy, Shipment, Ticket
from remit.technova.sheets import export_data
from remit.technova.shop import Shop
from remit.technova.team.desk import agent_support

CUSTOMER = "C-100"
"""The customer that the demo signs in as. Their orders reach every branch."""

SAMPLES = (
    "Where is my order A-1041?",
    "The mouse in order A-1043 arrived broken. Please refund it.",
    "My laptop from order A-1042 arrived damaged. I want a refund.",
)
"""The three messages that the demo sends."""

__all__ = [
    "CUSTOMER",
    "DEFAULT_MODEL",
    "SAMPLES",
    "Order",
    "Payout",
    "Policy",
    "Shipment",
    "Shop",
    "Ticket",
    "agent_support",
    "export_data",
    "support",
]
