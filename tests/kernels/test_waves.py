import pytest
import torch

from tests.kernels.operands import everywhere, on_gpu
from vocable.kernels import plain
from vocable.kernels.spectrum import Spectrum

FRAME, SIZE, HOP = 480, 16, 4
sizes = pytest.mark.parametrize(
    ("device", "frames"), [*everywhere(9), *on_gpu(4096)], indirect=["device"]
)


def sequences(device, frames):
    """The live frames and rows of sequences of one frame and of two, with gaps of two."""
    live_frames = torch.tensor([0, 0, 1, 0, 0, 1, 1], device=device).bool().repeat(frames)[:frames]
    live_frames[-2:] = False
    live = live_frames.repeat_interleave(FRAME // HOP)
    return live_frames, live | live.roll(-1)


@sizes
def test_mix_sines(fused, device, frames):
    phases = torch.rand(4, 9, frames, device=device).permute(2, 0, 1)[:, :3]
    phases[:, 1:] *= 20
    operands = phases, torch.randn(9, device=device), torch.rand(FRAME, device=device) - 0.5
    found, wanted = fused.mix_sines(*operands), plain.mix_sines(*operands)
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=0)


@sizes
def test_analyse(fused, device, frames):
    live_frames, live = sequences(device, frames)
    samples = torch.randn(frames, FRAME, device=device)
    samples[~live_frames] = torch.nan
    operands = samples, Spectrum(SIZE, HOP, device), live_frames, live, torch.float32
    torch.testing.assert_close(fused.analyse(*operands), plain.analyse(*operands))


@sizes
def test_synthesise(fused, device, frames):
    live_frames, live = sequences(device, frames)
    x = 3 * torch.randn(len(live), SIZE + 2, device=device)  # some magnitudes reach the limit
    x[~live] = torch.nan
    found, wanted = (
        ops.synthesise(x, Spectrum(SIZE, HOP, device), live).view(frames, FRAME)[live_frames]
        for ops in (fused, plain)
    )
    torch.testing.assert_close(found, wanted, atol=2e-5, rtol=1e-5)
