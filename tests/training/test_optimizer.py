"""Loss scaling and clipping, against PyTorch's own."""

import copy
import math

import pytest
import torch
from torch import nn

from vocable.training import optimizer


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_steps_equal_those_of_a_grad_scaler_with_clipping(device, monkeypatch):
    monkeypatch.setattr(optimizer, "_GROWTH_STEPS", 2)
    torch.manual_seed(0)
    theirs = copy.deepcopy(network := nn.Linear(3, 2, device=device))
    ours, adam = optimizer.Optimizer(network, torch.float16), torch.optim.Adam(theirs.parameters())
    scaler = torch.amp.GradScaler(device, 256, growth_interval=2)
    for size in 0.1, 100, 1, math.inf, math.nan, 0.01, 30, 2:
        x = size * torch.randn(4, 3, device=device)
        ours.backward(network(x).square().mean())
        norm = ours.descend(1e-3)
        scaler.scale(theirs(x).square().mean()).backward()
        scaler.unscale_(adam)
        expected = nn.utils.clip_grad_norm_(theirs.parameters(), 5)
        scaler.step(adam)
        scaler.update()
        adam.zero_grad()
        torch.testing.assert_close(norm.nan_to_num(-1, -1), expected.nan_to_num(-1, -1))
        torch.testing.assert_close(network.state_dict(), theirs.state_dict())
        state = scaler.state_dict()
        assert ours.state()["scaler"].tolist() == [state["scale"], state["_growth_tracker"]]
