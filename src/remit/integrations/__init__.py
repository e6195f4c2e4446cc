"""Remit with other systems. Each module needs its own extra."""
