from pathlib import Path


def test_check_fails_on_code_that_would_strand_a_run(cli, start):
    start("track")
    assert cli("check", "billing:runtime").code == 0
    Path("deployed").touch()
    result = cli("check", "billing:runtime")
    assert result.code == 1 and result.says("look_up") and result.says("1 of 1 unfinished run")


def test_costs_backup_erase_and_prune(cli, app, start):
    run = start("pay", subject="C-1")
    assert app("costs").says("clerk 1")
    assert app("costs", "--json", "--days", 1).json["by_agent"]["clerk"]["usd"] == f"{run.usage.usd:f}"
    assert app("backup", "copy.db").code == 0
    assert app("prune", "--days", 0).says("Pruned 0 runs")
    assert app("erase", "C-1").says("Erased 1 run")
    assert (app("runs", "--json").json, len(cli("runs", "--json", "--store", "copy.db").json)) == ([], 1)
