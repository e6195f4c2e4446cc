"""The tool gate: the one path that every tool call takes, whoever makes it.

`flow` takes a call through four stages: `check`, `approve`, `execute`, and `resolve` if a write's outcome is
unknown. Each stage decides on the private loop, and runs the user's functions on the user's loop.
"""
