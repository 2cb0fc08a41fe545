JOBS ?= $(shell nproc)
PYTHON ?= python3
HANGFUZZ := build/bin/hangfuzz
OLDEST_TORCH := 2.7.1

# Makes its targets at the same time, which keeps the cores busy while one of them waits.
TOGETHER = $(MAKE) --no-print-directory --jobs

.PHONY: build demo demo-python core-packages test-packages build-ahead setup build-sanitized
.PHONY: test lint test-all test-cpp
.PHONY: test-sanitized test-python test-long test-slow test-long-cpp test-long-python test-clang
.PHONY: test-oldest-torch dist bench real-hangs clean
.PHONY: gpu-bundle gpu-check gpu-check-scripts gpu-check-loops

# The C++ core alone: no PyTorch, no GPU.
build: core-packages
	test -f build/build.ninja || cmake --preset release
	cmake --build build -j $(JOBS) --target hangfuzz

demo: build
	$(HANGFUZZ) fuzz dataloader-reload; test $$? = 1
	$(HANGFUZZ) fuzz dataloader-reload-fixed

demo-python: build .venv/.torch
	$(HANGFUZZ) fuzz --runs 20 examples/pytorch/train.py; test $$? = 1
	$(HANGFUZZ) fuzz --runs 20 examples/pytorch/train_fixed.py

# After the build, which would otherwise find this torch and compile the modules for real ranks too.
.venv/.torch: | build
	scripts/install-packages wheel
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install torch
	touch $@

core-packages:
	scripts/install-packages core

test-packages: core-packages
	scripts/install-packages test

# What needs no PyTorch is compiled while apt and pip work.
build-ahead: core-packages
	test -f .venv/.installed || { cmake --preset dev -DHANGFUZZ_WITH_TORCH=OFF -DHANGFUZZ_WITH_NCCL=OFF && \
	  nice cmake --build build -j $(JOBS) --target hangfuzz core_tests; }

setup: build-ahead test-packages .venv/.installed
	cmake --preset dev
	cmake --build build -j $(JOBS)

.venv/.installed: requirements-dev.txt pyproject.toml | test-packages
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet -r requirements-dev.txt
	@# Without compiling: the command that this installs finds the program in build/.
	.venv/bin/python -m pip install --quiet --no-build-isolation --config-settings wheel.cmake=false --editable .
	touch $@

build-sanitized: core-packages
	cmake --preset sanitize
	nice cmake --build --preset sanitize -j $(JOBS)

test:
	+$(TOGETHER) setup build-sanitized
	+$(TOGETHER) --keep-going lint test-all

lint:
	nice -n 19 scripts/lint

# One suite at a time, so that real ranks get their share of the cores before their timeouts.
test-all:
	$(MAKE) --no-print-directory --jobs 1 test-cpp test-sanitized test-python

test-cpp:
	ctest --preset dev -j $(JOBS)

test-sanitized: build-sanitized
	ctest --preset sanitize -j $(JOBS)

test-python:
	.venv/bin/python -m pytest -q -m "not long" --numprocesses $(JOBS) --durations 10

test-long: setup
	$(MAKE) --no-print-directory --jobs 1 --keep-going test-slow test-clang test-oldest-torch

# The tests marked long, among them every way of installing.
test-slow: test-long-cpp test-long-python

test-long-cpp:
	scripts/install-packages long
	ctest --test-dir build -j $(JOBS) --output-on-failure --label-regex long

test-long-python:
	scripts/install-packages long
	.venv/bin/python -m pip install --quiet -r examples/llama/requirements.txt
	.venv/bin/python -m pytest -q -m long --numprocesses $(JOBS) --durations 10

test-clang:
	scripts/install-packages long
	cmake --preset clang
	cmake --build --preset clang -j $(JOBS)
	ctest --preset clang -j $(JOBS)

test-oldest-torch:
	scripts/test-with-torch $(OLDEST_TORCH) --numprocesses $(JOBS)

dist:
	scripts/install-packages wheel
	PYTHON=$(PYTHON) scripts/build-dist

bench: setup
	scripts/install-packages bench
	.venv/bin/python -m pip install --quiet -r examples/llama/requirements.txt
	bench/run

real-hangs: setup
	.venv/bin/python bench/real_hangs.py

# The bundle is made where there is a network. The check needs only that, a compiler, torch and a GPU.
gpu-bundle: setup dist
	cmake --build build --target gpu_bundle
	cp dist/*.whl build-gpu-bundle/

# The scripts come first, since they need no build and settle the most rules.
gpu-check:
	test -f build-gpu-bundle/predictions.json || $(MAKE) gpu-bundle
	$(MAKE) --no-print-directory --jobs 1 --keep-going gpu-check-scripts gpu-check-loops

gpu-check-scripts:
	rm -rf build-gpu/wheel
	$(PYTHON) -m pip install --quiet --no-index --no-deps --target build-gpu/wheel build-gpu-bundle/*.whl
	PYTHONPATH=$(CURDIR)/build-gpu/wheel:$(CURDIR)/tests/support \
	  $(PYTHON) tests/gpu_check/check_scripts.py --out build-gpu $(CHECK_OPTIONS) $(ONLY)

gpu-check-loops:
	cmake -S tests/gpu_check -B build-gpu -DCMAKE_BUILD_TYPE=Release
	cmake --build build-gpu -j $(JOBS)
	build-gpu/gpu_check build-gpu-bundle $(ONLY)

clean:
	rm -rf build build-sanitize build-clang build-gpu build-gpu-bundle dist
