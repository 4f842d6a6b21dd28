"""The header of a warpgroup's products, whose assembly must list every register by number."""

_WIDTHS = range(16, 257, 16)


def _multiply(width: int, a_in_registers: bool) -> str:
    count = width // 2
    sums = ", ".join(f"%{i}" for i in range(count))
    outputs = ", ".join(f'"+f"(y[{i}])' for i in range(count))
    add, b, b_by_depth, *a = (f"%{count + i}" for i in range(7))
    if a_in_registers:
        kind, inputs = "const u32*", '"r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3])'
        operands = f"{{{', '.join(a)}}}, {b}, add, 1, 1, {b_by_depth}"
    else:
        kind, inputs = "u64", '"l"(a), "n"(A_BY_DEPTH)'
        operands = f"{a[0]}, {b}, add, 1, 1, {a[1]}, {b_by_depth}"
    return f"""
template <int B_BY_DEPTH = 0, int A_BY_DEPTH = 0>
INLINE void multiply(float (&y)[{count}], {kind} a, u64 b, bool add) {{
  asm volatile("{{.reg .pred add; setp.ne.b32 add, {add}, 0;"
               "wgmma.mma_async.sync.aligned.m64n{width}k16.f32." OPERAND "." OPERAND
               " {{{sums}}}, {operands};}}"
               : {outputs} : "r"(int(add)), "l"(b), "n"(B_BY_DEPTH), {inputs});
}}
"""


def header() -> str:
    return "".join(_multiply(width, form) for width in _WIDTHS for form in (False, True))
