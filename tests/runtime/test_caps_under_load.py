import signal
import subprocess
import sys
import time
from collections import Counter
from random import Random

import pytest

from tests.runtime import capped_bank as bank

pytestmark = pytest.mark.long


def run_to_the_end(store):
    """They kill themselves inside payments, and are killed from here at other moments."""

    def start(number):
        return subprocess.Popen([sys.executable, bank.__file__, str(store), str(number)])

    processes, random = {number: start(number) for number in range(bank.PROCESSES)}, Random(1)
    kills_at = sorted(random.sample(range(bank.RUNS - 100), 12))
    try:
        while processes:
            time.sleep(0.02)
            if kills_at and len(bank.lines("finished")) > kills_at[0]:
                del kills_at[0]
                random.choice(list(processes.values())).kill()
            for number, process in list(processes.items()):
                assert process.poll() in (None, 0, -signal.SIGKILL)
                if process.returncode == 0:
                    del processes[number]
                elif process.returncode:
                    processes[number] = start(number)
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


def most_in_a_day(payments):
    day = bank.DAY.total_seconds()
    return max(sum(amount for at, amount in payments if start <= at <= start + day) for start, _ in payments)


@pytest.mark.timeout(900)
async def test_four_processes_that_are_killed_never_pass_a_cap_and_use_most_of_it(
    runtime, store, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("bank", "finished"):
        (tmp_path / name).touch()
    run_to_the_end(store)

    paid = bank.lines("bank")
    payments = [(float(at), int(amount)) for at, _, amount, _ in paid]
    faults = Counter(fault for [fault] in bank.lines("faults"))
    total = sum(amount for _, amount in payments)
    print(f"{len(paid)} payments of {total}, at most {most_in_a_day(payments)} in a day, with {faults}")
    assert len(await runtime.runs(status="done")) == bank.RUNS and faults["killed"] and faults["unknown"] > 20
    assert most_in_a_day(payments) <= bank.ALL and total >= 0.9 * bank.ALL * bank.DAYS
    for customer in {each[1] for each in paid}:
        theirs = [payment for payment, line in zip(payments, paid, strict=True) if line[1] == customer]
        assert most_in_a_day(theirs) <= bank.EACH
    assert sorted(each.id for each in await runtime.writes(state="done")) == sorted(each[3] for each in paid)
