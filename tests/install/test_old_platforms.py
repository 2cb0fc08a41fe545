"""Building beside an old NCCL, or on an old kernel's headers."""

import json
import shlex
import subprocess

import pytest
from checkout import BUILD, ROOT

# What Linux 4.15 has of that which the sandbox uses.
OLD_SECCOMP = """\
#pragma once
#include <linux/types.h>
#define SECCOMP_SET_MODE_FILTER 1
#define SECCOMP_RET_ERRNO 0x00050000U
#define SECCOMP_RET_ALLOW 0x7fff0000U
struct seccomp_data { int nr; __u32 arch; __u64 instruction_pointer, args[6]; };
"""
NEWER_CALLS = "io_uring_setup", "move_mount", "openat2", "faccessat2", "pidfd_open", "close_range", "clone3"


def test_the_sandbox_compiles_on_old_headers(tmp_path):
    (tmp_path / "linux").mkdir()
    (tmp_path / "linux/seccomp.h").write_text(OLD_SECCOMP)
    (tmp_path / "asm").mkdir()
    forgotten = "".join(f"#undef __NR_{name}\n" for name in NEWER_CALLS)
    (tmp_path / "asm/unistd.h").write_text("#include_next <asm/unistd.h>\n" + forgotten)
    units = json.loads((BUILD / "compile_commands.json").read_text())
    commands = [unit["command"] for unit in units if "hangfuzz_sandbox.dir" in unit["command"]]
    assert commands
    for command in commands:
        subprocess.run([*shlex.split(command), "-isystem", tmp_path, "-fsyntax-only"], cwd=BUILD, check=True)


@pytest.mark.parametrize(("minor", "is_used"), [(9, False), (21, False), (22, True)])
def test_an_old_nccl_is_passed_over(tmp_path, minor, is_used):
    nccl = tmp_path / "nccl"
    for name in ("include/cuda_runtime_api.h", "lib/libnccl.so", "lib/libcudart.so"):
        (nccl / name).parent.mkdir(parents=True, exist_ok=True)
        (nccl / name).touch()
    (nccl / "include/nccl.h").write_text(f"#define NCCL_MAJOR 2\n#define NCCL_MINOR {minor}\n")
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.25)\nproject(user NONE)\n"
        f'include("{ROOT}/cmake/RealLibraries.cmake")\n'
    )
    options = [f"-DNCCL_ROOT={nccl}", "-DHANGFUZZ_WITH_TORCH=OFF"]
    said = subprocess.check_output(["cmake", "-S", tmp_path, "-B", tmp_path / "build", *options], text=True)
    assert (f"NCCL and CUDA in {nccl}" in said) == is_used
    assert (f"not using NCCL 2.{minor} " in said) != is_used
