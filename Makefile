# Every target sets up what it needs, given Rust and Python 3.10 or later.

PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lint test-rust test-wheel test-live bench install format

test: lint test-rust test-wheel

lint: .venv/tools
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

test-rust:
	cargo test --locked

# These tests drive the installed wheel, never the source tree.
test-wheel: install
	$(BIN)/python -m mypy.stubtest heartwood._native
	$(BIN)/pytest -m "not install" -n 3 --dist worksteal
	$(BIN)/pytest -m install

test-live: install
	$(BIN)/pip install --quiet -r tests/live/requirements.txt
	$(BIN)/pytest tests/live --timeout 3600 -s

bench: install
	PYTHONPATH=tests $(BIN)/python -m bench

install: .venv/tools
	$(BIN)/pip install --quiet --force-reinstall --no-deps .

format: .venv/tools
	cargo fmt --all
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

.venv/tools: tests/requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r $<
	touch $@
