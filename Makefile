PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
BENCH ?= loads sources harvest

.PHONY: demo ui test test-slow test-servers test-trino lint bench clean

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q hopcat_core hopcat_dagster
	touch $@

demo: $(READY)
	$(BIN)/hopcat demo demo --fresh

ui: $(READY)
	test -f demo/hopcat.yaml || $(BIN)/hopcat demo demo --fresh
	$(BIN)/hopcat -C demo dev

test: $(READY)
	$(BIN)/pytest -n 4 --dist worksteal -m "not slow and not servers"

test-slow: $(READY)
	$(BIN)/pytest -n 3 --dist worksteal -m slow

# Starts MySQL, PostgreSQL, PgBouncer and Firebird on loopback. .ci/run installs them.
test-servers: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile -m servers tests/setups tests/changes

# Starts a cluster, and stops it again. TESTS=tests/trino/test_demo.py runs a part.
TESTS ?= tests/trino
test-trino: $(READY)
	$(BIN)/python tests/trino/cluster.py $(BIN)/pytest $(TESTS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	for each in $(BENCH); do $(BIN)/python -m benchmarks.$$each || exit; done

clean:
	rm -rf .venv demo dist
