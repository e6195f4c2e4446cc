PYTHON ?= python3
BIN := .venv/bin
LOOPS = .venv/$(shell $(PYTHON) -c 'import sys; print(sys.implementation.cache_tag)')
# For running tests again on another loop or store. The planted faults test the tests, so once is enough.
AGAIN := -m "not slow" --ignore tests/faults/test_mutants.py

# The tests start hundreds of processes, and with this set each would compile Remit again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench demo docs docs-serve test test-long test-slow test-loops test-cluster test-frameworks test-model test-live test-recordings lint

demo: .venv/.installed
	$(BIN)/remit demo

test: .venv/.installed
	$(BIN)/pytest -q -n 3 --dist worksteal

# The random sweep, planted faults, and other tests that crash or start many processes.
test-long: .venv/.installed
	$(BIN)/pytest -q -n 3 --dist worksteal -m long

# Needs Chromium, Postgres, nginx, Redis and npm.
test-slow: .venv/.installed
	$(BIN)/pytest -q -n 2 -m slow

# The core on uvloop and with eager tasks, in an environment of its own: make test-loops PYTHON=python3.14
# Eager tasks need Python 3.12 or later.
test-loops: $(LOOPS)/.installed
	$(LOOPS)/bin/pytest -q -n 2 $(AGAIN) --cached-runs --loop uvloop tests/engine tests/controls tests/faults
	if $(LOOPS)/bin/python -c 'import sys; sys.exit(sys.version_info < (3, 12))'; then \
		$(LOOPS)/bin/pytest -q -n 2 $(AGAIN) --loop eager tests/engine tests/controls tests/faults; fi

# Needs Postgres and the Temporal CLI, and starts both. The first line is the SQLite store's own tests.
test-cluster: .venv/.installed
	$(BIN)/pytest -q -n 2 $(AGAIN) --cached-runs --postgres tests/agent tests/console tests/controls \
		tests/faults tests/formats tests/runtime tests/sweep/test_long_work.py
	$(BIN)/pytest -q -m cluster --timeout 1800 tests/cluster

# Installs four other frameworks in .bench/, each in an environment of its own.
test-frameworks: .venv/.installed
	$(BIN)/pytest -q -n 2 --dist loadgroup -m frameworks --timeout 900 tests/frameworks

# Downloads 11 GB of models on first use, and needs llama.cpp's llama-server.
test-model: .venv/.installed
	$(BIN)/pytest -q -m real_model --timeout 1800

# Costs money. For example: make test-live MODELS="anthropic:claude-sonnet-5-5 openai:gpt-5"
test-live: .venv/.installed
	REMIT_LIVE_MODELS="$(MODELS)" $(BIN)/pytest -q -m live

# The recordings are other people's, so they are not in this repository.
test-recordings: .venv/.installed
	REMIT_RECORDINGS="$(DIR)" $(BIN)/pytest -q -m recordings

# Installs the peers in .bench/. Run it on an idle machine.
bench:
	$(PYTHON) benchmarks/peers/compare.py

# Builds the manual into site/. Any warning, broken link or broken anchor fails it.
docs: .venv/.installed
	$(BIN)/python -m docsite.build

docs-serve: docs
	$(BIN)/python -m zensical serve --dev-addr 127.0.0.1:8001

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(LOOPS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(LOOPS)
	$(LOOPS)/bin/pip install --quiet --editable ".[test]"
	touch $@

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[demo,dev]"
	touch $@
