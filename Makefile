PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Python compiles only the modules that are imported, and only once.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/pip install -q --no-compile
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

VSCODE := editors/vscode
NPM := npm --silent --prefix $(VSCODE)

.PHONY: demo test test-all fuzz lint docs vsix lint-vscode test-vscode

# The examples are meant to have findings, so the exit status is forced to 0.
demo: $(VENV)/linter
	$(BIN)/torchlint check examples --exit-zero

test: $(VENV)/tools
	$(PYTEST) -m 'not slow'

test-all: $(VENV)/tools
	$(PYTEST)

fuzz: $(VENV)/tools
	FUZZ_PROGRAMS=$${FUZZ_PROGRAMS:-20000} $(BIN)/pytest -q -s tests/fixes/test_property.py
	FUZZ_PROGRAMS=$${FUZZ_PROGRAMS:-5000} $(PYTEST) tests/engine/test_always_answers.py

lint: $(VENV)/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict

docs: $(VENV)/linter
	$(BIN)/python docs/write_rules.py

vsix: $(VSCODE)/node_modules/.package-lock.json
	$(NPM) run package

lint-vscode: $(VSCODE)/node_modules/.package-lock.json
	$(NPM) run lint

# Needs code-server and Chromium, on PATH or named by CODE_SERVER and CHROMIUM.
test-vscode: vsix $(VENV)/tools
	TORCHLINT_BIN="$(abspath $(BIN))" $(NPM) test

$(VSCODE)/node_modules/.package-lock.json: $(VSCODE)/package-lock.json
	npm --prefix $(VSCODE) ci

$(VENV)/linter: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -e .
	touch $@

$(VENV)/tools: $(VENV)/linter
	$(INSTALL) torch==2.13.0
	$(INSTALL) -e '.[dev]'
	touch $@
