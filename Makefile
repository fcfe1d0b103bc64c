# Every target sets up what it needs, given Rust, Node and Python 3.10 or later.

PYTHON ?= python3
BIN := .venv/bin
NODE_BIN := tests/node_modules/.bin
# npm writes these last, so they stand for a whole install.
NODE_TOOLS := tests/node_modules/.package-lock.json
LAB_PACKAGES := labextension/node_modules/.package-lock.json
TYPED_SCRIPTS := $(wildcard labextension/tsconfig.json rust/gateway/assets/tsconfig.json)
LAB_ROOT := target/lab
DEMO_ROOT := target/demo
WHEEL_TOOLS := target/wheel-tools
FUZZED ?= $(notdir $(wildcard tests/fuzz/seeds/*))
FUZZ_SECONDS ?= 600
SOURCES := $(shell find Cargo.* pyproject.toml rust python/backend python/heartwood -type f -not -name "*.pyc")
# Checks reuse the wheel's build of the dependencies. Our own crates are built once more, as for
# debugging, by Clippy's compiler: so one build is both the lint and what the Rust tests run.
CLIPPY := RUSTC_WORKSPACE_WRAPPER=clippy-driver CLIPPY_ARGS=-Dwarnings
DEBUGGING := opt-level=0 codegen-units=16 debug-assertions=true overflow-checks=true
CHECKING := --locked --release $(foreach crate,$(notdir $(wildcard rust/*)),\
	$(addprefix --config=profile.release.package.heartwood-$(crate).,$(DEBUGGING)))

.PHONY: demo test executable lint test-rust test-wheel test-live bench lab install format programs wheel deny fuzz

# Downloads go on while the compiler works.
test:
	$(MAKE) --jobs executable .venv/tools $(NODE_TOOLS) $(LAB_PACKAGES) programs
	$(MAKE) lint test-rust test-wheel

executable:
	cargo build --release --locked --package heartwood-cli

lint: .venv/tools $(NODE_TOOLS) $(LAB_PACKAGES)
	cargo fmt --all --check
	rustfmt --edition 2024 --check tests/fuzz/targets/*.rs
	@$(CLIPPY) cargo build --all-targets $(CHECKING)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(NODE_BIN)/biome ci --error-on-warnings
	set -e; for config in $(TYPED_SCRIPTS); do $(NODE_BIN)/tsc --noEmit --project $$config; done

test-rust:
	@$(CLIPPY) cargo test $(CHECKING)

# These tests drive the installed wheel, never the source tree.
test-wheel: install programs $(NODE_TOOLS)
	$(BIN)/python -m mypy.stubtest heartwood._native
	$(BIN)/pytest -n 3 --dist worksteal

test-live: install wheel
	tests/install-programs live
	$(BIN)/pytest tests/live --timeout 3600 -s

bench: install
	PYTHONPATH=tests $(BIN)/python -m bench

# LAB_FLAGS go to Jupyter, as in `make lab LAB_FLAGS=--no-browser`.
lab: install
	test -d $(LAB_ROOT)/first-study || $(BIN)/python -m heartwood.example $(LAB_ROOT)/first-study
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter-lab --ServerApp.root_dir=$(LAB_ROOT) \
		--LabApp.default_url=/lab/tree/first-study $(LAB_FLAGS)

# It needs no Node, no key and no input.
demo: $(DEMO_ROOT)/venv/installed
	@$(DEMO_ROOT)/venv/bin/python -m heartwood.example._demo $(DEMO_ROOT)

$(DEMO_ROOT)/venv/installed: $(SOURCES)
	@echo "==> Building Heartwood. The first time, two cores take about five minutes."
	$(PYTHON) -m venv $(@D)
	$(MAKE) executable
	$(@D)/bin/pip install --disable-pip-version-check '.[local]'
	@touch $@

# Zig links against an older C library than this machine's.
wheel: $(WHEEL_TOOLS)/installed
	rm -rf dist
	PATH="$(CURDIR)/$(WHEEL_TOOLS)/bin:$$PATH" HEARTWOOD_GLIBC=2.28 python -m build --no-isolation --wheel --sdist

$(WHEEL_TOOLS)/installed: python/backend/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	touch $@

# Every parser here is safe Rust, so it needs no sanitizer, and with that no nightly compiler.
fuzz:
	cargo fuzz --version || cargo install --locked cargo-fuzz
	cp Cargo.lock tests/fuzz/
	set -e; for name in $(FUZZED); do mkdir -p target/fuzz/corpus/$$name; \
		cargo fuzz run --fuzz-dir tests/fuzz --target-dir target/fuzz --sanitizer none --codegen-units 16 \
		$$name target/fuzz/corpus/$$name tests/fuzz/seeds/$$name -- -max_total_time=$(FUZZ_SECONDS) -timeout=10; done

deny:
	cargo deny --locked check

# tests/requirements.txt pins the wheel's own dependencies too.
install: .venv/tools
	$(BIN)/pip install --quiet --force-reinstall --no-deps .

format: .venv/tools $(NODE_TOOLS)
	cargo fmt --all
	rustfmt --edition 2024 tests/fuzz/targets/*.rs
	$(BIN)/ruff format
	$(BIN)/ruff check --fix
	$(NODE_BIN)/biome check --write

programs:
	tests/install-programs

.venv/tools: tests/requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r $<
	touch $@

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --include=dev --ignore-scripts
