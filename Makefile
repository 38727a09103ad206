PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint

demo: $(READY)
	$(BIN)/mmsfdaca demo --overwrite

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy mmsfdaca

$(READY): requirements.txt setup.cfg setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e '.[dev]'
	touch $@
