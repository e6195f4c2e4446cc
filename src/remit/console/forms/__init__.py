"""Forms that are made from types, so that nobody writes JSON."""
