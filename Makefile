# Each target sets up what it needs. Environments and Cargo's output live in a cache outside the
# clone: $TOKBALE_DEV_CACHE, by default ~/.cache/tokbale-dev.
PYTHON ?= python3
ENVIRONMENT = $(PYTHON) scripts/environment.py
export CARGO_TARGET_DIR ?= $(shell $(ENVIRONMENT) cargo)

# $(call within,NAME) enters an environment, and $(call built,NAME,PROFILE) also builds into it.
within = VIRTUAL_ENV="$$($(ENVIRONMENT) $(1))" && export VIRTUAL_ENV PATH="$$VIRTUAL_ENV/bin:$$PATH"
built = $(call within,$(1)) && $(ENVIRONMENT) $(1) --build $(2)
# $(call with_rust,NAME) switches to another Rust, which gets a folder of its own for its output.
with_rust = RUST="$$($(PYTHON) scripts/toolchains.py $(1))" && export PATH="$$RUST:$$PATH" \
	CARGO_TARGET_DIR="$(CARGO_TARGET_DIR)/$(1)"

# zig links against an old glibc, so that the wheel runs on more than the machine that built it.
WHEEL_FLAGS = $(if $(filter Linux,$(shell uname -s)),--zig --compatibility manylinux_2_28)
# The tests that need no other trainer, whose own requirements would lift the lower bounds.
OLDEST_TOPICS = bale cli compatibility_0_2 copy_to_hub hub kernels layouts loader mixing other_systems packing_to_urls \
	ray reading remote remote_bales remote_bytes same_everywhere saved_tokenizer selection small_datasets sources \
	tokenizer_hub transformers
OLDEST_TESTS = $(OLDEST_TOPICS:%=tests/test_%.py)
# A file stays in one process, since its tests share servers and bales. Each process takes a gigabyte.
PARALLEL = --numprocesses auto --maxprocesses 4 --dist loadfile
# What `make fuzz` runs, one after another, and for how long each.
TARGETS = json csv wet conditions templates manifest
SECONDS = 600
FUZZ_CRATE = --manifest-path fuzz/Cargo.toml

.PHONY: demo test lint format bench compare fuzz wheel check-wheel check-oldest check-arm check-types

demo:
	@echo "The first run installs a few Python packages and compiles the Rust: two or three CPU minutes."
	@echo "It is left unoptimised to keep that short, so it packs far slower than an installed tokbale."
	@$(call built,demo,demo) && python examples/demo.py

test: lint
	$(call within,test) && cargo test --locked --profile checked -p tokbale-core
	$(call built,test,checked) && python -m mypy.stubtest tokbale._native && pytest $(PARALLEL) $(ARGS)

lint: fuzz/Cargo.lock
	cargo fmt --check && cargo fmt --check $(FUZZ_CRATE)
	$(call within,test) && cargo clippy --locked --all-targets -- -D warnings
	cargo clippy $(FUZZ_CRATE) --no-default-features -- -D warnings
	$(call within,test) && ruff format --check && ruff check
	$(call within,test) && mypy && mypy --platform darwin && mypy --platform win32
	$(call within,test) && PYTHONPATH=python lint-imports --no-cache

format:
	cargo fmt && cargo fmt $(FUZZ_CRATE)
	$(call within,test) && ruff check --fix-only && ruff format

bench:
	$(call built,bench,release) && pytest benches $(ARGS)

compare:
	$(call built,bench,release) && python benches/compare.py $(ARGS)

# Only the manifest's target needs the extension.
fuzz: fuzz/Cargo.lock
	$(call $(if $(filter manifest,$(TARGETS)),built,within),fuzz,checked) && \
		python scripts/fuzz.py --seconds $(SECONDS) $(TARGETS)

# Cargo keeps these versions, and adds the few crates that only the fuzz targets need.
fuzz/Cargo.lock: Cargo.lock
	cp $< $@

wheel:
	rm -rf dist
	$(call within,wheel) && maturin build --release --out dist $(WHEEL_FLAGS) && maturin sdist --out dist

check-wheel: wheel
	$(call within,wheel) && python scripts/check_install.py

check-oldest:
	$(call with_rust,oldest) && $(call built,oldest,checked) && pytest $(OLDEST_TESTS) $(ARGS)

check-arm:
	rm -f dist/*aarch64.whl
	$(call with_rust,cross) && $(call within,wheel) && \
		maturin build --release --out dist --target aarch64-unknown-linux-gnu $(WHEEL_FLAGS)
	$(PYTHON) scripts/check_arm.py $(PARALLEL) $(ARGS)

# Checking types links nothing, so the C code of dependencies needs no compiler for these platforms.
check-types: export CC_x86_64_pc_windows_msvc = true
check-types: export CC_aarch64_apple_darwin = true
check-types: export TARGET_AR = $(CURDIR)/scripts/empty_archive.sh
check-types:
	$(call with_rust,cross) && $(call within,wheel) && cargo clippy --locked --all-targets \
		--target x86_64-pc-windows-msvc --target aarch64-apple-darwin -- -D warnings
