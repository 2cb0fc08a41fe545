"""find_package and FetchContent, with the lines that docs/installing.md shows."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from checkout import BIN, BUILD, ROOT
from manual import blocks

pytestmark = pytest.mark.long


def shown(word):
    [text] = [
        block.text for block in blocks("cmake") if block.page.name == "installing.md" and word in block.text
    ]
    return text


def configure(room, lines, *options, loops="own-loop/loops.cpp", **how):
    head = "cmake_minimum_required(VERSION 3.25)\nproject(mine LANGUAGES CXX)\n"
    (room.folder / "CMakeLists.txt").write_text(head + lines)
    shutil.copy(ROOT / "examples" / loops, room.folder / "loops.cpp")
    return room("cmake", "-B", "build", "-G", "Ninja", *options, **how)


def find_the_fault(room, program):
    assert "loops.cpp" in room(program, "fuzz", "early-stopping", status=1)
    room(program, "suite")


def test_find_package_without_cuda_or_libtorch(room):
    source = room.snapshot()
    # Warnings as errors, as in the dev preset, whose objects ccache has.
    log = room("cmake", "-S", source, "--preset", "release", "-DHANGFUZZ_WARNINGS_AS_ERRORS=ON")
    assert "no LibTorch" in log and "no NCCL" in log
    room("cmake", "--build", source / "build")
    room("cmake", "--install", source / "build", "--prefix", room.top / "first place")
    example = shutil.copytree(source / "examples/own-loop", room.top / "example")
    shutil.rmtree(source)
    prefix = (room.top / "first place").rename(room.top / "moved here")
    room.environment["CMAKE_PREFIX_PATH"] = prefix

    headers = {str(path.relative_to(prefix / "include/hangfuzz")) for path in prefix.rglob("*.hpp")}
    assert {Path(header).parts[0] for header in headers} == {
        "hangfuzz.hpp",
        "gtest.hpp",
        "cli",
        "loop",
        "trace",
    }
    assert not headers & {"loop/blocks/reducer.hpp", "trace/json.hpp", "cli/options.hpp"}

    refusal = configure(room, "find_package(hangfuzz REQUIRED COMPONENTS main torch)", status=1)
    assert "no component 'torch'" in refusal
    configure(room, shown("COMPONENTS main)") + shown("add_executable"))
    room("cmake", "--build", "build")
    find_the_fault(room, "build/my-job")

    room("cmake", "-S", example, "-B", "example", "-G", "Ninja")
    room("cmake", "--build", "example")
    assert "0 tests failed out of 2" in room("ctest", "--test-dir", "example")

    # The program brings its Python package, for any Python that has torch.
    shutil.copy(ROOT / "tests/support/train.py", room.folder)
    (room.top / "python").write_text(f'#!/bin/sh\nexec {Path(sys.executable).resolve()} -S "$@"\n')
    (room.top / "python").chmod(0o755)
    packages = next(Path(sys.prefix).resolve().glob("lib/*/site-packages"))
    room(prefix / "bin/hangfuzz", "run", "train.py", HANGFUZZ_PYTHON=room.top / "python", PYTHONPATH=packages)


def test_find_package_with_libtorch_and_real_ranks(room):
    prefix = room.top / "prefix"
    hidden, room.hidden = room.hidden, set()
    room("cmake", "--install", BUILD, "--prefix", prefix)
    room.hidden = hidden
    room(prefix / "bin/hangfuzz", "real", "--backend", "gloo", "all-reduce-loop")

    lines = shown("add_executable") + "target_link_libraries(my-job PRIVATE hangfuzz::torch)\n"
    lines = "find_package(hangfuzz REQUIRED COMPONENTS main torch gloo nccl)\n" + lines
    configure(room, lines, loops="libtorch/train.cpp", CMAKE_PREFIX_PATH=prefix)
    room("cmake", "--build", "build")
    room("build/my-job", "run", "-n", "2", "train")
    room("build/my-job", "real", "-n", "2", "--backend", "gloo", "train")


def test_fetch_content_with_clang_searches_as_gcc_does(room):
    source = room.snapshot()
    lines = shown("FetchContent").replace("file:///path/to/hangfuzz", source.as_uri())
    configure(room, lines + shown("add_executable"), "-DHANGFUZZ_WARNINGS_AS_ERRORS=ON", CXX="clang++-19")
    shutil.rmtree(source)
    room("cmake", "--build", "build")
    find_the_fault(room, "build/my-job")

    searches = []
    for program in ("build/my-job", shutil.copy(BIN / "own-loop", room.top)):
        room(program, "fuzz", "--runs", "500", "--json", "result.json", "early-stopping-fixed")
        result = json.loads((room.folder / "result.json").read_text())
        searches.append((result["calls"], result["trace_hash"]))
    assert searches[0] == searches[1]
