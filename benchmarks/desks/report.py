"""Prints the desks' figures from the output of `remit eval --json`, which it reads from stdin."""

import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path


def main():
    files = Path(__file__).parent.glob("*.jsonl")
    cases = [json.loads(line) for file in files for line in file.read_text("utf-8").splitlines()]
    due = {case["id"]: case["expected"]["pays"] for case in cases}
    desks = defaultdict(list)
    for trial in json.load(sys.stdin)["trials"]:
        desks[trial["variant"]].append(trial)
    for name, trials in desks.items():
        results = [trial["output"] for trial in trials]
        wrong = sum(paid != due[each["case"]] for each in trials for paid in each["output"]["payouts"])
        seconds = [each["seconds"] for each in results]
        print(name)
        print(f"  Right outcomes: {sum(each['passed'] for each in trials)} of {len(trials)}")
        print(f"  Wrong payments: {wrong}")
        for total in ("questions", "confirmations", "tokens"):
            print(f"  {total.capitalize()}: {sum(each[total] for each in results):,}")
        print(f"  Seconds: median {statistics.median(seconds):.0f}, longest {max(seconds):.0f}")
        for trial in trials:
            if not trial["passed"]:
                print(f"  {trial['case']}: {trial['problem']!a}")


if __name__ == "__main__":
    main()
