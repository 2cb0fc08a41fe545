"""For check_kernels.py. Triton's interpreter looks for `tl` among a kernel's globals."""

import triton
import triton.language as tl


@triton.jit
def doubled(values):
    return values + values


@triton.autotune([triton.Config({"BLOCK": 4}), triton.Config({"BLOCK": 8})], key=["width"])
@triton.jit
def row_sums(rows, sums, width, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(rows + row * width + columns, mask=columns < width, other=0)
    tl.store(sums + row, tl.sum(doubled(values)))


@triton.jit
def put(address, value):
    tl.store(address, value)


@triton.jit
def assembly(source, index, out):
    address = out + tl.load(index)
    unit = tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r", [], tl.int32, True, 1)
    put(address, tl.load(source) + unit)
