PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo docs test test-peers lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "driftbell needs Python 3.11+: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e . || \
		$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[dev]' || \
		$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@

demo: .venv/installed
	@$(BIN)/driftbell demo

docs: .venv/installed
	$(BIN)/python -m docs.generate

test: .venv/installed-dev
	@$(BIN)/python -m compileall -q monitor
	$(BIN)/pytest -n 4 --dist worksteal --ignore tests/peers

# A peer brings its own versions of our dependencies, so it gets an environment of its own.
PEERS := .venv/installed-litellm .venv/installed-inspect

$(PEERS): .venv/installed-%: tests/peers/%.txt .venv/installed
	$(PYTHON) -m venv --clear .venv/$*
	$(BIN)/uv pip install --quiet --python .venv/$*/bin/python -r $< || \
		.venv/$*/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@

# From conda-forge. Without micromamba, the tests of the Helm chart are skipped.
KUBERNETES := $(if $(shell command -v micromamba),.venv/installed-kubernetes)

.venv/installed-kubernetes: | .venv/installed
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/kubernetes --channel conda-forge \
		kubernetes-helm=4.2 kubernetes-server=1.34 etcd
	@touch $@

test-peers: .venv/installed-dev $(PEERS) $(KUBERNETES)
	$(BIN)/pytest tests/peers

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
