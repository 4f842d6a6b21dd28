"""Updating a network's weights: accumulation, loss scaling, clipping and Adam, among workers."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from vocable.errors import InputError, VocableError
from vocable.jobs.team import rank_and_size
from vocable.training import workers

_LONGEST_GRADIENT = 5.0
_FIRST_SCALE, _LEAST_SCALE = 256, 2.0**-30  # of the loss, in float16
_GROWTH_STEPS = 2000  # with finite gradients, after which that scale doubles
_ALIGNMENT = 256  # of each weight's gradient, for vectorised kernels
_MOMENTS = ("exp_avg", "exp_avg_sq")


def training_dtype(asked: torch.dtype | None, device: torch.device) -> torch.dtype:
    if device.type == "mps":
        raise InputError("Training needs float64, which mps lacks. Use the cpu.")
    if asked or device.type == "cpu":
        return asked or torch.float32
    return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16


def diverged(what: str) -> VocableError:
    return VocableError(
        f"Training has diverged: {what} no longer finite. The last checkpoint is kept. "
        "Try --dtype float32, or a lower --learning-rate."
    )


class Optimizer:
    """Adam and a loss scaler, for those weights of a network that take gradients."""

    def __init__(
        self, network: nn.Module, dtype: torch.dtype, beta2: float = 0.999, weight_decay: float = 0
    ) -> None:
        """The network is on its device. Only its matrices decay."""
        self.network, self.dtype = network, dtype
        workers.copy_from_leader(network.state_dict().values())
        self.weights = {name: p for name, p in network.named_parameters() if p.requires_grad}
        # Gradients stay in one tensor, which CUDA graphs add to and workers sum in one call.
        sizes = [-(-p.numel() // _ALIGNMENT) * _ALIGNMENT for p in self.weights.values()]
        self._gradient = next(network.parameters()).new_zeros(sum(sizes))
        for weight, own in zip(self.weights.values(), self._gradient.split(sizes), strict=True):
            weight.grad = own[: weight.numel()].view_as(weight)
        groups: list[dict[str, Any]] = [
            {"params": [p for p in self.weights.values() if p.ndim > 1]},
            {"params": [p for p in self.weights.values() if p.ndim == 1], "weight_decay": 0},
        ]
        self._adam = torch.optim.AdamW(
            groups, betas=(0.9, beta2), weight_decay=weight_decay, fused=True
        )
        self.device, self._is_half = self._gradient.device, dtype == torch.float16
        # The loss's scale, and the steps since it changed. GradScaler and clip_grad_norm_ would
        # each rewrite every gradient, and Adam can divide by both their factors as it reads them.
        self._scaler = torch.tensor([_FIRST_SCALE if self._is_half else 1, 0.0], device=self.device)

    def backward(self, loss: Tensor) -> None:
        (loss * self._scaler[0]).backward()

    def descend(self, rate: float) -> Tensor:
        """On the workers' mean of their summed losses. Returns the gradient's norm, unclipped."""
        for group in self._adam.param_groups:
            group["lr"] = rate
        if (num_workers := rank_and_size()[1]) > 1:
            workers.add_up(self._gradient.div_(num_workers))
        scale, streak = self._scaler
        # In two stages, since a CPU's one long float32 sum drifts.
        norm = self._gradient.view(-1, _ALIGNMENT).norm(dim=1).square().sum().sqrt() / scale
        is_finite, excess = norm.isfinite(), ((norm + 1e-6) / _LONGEST_GRADIENT).clamp(min=1)
        # In any precision it skips a step whose gradients are not finite, without waiting.
        vars(self._adam).update(grad_scale=scale * excess, found_inf=(~is_finite).float())
        self._adam.step()
        streak.add_(1).mul_(is_finite)
        scale.mul_(torch.where(is_finite, 1 + self._is_half * (streak == _GROWTH_STEPS), 0.5))
        streak.remainder_(_GROWTH_STEPS)
        self._gradient.zero_()
        return norm

    def check(self) -> None:
        """It waits for the device."""
        if self._scaler[0] < _LEAST_SCALE:
            raise diverged("its gradients are")

    def state(self) -> dict[str, Tensor]:
        """The names are stored."""
        self.check()
        kept = self._scaler.tolist() if self._is_half else [_FIRST_SCALE, 0]
        tensors = {"scaler": torch.tensor(kept).double()}
        for name, weight in self.weights.items():
            tensors[name] = weight.detach()
            tensors |= {f"adam.{kind}.{name}": one for kind, one in self._moments(weight).items()}
        return tensors

    @torch.no_grad()
    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        if self._is_half:
            self._scaler.copy_(tensors["scaler"])
        for name, weight in self.weights.items():
            weight.copy_(tensors[name])
            for kind, moment in self._moments(weight).items():
                moment.copy_(tensors[f"adam.{kind}.{name}"])

    def _moments(self, weight: Tensor) -> dict[str, Tensor]:
        if not (moments := self._adam.state[weight]):
            moments["step"] = weight.new_zeros(())
            moments.update({kind: torch.zeros_like(weight) for kind in _MOMENTS})
        return moments
