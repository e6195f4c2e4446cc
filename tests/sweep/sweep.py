"""Runs seeds and names the one that fails."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.sweep.checks import check
from tests.sweep.world import read_ledger


def seeds(default):
    start, _, stop = os.environ.get("REMIT_SWEEP", str(default)).rpartition(":")
    return range(int(start or 0), int(stop))


def sweep(run, seeds, **options):
    """Returns the entries of all the ledgers."""
    entries = []
    for seed in seeds:
        with TemporaryDirectory() as name:
            try:
                root, report = run(seed, Path(name), **options)
                ledger = read_ledger(Path(name) / "ledger")
                check(root, report, ledger)
            except Exception as error:
                raise AssertionError(
                    f"Seed {seed}: {type(error).__name__}: {error}\n"
                    f"Run it alone with REMIT_SWEEP={seed}:{seed + 1} and -m long."
                ) from error
        entries += ledger
    return entries
