import pytest
import torch

from tests.kernels.operands import everywhere, on_gpu
from vocable.kernels import plain
from vocable.kernels.decoding import IDLE, MAX_WINDOW, NOT_FINITE, Counter, Slots

# Temperature, top-p, penalty, top-k (None for all), window, most repeats, barred stop classes.
SETTINGS = [
    (1.0, 0.8, 1.0, 25, 10, 1, 1),
    (0.7, 0.93, 1.3, 7, 0, 1, 3),
    (1.0, 1.0, 1.0, 1, 0, 1, 0),
    (1.5, 1.0, 1.1, None, 0, 1, 3),
    (1.0, 0.01, 1.0, None, MAX_WINDOW, 2, 3),
    (0.01, 0.57, 1.0, 25, 2, 1, 1),
]


def new_state(device, classes):
    state = Slots.empty(len(SETTINGS) + 2, classes, device)
    for slot, (*knobs, top_k, window, repeats, barred) in enumerate(SETTINGS, 1):
        state.knobs[slot] = torch.tensor(knobs)
        count = 30 * (slot % 2)  # so that the ring of recent tokens wraps
        for column, value in {
            Counter.POSITION: 100,
            Counter.COUNT: count,
            Counter.LIVE: 1,
            Counter.MIN_TOKENS: count + 3,
            Counter.MAX_TOKENS: count + 2 + 5 * (slot - 1),
            Counter.BARRED: barred,
            Counter.TOP_K: top_k or classes,
            Counter.WINDOW: window,
            Counter.MAX_REPEATS: repeats,
            Counter.SEED: 2**32 - 977 * slot,
        }.items():
            state.counters[slot, column] = value
    return state


def draw_both(fused, logits, state, slots):
    twin, num_codes = Slots(*(t.clone() for t in state)), logits.shape[1] - 3
    tokens = fused.sample(logits, state, slots, num_codes).tolist()
    assert tokens == plain.sample(logits, twin, slots, num_codes).tolist()
    for name, found, wanted in zip(Slots._fields, state, twin, strict=True):
        assert torch.equal(found, wanted), name
    return tokens


@pytest.mark.parametrize("kind", ["smooth", "tied", "repeating", "stopping"])
@pytest.mark.parametrize(
    ("device", "classes", "steps"),
    [*everywhere(100, 4), *on_gpu(6564, 40)],
    indirect=["device"],
)
def test_draws_the_same_tokens(fused, device, classes, steps, kind):
    state = new_state(device, classes)
    slots = torch.randperm(len(state.counters), device=device)
    for _ in range(steps):
        logits = 2 * torch.randn(len(slots), classes, device=device)
        if kind == "tied":
            logits = logits.round().clamp(max=1)
        elif kind == "repeating":
            logits[:, 5] = 14
        elif kind == "stopping":
            logits[:, -3:] += 12
        draw_both(fused, logits, state, slots)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_reports_idle_slots_and_broken_logits(fused, device):
    logits = torch.randn(5, 100, device=device)
    logits[:4, 17] = torch.tensor([torch.nan, torch.nan, torch.inf, -torch.inf])
    tokens = draw_both(fused, logits, new_state(device, 100), torch.arange(5, device=device))
    assert tokens[:4] == [IDLE, NOT_FINITE, NOT_FINITE, NOT_FINITE]
    assert tokens[4] >= 0
