PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo ui test lint bench clean

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/hopcat demo demo --fresh

ui: $(READY)
	test -f demo/hopcat.yaml || $(BIN)/hopcat demo demo --fresh
	$(BIN)/hopcat -C demo dev

test: $(READY)
	$(BIN)/pytest -n auto

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks

clean:
	rm -rf .venv demo dist
