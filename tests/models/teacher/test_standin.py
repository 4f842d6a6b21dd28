"""Full-size runs, which need neither transformers nor a download."""

import pytest
import torch

from tests.models.teacher.signals import HALF, error, noise
from vocable.models.teacher import Teacher, attention, describe_teacher
from vocable.models.teacher import teacher as module

CUDA = torch.device("cuda")


def test_the_stand_in_keeps_its_scale_in_16_bits(half_device):
    teacher = Teacher(describe_teacher("standin", 1), half_device)
    assert 1 < teacher.embed(noise(720))[0].std() < 2


@pytest.mark.gpu
def test_a_full_batch_runs_at_full_size_without_waiting_for_the_gpu():
    teacher = Teacher(describe_teacher("standin", None), CUDA)
    waves = noise(400, 560_000, *range(32_000, 350_000, 7001))
    (alone,) = teacher.embed(waves[2:3])
    torch.cuda.set_sync_debug_mode("error")
    try:
        together = teacher.embed(waves)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(x.is_cuda and x.isfinite().all() for x in together)
    assert error(together[2], alone.cpu()) < HALF


@pytest.mark.gpu
def test_flash_attention_agrees_with_plain_attention_at_full_size(monkeypatch):
    info, waves = describe_teacher("standin", 2), noise(400, 560_000, 32_000)
    fast = Teacher(info, CUDA).embed(waves)
    monkeypatch.setattr(attention, "has_flash", lambda *_: False)
    monkeypatch.setattr(module, "_working_type", lambda device: torch.float32)
    assert max(map(error, fast, [x.cpu() for x in Teacher(info, CUDA).embed(waves)])) < HALF
