PYTHON ?= python3
LAB ?= ../shared/lab/lab
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test test-cloud lint install

install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Stoker needs Python 3.11 or newer: set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/stoker demo

test: $(READY)
	$(BIN)/pytest -q -n 2

# These tests mostly wait for the cloud, so more run at once than there are cores.
test-cloud: $(READY)
	settings="$$($(LAB) up)" && eval "$$settings" && $(BIN)/pytest -q -n 4 -m lab $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
