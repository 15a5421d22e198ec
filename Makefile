# Needs only Python 3.11 or later and make. docs/development.md describes the targets.

PYTHON ?= python3
VENV ?= .venv
# Under root, PostgreSQL runs as another user, who may be unable to enter the checkout.
SERVERS ?= $(if $(filter 0,$(shell id -u)),/var/cache/kube-census/servers,.servers)
# Many tests wait for a server, so three workers keep two cores busy.
PYTEST_ARGS ?= -n 3 --dist worksteal

# Without bytecode, each process that a test starts would compile the code and the templates again.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.txt
SERVER_PACKAGES := kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4 \
	etcd minio-server postgresql=18
WITH_SERVERS := PATH="$(abspath $(SERVERS))/bin:$$PATH"

.PHONY: help demo install dev quick test fuzz lint format servers requirements

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: install ## Write a report of a simulated cluster
	$(BIN)/kube-census demo

install: $(VENV)/.installed ## Install kube-census into .venv

dev: $(VENV)/.installed-dev ## Install it with the test and lint tools

quick: dev ## Run the tests that need no server and are not slow
	$(BIN)/pytest --quiet -m "not slow" $(PYTEST_ARGS)

test: lint servers deploy-tools ## Lint, then run all tests
	$(WITH_SERVERS) $(BIN)/pytest $(PYTEST_ARGS)

fuzz: dev servers ## Run the property tests on many new random examples
	$(WITH_SERVERS) $(BIN)/pytest -m hypothesis --hypothesis-profile fuzz $(PYTEST_ARGS)

lint: dev ## Check style, types and import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: dev ## Format all code
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

servers: ## Install the servers that tests start, if micromamba is present
	@if [ "$$(cat "$(SERVERS)/packages" 2>/dev/null)" = "$(SERVER_PACKAGES)" ]; then :; \
	elif ! command -v micromamba >/dev/null; then \
		echo "micromamba is not installed, so tests take their servers from PATH (docs/development.md)."; \
	elif umask 022 && micromamba create --yes --quiet --prefix "$(abspath $(SERVERS))" \
			--override-channels --channel conda-forge $(SERVER_PACKAGES); then \
		echo "$(SERVER_PACKAGES)" > "$(SERVERS)/packages"; \
	else \
		echo "micromamba could not install the servers, so tests take them from PATH."; \
	fi
	@command -v pgbouncer >/dev/null || test -x /usr/sbin/pgbouncer || \
		echo "conda-forge has no PgBouncer. To run its tests, install pgbouncer with your system's package manager."

# Not after `dev`, which fails while pyproject.toml and the old pins disagree.
requirements: | $(BIN)/python ## Pin pyproject.toml's dependencies; UV_ARGS=--upgrade takes new releases
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python $(BIN)/python --python-version 3.11 \
		--no-annotate --custom-compile-command "make requirements" --output-file requirements.txt $(UV_ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or later is needed. Name one, as in: make PYTHON=python3.13 demo"; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml requirements.txt | $(BIN)/python
	$(PIP_INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml requirements.txt | $(BIN)/python
	$(PIP_INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.installed

-include mk/*.mk
