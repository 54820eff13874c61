PYTHON ?= python3
LAB ?= ../shared/lab/lab
CORPUS ?= ../shared/corpus
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test test-cloud test-corpus heat-answers docs lint install

install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Stoker needs Python 3.11 or newer: set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@

demo: $(READY)
	$(BIN)/stoker demo

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal

# These tests mostly wait for the cloud, so more run at once than there are cores.
test-cloud: $(READY)
	settings="$$($(LAB) up heat)" && eval "$$settings" && $(BIN)/pytest -q -n 4 --dist worksteal -m lab $(ARGS)

test-corpus: $(READY)
	test -f $(CORPUS)/cases.jsonl && CORPUS=$(CORPUS) $(BIN)/pytest -q -n 2 -m corpus $(ARGS)

heat-answers: $(READY)
	settings="$$($(LAB) up heat)" && eval "$$settings" && PYTHONPATH=tests $(BIN)/python -m heat.ask

docs: $(READY)
	$(BIN)/python tools/reference.py > docs/types.md

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
