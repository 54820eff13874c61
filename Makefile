PYTHON ?= python3
LAB := tools/lab/lab
MARKS ?= lab
PEERS ?= heat blazar senlin
CLIENTS ?= .venv-clients/ready .venv-horizon/ready
BIN := .venv/bin
READY := .venv/ready
# Without cached bytecode, every command that a test starts compiles the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test torture bench test-exhaustive test-release test-cloud test-corpus test-postgres test-suites heat-answers docs lint install

install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Stoker needs Python 3.11 or newer: set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@

.venv-%/ready: tools/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile -r $<
	touch $@

demo: $(READY)
	$(BIN)/stoker demo

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal

test-exhaustive: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal -m 'exhaustive and not lab' $(ARGS)

test-release: $(READY)
	$(BIN)/python tools/check_release.py

torture: $(READY)
	PYTHONPATH=tests $(BIN)/python -m torture $(ARGS)

bench: $(READY)
	settings="$$($(LAB) up heat)" && eval "$$settings" && PYTHONPATH=tools $(BIN)/python -m bench $(ARGS)

# Those that take over hosts run alone. The rest mostly wait for the cloud, so more run at once than
# there are cores. Status 5 means that ARGS has picked none of a group.
test-cloud: $(READY) $(CLIENTS)
	settings="$$($(LAB) up $(PEERS))" && eval "$$settings" && \
	{ $(BIN)/pytest -q -m "$(MARKS) and hosts" $(ARGS) || [ $$? = 5 ]; } && \
	{ $(BIN)/pytest -q -n 4 --dist worksteal -m "$(MARKS) and not hosts" $(ARGS) || [ $$? = 5 ]; }

test-suites: $(READY) .venv-clients/ready
	settings="$$($(LAB) up swift)" && eval "$$settings" && .venv-clients/bin/python tools/suites.py $(BIN)/stoker

test-corpus: $(READY)
	@test -f '$(CORPUS)/cases.jsonl' || { echo 'Set CORPUS to a folder with a cases.jsonl'; exit 2; }
	CORPUS='$(CORPUS)' $(BIN)/pytest -q -n 2 -m corpus $(ARGS)

# Each of pytest's processes starts a server of its own, and stops it however the tests end.
test-postgres: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal -m postgres $(ARGS)

heat-answers: $(READY)
	settings="$$($(LAB) up heat)" && eval "$$settings" && PYTHONPATH=tests $(BIN)/python -m support.heat_answers.ask

docs: $(READY)
	$(BIN)/python tools/reference.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
