import re
from functools import cache, partial
from types import SimpleNamespace

import pytest
import torch

from tests.kernels.operands import assert_rows_close, dense, widened
from vocable.kernels import plain
from vocable.kernels.backbone import Backbone, Layer
from vocable.kernels.decoding import PAGE_TOKENS, Watch
from vocable.models.lm import rotary_table

CUDA, WIDTH, HIDDEN, CELL, NUM_LAYERS = torch.device("cuda"), 896, 4864, 256, 3
# In each layer and group: the watched heads' bits, and their channel.
WATCHED = [[[0b1000001, 2], [0, 0]], [[0, 0], [0, 0]], [[0b10, 0], [0b100, 1]]]


@pytest.fixture(params=[pytest.param("cuda", marks=pytest.mark.gpu)])
def step(ops):
    return partial(ops.decode_layers, ops)


@cache
def backbone(dtype):
    def layer():
        sizes = [(WIDTH, WIDTH + CELL), (WIDTH, WIDTH), (WIDTH, 2 * HIDDEN), (HIDDEN, WIDTH)]
        norms = "rms", None, "rms", None
        pairs = zip(sizes, norms, strict=True)
        return Layer(*(dense(CUDA, *size, norm=norm, dtype=dtype) for size, norm in pairs))

    torch.manual_seed(0)
    with CUDA:
        return Backbone([layer() for _ in range(NUM_LAYERS)], rotary_table(64, 1e6))


def operands(positions, dtype=torch.bfloat16):
    """Cells that no row has filled are not numbers."""
    model, rows, per_row = backbone(dtype), len(positions), max(positions) // PAGE_TOKENS + 2
    torch.manual_seed(1)
    with CUDA:
        pages, positions = torch.randperm(rows * per_row).view(rows, -1), torch.tensor(positions)
        cells = (pages[:, :, None] * PAGE_TOKENS + torch.arange(PAGE_TOKENS)).flatten(1)
        cache = torch.randn(NUM_LAYERS, cells.numel(), CELL, dtype=dtype)
        cache[:, cells[torch.arange(cells.shape[1]) >= positions[:, None]]] = torch.nan
        return torch.randn(rows, WIDTH, dtype=dtype), model, positions, pages, cache


def in_float32(x, model, positions, pages, cache):
    layers = [Layer(*map(widened, layer)) for layer in model.layers]
    return x.float(), Backbone(layers, model.rotary), positions, pages, cache.float()


def test_it_compiles_without_spills_for_few_rows_of_the_released_shape(hopper):
    def choose(rows=8, hidden=HIDDEN, dtype=torch.bfloat16):
        layer = SimpleNamespace(down=SimpleNamespace(weight=torch.empty(WIDTH, 1, hidden)))
        x, model = torch.empty(rows, WIDTH, dtype=dtype), Backbone([layer], torch.empty(1, 64))
        return hopper.decode.choose(plain, x, model, None, None, torch.empty(1, 1, CELL))

    assert [choose(rows=9), choose(hidden=1024), choose(dtype=torch.float32)] == [None] * 3
    assert choose(rows=1) == choose()
    assert re.findall(r"(\d+) bytes spill", hopper.runtime.build(choose()).report) == ["0", "0"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "positions",
    [
        *([0], [1], [300], [4095], [31, 32], [33, 511, 512], [513, 64, 1023, 1024, 1025]),
        *(range(5, 1000, 250), range(15, 600, 100), range(16, 700, 100), range(17, 800, 100)),
    ],
    ids=str,
)
def test_a_step_matches_its_twin(step, positions, dtype):
    ours = operands(positions, dtype)
    theirs, before = in_float32(*ours), ours[-1].clone()
    assert_rows_close(step(*ours), plain.decode_layers(plain, *theirs), dtype)
    cache, wanted = ours[-1], theirs[-1]
    written = (before.isnan() & ~wanted.isnan()).all(2)
    assert_rows_close(cache[written], wanted[written], dtype)
    torch.testing.assert_close(cache[~written], before[~written], atol=0, rtol=0, equal_nan=True)


def test_watching_records_the_text_and_changes_nothing_else(step):
    ours = operands([40, 700, 33, 90], torch.float16)
    with CUDA:
        texts, slots = (
            torch.tensor([[1, 5], [0, 0], [150, 512], [7, 33]]),
            torch.tensor([3, 2, 1, 0]),
        )
        watch, twin = (
            Watch(torch.tensor(WATCHED), texts, trace, slots)
            for trace in torch.zeros(2, 4, 4, 3, 512)
        )
        inside = (torch.arange(512) < texts[:, 1:])[:, None, None]
    plain.decode_layers(plain, *in_float32(*ours), twin)
    assert torch.equal(step(*ours, watch), step(*ours))
    assert watch.trace.sum() > 1
    torch.testing.assert_close(watch.trace, twin.trace * inside, atol=1e-5, rtol=0.03)


def test_a_row_is_untouched_by_idle_and_broken_ones(step):
    x, model, positions, pages, cache = operands([77, 0, 0, 50])
    alone = step(x[:1], model, positions[:1], pages[:1], cache)
    pages[2] = pages[1]  # the rows that pad a batch share a page
    x[3].view(torch.int16).fill_(-1)  # the very NaN that marks a word as missing
    y = step(x, model, positions, pages, cache)
    assert torch.equal(y[:1], alone)
    assert y.isnan().any(1).tolist() == [False, False, False, True]


def test_replays_follow_their_inputs_and_repeat_exactly(step):
    x, model, positions, pages, cache = ours = operands([30, 510, 200])
    inputs, first, graph = (
        torch.randn(5, *x.shape, device=CUDA),
        positions.clone(),
        torch.cuda.CUDAGraph(),
    )

    def follow(run):
        for i, row in enumerate(inputs):
            x.copy_(row), positions.copy_(first + i)
            yield run().clone()

    wanted = torch.stack([*follow(lambda: step(*ours))])
    with torch.cuda.graph(graph):
        y = step(x, model, positions, pages, cache)
    for _ in range(40):
        assert torch.equal(torch.stack([*follow(lambda: graph.replay() or y)]), wanted)
