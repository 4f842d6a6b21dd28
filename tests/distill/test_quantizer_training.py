import pytest
import torch

from vocable.errors import InputError
from vocable.models.quantizer import train

CPU = torch.device("cpu")


def gaussian(count, seed=0):
    """Eight directions of sixteen carry nearly all the variance, far from the origin."""
    random = torch.Generator().manual_seed(seed)
    turn = torch.linalg.qr(torch.randn(16, 16, generator=random)).Q
    return torch.randn(count, 16, generator=random) * torch.tensor([1, 0.01] * 8) @ turn + 30


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("num_bytes", "lloyd_max"), [(1, 0.3634), (2, 0.1175)])
def test_it_beats_the_best_quantizer_of_single_directions(num_bytes, lloyd_max, device):
    known, new = gaussian(22_000).split(20_000)
    error = train(known, num_bytes, torch.device(device)).error(new.to(device))
    assert 2 ** (-2 * num_bytes) < error < lloyd_max  # the first is Shannon's bound


def test_the_seed_fixes_the_quantizer_and_progress_rises_to_one():
    shown = []
    ids = [train(gaussian(1024), 1, CPU, seed=s, steps=8, show=shown.append).id for s in (1, 1, 2)]
    assert ids[0] == ids[1] != ids[2]
    assert (shown[:8], shown[7]) == (sorted(set(shown)), 1)


@pytest.mark.parametrize("scale", [1e-4, 1e3])
def test_the_scale_of_the_frames_does_not_matter(scale):
    x = gaussian(4000)
    usual, scaled = (train(one, 1, CPU, steps=10).error(one) for one in (x, x * scale))
    assert scaled == pytest.approx(usual, rel=0.05)


def test_more_bytes_than_the_frames_can_use():
    x = gaussian(4).repeat(256, 1)
    assert train(x, 4, CPU, steps=4).error(x) < 0.01


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (torch.ones(2000, 4), "all the same"),
        (torch.full((2000, 4), torch.nan), "not finite"),
        (torch.ones(100, 4), "at least 1,024 frames"),
        (torch.ones(2000, 4).long(), "floating-point"),
    ],
)
def test_bad_frames(frames, message):
    with pytest.raises(InputError, match=message):
        train(frames, 1, CPU)
