import pytest
import torch

from vocable.models.teacher import teacher as module


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def half_device(request, monkeypatch):
    monkeypatch.setattr(module, "_working_type", lambda device: torch.float16)
    return torch.device(request.param)
