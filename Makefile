PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
READY := .venv/.ready

.PHONY: demo test test-avx2 lint

demo: $(READY)
	$(BIN)/mmsfdaca demo --overwrite

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile

# The training tests, with the kernels of a processor that has no AVX-512, as in most laptops.
test-avx2: $(READY)
	ONEDNN_MAX_CPU_ISA=AVX2 $(BIN)/pytest -q -n 2 --dist loadfile \
		tests/detectors tests/engine tests/fast tests/methods tests/auto tests/test_a*.py tests/test_model.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy mmsfdaca
	$(BIN)/lint-imports

$(READY): requirements.txt setup.cfg setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e '.[dev]'
	touch $@
