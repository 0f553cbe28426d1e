PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
INSTALLED := .venv/.installed
READY := .venv/.tools

.PHONY: help demo test test-full lint bench chaos

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1: \2/p' Makefile

demo: $(INSTALLED) ## Run example schedules on an embedded server; FOR=10s ends it by itself
	cd examples/demo && exec ../../$(BIN)/jobtick dev jobs.toml --import tasks $(if $(FOR),--for $(FOR))

test: $(READY) ## Run the tests, but for the slow ones
	$(BIN)/pytest -n 4 -m "not slow" $(ARGS)

test-full: $(READY) ## Run all the tests
	$(BIN)/pytest -n 4 $(ARGS)

lint: $(READY) ## Check style, types and the order of the layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: $(READY) ## Measure jobtick beside its peers; ARGS=--help lists the options
	$(BIN)/python -m bench $(ARGS)

chaos: $(READY) ## Soak tickers and workers in faults and check the guarantees
	PYTHONPATH=tests $(BIN)/python -m chaos $(ARGS)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("jobtick needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable ".[all]"
	touch $@

$(READY): $(INSTALLED) tests/requirements.txt
	$(PIP) --requirement tests/requirements.txt
	touch $@
