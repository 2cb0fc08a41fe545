JOBS ?= $(shell nproc)
PYTHON ?= python3
HANGFUZZ := build/bin/hangfuzz

.PHONY: build demo setup test test-long lint test-cpp test-sanitized test-python bench gpu-bundle gpu-check clean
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
	ctest --test-dir build -j $(JOBS) --output-on-failure --label-exclude long

test-sanitized:
	cmake --preset sanitize
	cmake --build build-sanitize -j $(JOBS) --target core_tests
	ctest --test-dir build-sanitize -j $(JOBS) --output-on-failure --label-regex core

test-python:
	.venv/bin/python -m pytest -q -m "not long"

test-long: setup
	scripts/install-packages bench
	ctest --test-dir build -j $(JOBS) --output-on-failure --label-regex long
	.venv/bin/python -m pytest -q -m long
	cmake -S examples/own-loop -B build-own-loop -G Ninja -DCMAKE_UNITY_BUILD=ON
	cmake --build build-own-loop -j $(JOBS)
	ctest --test-dir build-own-loop --output-on-failure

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
	rm -rf build build-sanitize build-own-loop build-gpu build-gpu-bundle
