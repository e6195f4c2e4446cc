"""One file for each group of commands. `remit.cli.app` lists them."""
