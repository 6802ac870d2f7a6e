# Each target makes the environment that it needs, from Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet
# The benchmarks compare with this commit, version 0.1.0.
RELEASE := 8eca69e

.PHONY: demo test lint docs wheel-check peers benchmarks

demo: .venv/installed
	$(BIN)/neuroharm --demo demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning docs docs/_build

wheel-check: .venv/installed-dev
	PYTHON=$(PYTHON) bash .ci/check-install wheel

peers: .venv-peers/installed

benchmarks: .venv/installed-dev .venv-peers/installed
	$(BIN)/python tests/benchmarks/run_all.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/installed

# The peers never share an environment with neuroharm: two are GPL, and neuroHarmonize needs NumPy 1.
.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers/models
	.venv-peers/models/bin/python $(INSTALL) pcntoolkit==1.3.0 abess==0.4.11
	$(PYTHON) -m venv .venv-peers/combat
	.venv-peers/combat/bin/python $(INSTALL) neuroCombat==0.2.12 neuroHarmonize==2.5.2 combatlearn
	$(PYTHON) -m venv .venv-peers/release
	.venv-peers/release/bin/python $(INSTALL) --constraint constraints.txt git+file://$(CURDIR)@$(RELEASE)
	@if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(CURDIR)/.venv-peers/gamlss --override-channels --channel conda-forge r-gamlss=5.5; \
	else echo "micromamba was not found, so R's gamlss is not among the peers."; fi
	touch $@
