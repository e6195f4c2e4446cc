"""What must be true of a finished run, judged from the ledger alone."""

from decimal import Decimal

from tests.sweep.world import rivals


def check(root, usage, ledger):
    parts = {part.path: part for part in root.walk()}
    _history_is_kept(ledger)
    _writes_are_single_and_allowed(parts, ledger)
    _budgets_hold(parts, ledger)
    for dimension, used in _used(ledger, root.path).items():
        assert getattr(usage, dimension) >= used, f"usage too low: {used} {dimension} were used, not {usage}"


def _history_is_kept(ledger):
    firm, failures = [], []
    for entry in ledger:
        if entry["what"] == "fails":
            failures.append(entry["firm"])
        elif entry["what"] == "retry":  # it goes back to a call that failed
            firm = firm[: min(failures)]
        elif entry["what"] == "life" and (entry["seen"] or entry["how"] == "waiting"):
            seen = entry["seen"]
            for before, after in zip(firm, [*seen, None], strict=False):
                assert before == after, f"history changed: life {entry['life']} saw {after}, not {before}"
            firm = seen[: max(len(firm), entry["firm"])]


def _writes_are_single_and_allowed(parts, ledger):
    keys, approved = {}, set()
    for entry in ledger:
        path = entry["path"]
        if entry["what"] == "approved":
            approved.add(path)
        elif entry["what"] == "paid":
            part = parts[path]
            if path in keys:
                assert "idempotent" in part.tool and keys[path] == entry["key"], f"repeated write: {path}"
            if "approved" in part.tool or part.kind == "escalate":
                assert path in approved, f"write without approval: {path}"
            if "guarded" in part.tool:
                assert not keys.keys() & set(rivals(parts, path)), f"write past its guard: {path}"
            keys[path] = entry["key"]
    last_seen = next((entry["seen"] for entry in reversed(ledger) if entry.get("seen")), [])
    for path, outcome in last_seen:
        if outcome == "paid":
            assert path in keys, f"false report: {path} was not paid"
        elif parts[path].tool and outcome.startswith(("stopped", "refused", "skipped")):
            assert path not in keys, f"false report: {path} was paid, and the code was told {outcome!r}"


def _budgets_hold(parts, ledger):
    for path, part in parts.items():
        limits = part.budget.limits if part.budget else {}
        for entry in ledger:
            if entry["what"] == "raised" and entry["path"] == path:
                limits[entry["dimension"]] = max(limits[entry["dimension"]], Decimal(entry["to"]))
        for dimension, used in _used(ledger, path).items():
            limit = limits.get(dimension, used)
            assert used <= limit, f"budget passed: {path} used {used} {dimension} of {limit}"


def _used(ledger, path):
    inside = [entry for entry in ledger if entry["path"].startswith(path)]
    calls = [entry for entry in inside if entry["what"] == "model"]
    return {
        "model_calls": len(calls),
        "tokens": sum(call["tokens"] for call in calls),
        "usd": sum(Decimal(call["usd"]) for call in calls),
        "tool_calls": sum(entry["what"] == "tool" for entry in inside),
    }
