# Everything that these targets install goes into .venv, and everything that they build into build.
PYTHON ?= python3
VENV := .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check install --quiet
WORKERS ?= auto
# How far the static analyzer follows the paths through one function. This is its own default.
ANALYZER_NODES ?= 225000
PYTEST = $(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadgroup
SOURCES := $(shell find completions include src python -type f -not -name '*.pyc') meson.build meson.options pyproject.toml
C_FILES := $(shell find bench examples include src tests -name '*.[ch]' -o -name '*.cpp')
export PATH := $(BIN):$(PATH)

.PHONY: demo test test-unit test-sanitized test-fuzz test-slow test-releases test-cuda test-exhaustive test-gpu
.PHONY: test-long test-real lint format bench dist hunt clean

demo: $(VENV)/has-stanch $(VENV)/has-torch
	$(BIN)/stanch run -o build/demo -- $(BIN)/python examples/leaky_training.py

test: test-unit $(VENV)/has-stanch $(VENV)/has-test
	@tools/get libdw
	$(PYTEST) -m 'not slow and not releases and not cuda and not exhaustive and not real'

test-slow: test-unit $(VENV)/has-stanch $(VENV)/has-slow
	@tools/get chromium gdb allocators libdw zsh
	$(PYTEST) -m 'slow and not exhaustive'

test-releases: test-unit $(VENV)/has-test
	@tools/get ccache
	$(PYTEST) -m 'releases and not exhaustive'

test-cuda: $(VENV)/has-test
	@tools/get ccache
	$(PYTEST) -m 'cuda and not exhaustive'

# Many of these tests download or sleep, so a spare worker keeps the processors busy.
test-long test-exhaustive: WORKERS = $(shell expr $$(nproc) + 1)

test-long: test-unit $(VENV)/has-stanch $(VENV)/has-slow
	@tools/get ccache chromium gdb allocators libdw zsh
	$(PYTEST) -m '(slow or releases or cuda) and not exhaustive'

test-exhaustive: test-unit $(VENV)/has-stanch $(VENV)/has-slow $(VENV)/has-real
	@tools/get ccache chromium gdb allocators libdw aarch64 debootstrap
	$(PYTEST) -m exhaustive

test-gpu: $(VENV)/has-test
	$(PYTEST) -m cuda --gpu -rs

test-real: $(VENV)/has-stanch $(VENV)/has-slow $(VENV)/has-real
	$(PYTEST) -m real

test-fuzz: $(VENV)/has-build
	tests/fuzz/run $(SECONDS_EACH)

test-unit: build/unit/build.ninja
	$(BIN)/meson test -C build/unit --print-errorlogs

test-sanitized: build/sanitized/build.ninja
	$(BIN)/meson test -C build/sanitized --print-errorlogs

lint: build/unit/build.ninja $(VENV)/has-lint $(VENV)/has-torch
	@tools/get valgrind
	$(BIN)/meson compile -C build/unit
	@echo clang-format, clang-tidy
	@$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	@$(BIN)/python tools/one_command_each.py build/unit build/lint
	@printf '%s\n' $(filter %.c %.cpp,$(C_FILES)) | xargs -P "$$(nproc)" -n 8 $(BIN)/clang-tidy --quiet -p build/lint \
		$(addprefix --extra-arg=,-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES))
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(VENV)/has-lint
	$(BIN)/clang-format -i $(C_FILES)
	$(BIN)/ruff format .

bench: $(VENV)/has-stanch $(VENV)/has-slow $(VENV)/has-bench
	@tools/get heaptrack
	@tools/get valgrind
	$(BIN)/python bench/steps.py time
	$(BIN)/python bench/runs.py
	$(BIN)/python bench/footprint.py start-up
	$(BIN)/python bench/footprint.py memory
	$(BIN)/python bench/snapshots.py
	$(BIN)/python bench/weights.py
	$(BIN)/python bench/gauges.py
	$(BIN)/python bench/checks.py
	$(BIN)/python bench/steps.py instructions
	$(BIN)/python bench/runs.py instructions

# The newest PyTorch has an environment of its own.
hunt:
	$(PYTHON) -m venv build/newest
	build/newest/bin/python -m pip install --quiet -r requirements/newest.txt .
	build/newest/bin/python tools/hunt/hunt.py

dist: $(VENV)/has-dist
	$(BIN)/python tools/dist.py

clean:
	rm -rf build dist $(VENV)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# PyTorch goes first, so that no other package chooses its release.
$(VENV)/has-test $(VENV)/has-real: $(VENV)/has-torch
$(VENV)/has-slow: $(VENV)/has-test $(VENV)/has-dist
$(VENV)/has-dist: $(VENV)/has-build
$(VENV)/has-%: requirements/%.txt $(VENV)/pyvenv.cfg
	$(PIP) -r $<
	@touch $@

$(VENV)/has-stanch: $(SOURCES) $(VENV)/has-build
	$(PIP) --no-build-isolation --force-reinstall --config-settings=build-dir=build/wheel .
	@touch $@

build/unit/build.ninja: | $(VENV)/has-build
	@tools/get cmocka
	$(BIN)/meson setup build/unit -Dunit_tests=true -Dwerror=$(if $(CI),true,false)

build/sanitized/build.ninja: | $(VENV)/has-build
	@tools/get cmocka
	$(BIN)/meson setup build/sanitized -Dunit_tests=true -Db_sanitize=address,undefined -Db_lundef=false \
		-Dc_args=-fno-sanitize-recover=all
