ARCHITECTURE ?= x86_64
OSLS_VERSION := 4.3.1
# Its dependencies are those of this date, since a release of the AWS SDK's many packages can be half published.
OSLS_DATE := 2026-12-24
RIC_VERSION := 4.2.3

TOOLS := build/tools
LAMBDA_PYTHON := $(TOOLS)/lambda/bin/python
OSLS := $(TOOLS)/osls/node_modules/.bin/osls
THIS_ARCHITECTURE := $(if $(filter aarch64 arm64,$(shell uname -m)),arm64,x86_64)
BUILD_ZIP = $(LAMBDA_PYTHON) deploy/package.py --uv $(BIN)/uv --architecture $(1) --output dist/kube-census-$(1).zip

.PHONY: package deploy deploy-tools lambda-tools

package: $(LAMBDA_PYTHON) ## Build the Lambda zip in dist/; ARCHITECTURE=arm64 for Graviton
	$(call BUILD_ZIP,$(ARCHITECTURE))

deploy: package $(OSLS) ## Deploy serverless.yml to AWS; ARGS go to osls
	$(OSLS) deploy --verbose --param architecture=$(ARCHITECTURE) $(ARGS)

# What tests/deploy needs. As with the servers, a test whose tool is missing is skipped, and fails in CI.
deploy-tools: dev
	@$(MAKE) --silent --keep-going $(OSLS) lambda-tools || \
		echo "osls needs Node.js and the zip needs Python 3.13; tests that lack one are skipped."

lambda-tools: $(LAMBDA_PYTHON)
	$(BIN)/uv pip install --quiet --python $(LAMBDA_PYTHON) awslambdaric==$(RIC_VERSION)
	$(call BUILD_ZIP,$(THIS_ARCHITECTURE))

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

# An empty Python 3.13: the machine's own, else conda-forge's, else one that uv fetches.
$(LAMBDA_PYTHON): | $(BIN)/uv
	@python=3.13; \
	if ! $(BIN)/uv python find --no-project 3.13 >/dev/null 2>&1 && command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(abspath $(TOOLS))/python" \
			--override-channels --channel conda-forge python=3.13 || exit 1; \
		python=$(TOOLS)/python/bin/python3.13; \
	fi; \
	$(BIN)/uv venv --quiet --clear --no-project --python $$python $(TOOLS)/lambda

$(OSLS):
	npm install --prefix $(TOOLS)/osls --no-save --no-package-lock --ignore-scripts --no-audit --no-fund \
		--loglevel error --before $(OSLS_DATE) osls@$(OSLS_VERSION)
