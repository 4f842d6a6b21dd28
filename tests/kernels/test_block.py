import pytest
import torch

from tests.kernels.operands import assert_rows_close, dense, everywhere, on_gpu, widened
from vocable.kernels import plain
from vocable.kernels.dense import Block


def check(finish, device, rows, width, last):
    block = Block(
        dense(device, 2 * width, width),
        dense(device, width, 4 * width, norm="layer"),
        dense(device, 4 * width, width),
        None if last else dense(device, width, 6 * width, norm="layer"),
    )
    attended, x = (torch.randn(rows, n * width, device=device).half() for n in (2, 1))
    attended[7] = torch.nan  # rows between sequences hold anything
    real = torch.arange(rows, device=device) != 7
    y, qkv = finish(attended, x, block)
    wanted, wanted_qkv = plain.finish_block(
        attended.float(), x.float(), Block(*map(widened, block))
    )
    assert_rows_close(y[real], wanted[real])
    if last:
        assert qkv is None
    else:
        assert_rows_close(qkv[real], wanted_qkv[real])


@pytest.mark.parametrize(
    ("device", "rows", "width", "last"),
    [
        *everywhere(70, 64, False),
        *everywhere(70, 64, True),
        *on_gpu(250, 256, False),
        *on_gpu(8001, 256, True),
        *on_gpu(33_791, 256, False),
    ],
    indirect=["device"],
)
def test_finish_block(fused, device, rows, width, last):
    check(fused.finish_block, device, rows, width, last)


@pytest.mark.parametrize(
    ("device", "rows", "width", "last", "tile"),
    [
        ("cpu", 70, 64, False, (64, 64, 64, 4, 2)),
        ("cpu", 70, 64, False, (64, 32, 64, 4, 2, 1)),
        ("cpu", 70, 64, True, (64, 32, 64, 4, 2)),
        *on_gpu(9001, 256, False, (64, 32, 32, 4, 2)),
    ],
    indirect=["device"],
)
def test_in_one_kernel(fused, device, rows, width, last, tile):
    def finish(*args):
        return fused.block.in_one_kernel(*args, fused.block.BlockTile(*tile))

    check(finish, device, rows, width, last)
