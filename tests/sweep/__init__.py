"""Random programs, crashed at random commits and checked from outside.

`REMIT_SWEEP=5000 pytest tests/sweep` tries more seeds, and `REMIT_SWEEP=41:42` only seed 41.
"""
