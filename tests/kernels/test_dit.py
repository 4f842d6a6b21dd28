import pytest
import torch

from tests.kernels.members import SITES, assert_same_memories, in_float32, lay_out, memory, pack
from tests.kernels.operands import assert_rows_close, dense, everywhere, on_gpu, widened
from vocable.kernels import plain
from vocable.kernels.dense import Branch, Norm
from vocable.kernels.packing import FULL, Site

MANY = 4300  # rows, which is past the threshold where tiles change


def neighbours(device, width, rows, longest):
    """Members with no rows between them."""
    past, later, keep, short, more = (
        memory(device, n, 16, 30, width) for n in (50, 40, 100, 20, 10)
    )
    specs = [(longest, FULL), (70, 50, (past,)), (3, 50), (130, 50, (), keep), (40, 20, (), short)]
    specs.append((15, 10, (past, later), more))
    return lay_out(device, specs, width, rows, context_rows=0)


@pytest.mark.parametrize(
    ("device", "width", "group", "rows", "longest"),
    [
        *everywhere(16, 8, 0, 65),
        ("cpu", 32, 32, MANY, 200),
        *on_gpu(1024, 64, 0, 500),
        *on_gpu(1024, 64, MANY, 801),
    ],
    indirect=["device"],
)
def test_grouped_conv(fused, device, width, group, rows, longest):
    members, x = neighbours(device, width, rows, longest)
    layer, units = dense(device, group, width, 31), torch.logspace(-3, 9, width, device=device)
    twins, real = in_float32(members), x[:, 0].isfinite()
    site = Site(torch.ones(1, dtype=torch.int64, device=device), 1, SITES, width, 30)
    found = fused.grouped_conv(x, layer, units, pack(members, device), site)
    wanted = plain.grouped_conv(x.float(), widened(layer), units, pack(twins, device), site)
    assert_rows_close(found[real], wanted[real])
    assert_same_memories(members, twins)


@pytest.mark.parametrize(
    ("device", "rows", "width"),
    [*everywhere(37, 80), *on_gpu(128, 1024), *on_gpu(MANY + 1, 1024)],
    indirect=["device"],
)
@pytest.mark.parametrize(("count", "update"), [(1, True), (1, False), (2, True), (2, False)])
@pytest.mark.parametrize("level", [0.01, 1e9])
def test_modulate(fused, device, rows, width, count, update, level):
    def noise(*shape):
        return torch.randn(shape, device=device)

    before, norm = level * noise(rows, width), Norm(noise(width), noise(width), 1e-4)
    branches = [Branch(noise(rows, width).half(), level * noise(width)) for _ in range(count)]
    ours, theirs = before.clone(), before.clone()
    found = fused.modulate(ours, branches, norm, update)
    wanted = plain.modulate(theirs, [Branch(*map(widened, b)) for b in branches], norm, update)
    assert found.dtype == torch.float16
    assert_rows_close(found, wanted)
    assert torch.equal(theirs, before) != update
    torch.testing.assert_close(ours, theirs, atol=1e-5 * level, rtol=0)


@pytest.mark.parametrize(
    ("device", "heads", "size", "rows"),
    [*everywhere(2, 16, 0), *on_gpu(16, 64, 0), *on_gpu(16, 64, MANY)],
    indirect=["device"],
)
def test_rotate_first_head(fused, device, heads, size, rows):
    members, before = neighbours(device, 3 * heads * size, rows, 200)
    angles = torch.randn(200, size // 2, device=device)
    rotary, ours, theirs = (
        torch.cat([angles.cos(), angles.sin()], 1),
        before.clone(),
        before.float(),
    )
    fused.rotate_first_head(ours, rotary, pack(members, device))
    plain.rotate_first_head(theirs, rotary, pack(members, device))
    torch.testing.assert_close(ours.float(), theirs, atol=1e-5, rtol=1e-3, equal_nan=True)
    changed = (ours != before)[:200].any(0).view(3, heads, size).any(2)
    assert changed.nonzero().tolist() == [[0, 0], [1, 0]]
