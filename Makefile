PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
INSTALLED := .venv/.installed
READY := .venv/.tools
EXAMPLE := examples/tasks-api
# The tests start thousands of processes, and each would compile the code anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo example test test-long test-full test-example test-newest lint bench chaos \
	test-servers test-oldest-redis test-newest-redis test-valkey test-cluster test-lowest

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/make \1: \2/p' Makefile

demo: $(INSTALLED) ## Run example schedules on an embedded server; FOR=10s ends it by itself
	cd examples/demo && exec ../../$(BIN)/jobtick dev jobs.toml --import tasks $(if $(FOR),--for $(FOR))

example: $(EXAMPLE)/.venv/.installed ## Run the example service, with PostgreSQL and an S3 server
	exec $(EXAMPLE)/.venv/bin/python $(EXAMPLE)/run.py

# These often wait, so more processes than cores pay. One that has finished takes over tests from the others.
test: $(READY) ## Run the tests, but for the long and the slow ones
	$(BIN)/pytest -n 6 --dist worksteal -m "not long and not slow" $(ARGS)

test-long: $(READY) ## Run what CI adds: the long tests, then a short soak and Sentinel failovers
	$(BIN)/pytest -n 4 --dist worksteal -m "long and not slow" $(ARGS)
	$(BIN)/pytest -n 3 -m slow tests/chaos/test_soak.py::test_a_short_soak_keeps_the_guarantees \
		tests/faults/test_sentinel.py::test_a_failover_under_load_needs_no_restart $(ARGS)

test-full: $(READY) ## Run all the tests and the example's, then try other Pythons, servers and dependencies
	$(BIN)/pytest -n 4 $(ARGS)
	$(MAKE) test-example test-newest test-servers test-lowest

test-example: $(EXAMPLE)/.venv/.installed
	cd $(EXAMPLE) && .venv/bin/python -m pytest test_service.py

test-newest: $(INSTALLED)
	"$$($(BIN)/python -c 'import jobtick.runtime.embedded as e; print(e.conda_environment("python"))')/bin/python3" -m venv .venv/newest
	.venv/newest/bin/python -m pip install --quiet --editable ".[all]" --requirement tests/requirements.txt
	.venv/newest/bin/python -m pip install --quiet --upgrade django
	.venv/newest/bin/python --version
	.venv/newest/bin/python -m django --version
	.venv/newest/bin/pytest -n 4 -m "not slow" --ignore tests/in_django
	.venv/newest/bin/pytest -n 4 tests/in_django

test-servers: test-oldest-redis test-newest-redis test-valkey test-cluster ## Run the store's tests on other servers

# Runs the store's tests on a conda-forge package, whose program has its name, with more options for pytest.
define store-tests-on
folder="$$($(BIN)/python -c 'import jobtick.runtime.embedded as e; print(e.conda_environment("$(1)"))')" \
	&& export JOBS_REDIS_SERVER="$$folder/bin/$(firstword $(subst =, ,$(1)))" \
	&& "$$JOBS_REDIS_SERVER" --version \
	&& $(BIN)/pytest -n 4 $(2) $(ARGS)
endef

test-oldest-redis: $(READY)
	$(call store-tests-on,redis-server=6.2,-m store)

test-newest-redis: $(READY)
	$(call store-tests-on,redis-server,-m "store and not slow")

test-valkey: $(READY)
	$(call store-tests-on,valkey-server,-m store)

test-cluster: $(READY)
	$(call store-tests-on,redis-server,-m "store and not long and not slow" --cluster)

# The tools go in first, so that none of them can lift a dependency above its lower bound.
test-lowest: $(READY) ## Run the store's tests with the lowest dependencies that pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --requirements tests/requirements.txt
	$(BIN)/uv pip install --python .venv/lowest --upgrade --resolution lowest-direct \
		--editable . --requirements pyproject.toml --all-extras
	"$$($(BIN)/python -c 'import jobtick.runtime.embedded as e; print(e.server_program())')" --version
	.venv/lowest/bin/pytest -n 4 -m "store and not long and not slow" $(ARGS)
	.venv/lowest/bin/pytest -n 4 -m "store and long and not slow" tests/faults --ignore tests/faults/test_scripts.py $(ARGS)
	.venv/lowest/bin/pytest -n 4 -m "store and not long and not slow" --cluster tests/queueing tests/test_async_client.py $(ARGS)
	.venv/lowest/bin/pytest -n 4 -m "not long and not slow" tests/timing tests/outboxes tests/alerting/test_routes.py tests/leaks/test_sentry_options.py tests/web/test_pages.py $(ARGS)
	.venv/lowest/bin/pytest -n 4 -m "not slow" tests/in_django $(ARGS)

lint: $(READY) ## Check style, types and the order of the layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/bench/.installed ## Measure jobtick beside its peers; ARGS=--help lists the options
	.venv/bench/bin/python -m bench $(ARGS)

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

# Without the tests' packages, since redis-py imports OpenTelemetry's SDK wherever that is installed.
.venv/bench/.installed: $(INSTALLED)
	$(BIN)/python -m venv .venv/bench
	.venv/bench/bin/python -m pip install --quiet --disable-pip-version-check --editable ".[embedded,web]"
	touch $@

# The example has an environment of its own, so that its dependencies never mix with the product's.
$(EXAMPLE)/.venv/.installed: pyproject.toml $(EXAMPLE)/requirements.txt
	$(PYTHON) -m venv $(EXAMPLE)/.venv
	$(EXAMPLE)/$(PIP) --editable ".[embedded,reload,sqlalchemy,web]" --requirement $(EXAMPLE)/requirements.txt
	touch $@
