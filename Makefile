JOBS ?= $(shell nproc)
PYTHON ?= python3
HANGFUZZ := build/bin/hangfuzz
OLDEST_TORCH := 2.7.1

.PHONY: build demo setup test lint test-cpp test-sanitized test-python test-long test-slow test-clang
.PHONY: test-oldest-torch dist bench gpu-bundle gpu-check clean
.NOTPARALLEL:

# The C++ core alone: no PyTorch, no GPU.
build:
	scripts/install-packages core
	test -f build/build.ninja || cmake --preset release
	cmake --build build -j $(JOBS) --target hangfuzz

demo: build
	$(HANGFUZZ) fuzz dataloader-reload; test $$? = 1
	$(HANGFUZZ) fuzz dataloader-reload-fixed

setup:
	scripts/install-packages test
	$(MAKE) .venv/.installed
	cmake --preset dev
	cmake --build build -j $(JOBS)

.venv/.installed: requirements-dev.txt pyproject.toml
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet -r requirements-dev.txt
	@# Without compiling: the command that this installs finds the program in build/.
	.venv/bin/python -m pip install --quiet --no-build-isolation --config-settings wheel.cmake=false --editable .
	touch $@

test: setup lint test-cpp test-sanitized test-python

lint:
	scripts/lint

test-cpp:
	ctest --preset dev -j $(JOBS)

test-sanitized:
	cmake --preset sanitize
	cmake --build --preset sanitize -j $(JOBS)
	ctest --preset sanitize -j $(JOBS)

test-python:
	.venv/bin/python -m pytest -q -m "not long"

test-long: setup test-slow test-clang test-oldest-torch

# The tests marked long, among them every way of installing.
test-slow:
	scripts/install-packages long
	ctest --test-dir build -j $(JOBS) --output-on-failure --label-regex long
	.venv/bin/python -m pytest -q -m long

test-clang:
	scripts/install-packages long
	cmake --preset clang
	cmake --build --preset clang -j $(JOBS)
	ctest --preset clang -j $(JOBS)

test-oldest-torch:
	scripts/test-with-torch $(OLDEST_TORCH)

dist:
	scripts/install-packages wheel
	PYTHON=$(PYTHON) scripts/build-dist

bench: setup
	scripts/install-packages bench
	bench/run

# The bundle is made where there is a network. The check needs only that, a compiler, NCCL and a GPU.
gpu-bundle: setup
	cmake --build build --target gpu_bundle

gpu-check:
	test -f build-gpu-bundle/predictions.json || $(MAKE) gpu-bundle
	cmake -S tests/gpu -B build-gpu -DCMAKE_BUILD_TYPE=Release
	cmake --build build-gpu -j $(JOBS)
	build-gpu/gpu_check build-gpu-bundle $(ONLY)

clean:
	rm -rf build build-sanitize build-clang build-gpu build-gpu-bundle dist
