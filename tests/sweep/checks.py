"""What must be true of a finished run, judged from the ledger alone."""

from dataclasses import replace
from decimal import Decimal

from tests.sweep.world import rivals


def check(root, report, ledger):
    parts = {part.path: part for part in root.walk()}
    assert not any(entry.get("code") for entry in ledger), "a forked child hung, or took its parent's run"
    _history_is_kept(ledger)
    _writes_are_single_and_allowed(parts, ledger)
    _budgets_hold(parts, ledger)
    _remits_ledger_is_the_banks(parts, report, ledger)
    _costs_are_the_providers(report, _used(ledger, root.path), ledger)


def _remits_ledger_is_the_banks(parts, report, ledger):
    bank = {(entry["key"], entry["path"]) for entry in ledger if entry["what"] == "paid"}
    done = {(write.id, write.arguments["path"]) for write in report.writes if write.state == "done"}
    unknown = {(write.id, write.arguments["path"]) for write in report.writes if write.state == "unknown"}
    assert {write.state for write in report.writes} <= {"done", "not_done", "unknown"}, "ledger: left started"
    assert report.status == "cancelled" or not unknown, f"ledger: left unknown: {unknown}"
    assert done <= bank <= done | unknown, f"ledger differs from the bank: {done ^ bank}"
    for write in report.writes:
        if parts[write.arguments["path"]].has("approved"):
            assert write.approved_by == ["dana"], f"ledger: wrong approver: {write}"
    if report.status == "cancelled":
        assert (len(report.stop.partial), len(report.stop.gaps)) == (len(done), len(unknown)), "cancel omits"


def _costs_are_the_providers(report, used, ledger):
    usage = report.usage
    for dimension, amount in used.items():
        assert getattr(usage, dimension) >= amount, f"usage too low: {amount} {dimension}, not {usage}"
    assert report.costs == replace(usage, tool_calls=0), f"costs differ: {report.costs} and {usage}"
    # After a crash, nobody can know that a call which was waiting its turn was never sent.
    if not any(entry.get("how") in ("crashed", "store_error") for entry in ledger):
        for counted in filter(None, [usage, report.pool]):
            assert counted.model_calls == used["model_calls"], f"charged but never sent: {counted}"


def _history_is_kept(ledger):
    firm, failures = [], []
    deploy = [entry["life"] for entry in ledger if entry["what"] in ("deployed", "rolled_back")]
    drifted = range(deploy[0], deploy[1] + 1) if len(deploy) == 2 else ()
    for entry in ledger:
        if entry["what"] == "life" and entry["life"] in drifted:
            continue
        if entry["what"] == "cancel":  # from here on a life may not run the code at all
            return
        if entry["what"] == "fails":
            failures.append(entry["firm"])
        elif entry["what"] == "retry":  # it goes back to a call that failed
            if entry["after_overload"]:  # there was no time left to try the model again
                failures += [each["firm"] for each in ledger if each["what"] == "overloaded"]
            firm = firm[: min(failures)]
        elif entry["what"] == "life" and (entry["seen"] or entry["how"] == "waiting"):
            seen = entry["seen"]
            for before, after in zip(firm, [*seen, None], strict=False):
                if before != after and "stopped: usd_budget" in (before[1], after and after[1]):
                    firm = []  # a crash lost the reservation, and the next life has another price
                    break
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
                assert part.has("idempotent") and keys[path] == entry["key"], f"repeated write: {path}"
            if part.has("approved") or part.kind == "escalate":
                assert path in approved, f"write without approval: {path}"
            if part.has("guarded"):
                assert not keys.keys() & set(rivals(parts, path)), f"write past its guard: {path}"
            if part.has("once"):
                same_key = {p for p in keys if parts[p].tool == part.tool and p[-1] == path[-1]}
                assert same_key <= {path}, f"repeated write for one `once` key: {path}"
            keys[path] = entry["key"]
    retried = any(entry["what"] == "retry" for entry in ledger)
    last_seen = next((entry["seen"] for entry in reversed(ledger) if entry.get("seen")), [])
    for path, outcome in last_seen:
        if outcome == "paid":
            assert path in keys, f"false report: {path} was not paid"
        elif parts[path].retried or any(e["what"] == "repeat_refused" and e["path"] == path for e in ledger):
            continue  # the outcome is that of one try, and the bank's record that of all
        elif outcome == "refused" and parts[path].has("once"):
            continue  # the same path in other words is refused because it was paid
        elif retried and (parts[path].has("dated") or parts[path].has("reworded")):
            continue  # after a retry it is another call, and a person is told of the first before the end
        elif parts[path].kind == "insist" and parts[path].has("dated"):
            continue  # its second call holds another time, and the outcome is that call's
        elif outcome == "kept":
            assert f"{path}1" not in keys, f"false report: {path} was undone"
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
