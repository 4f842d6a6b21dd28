"""The vocoder's residual blocks, written once for any implementation of their layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor

from vocable.kernels.dense import Residuals, Unit


@dataclass(frozen=True)
class LayerByLayer:
    """The operation `residual_blocks`, from three simpler ones."""

    snake: Callable[..., Tensor]
    snake_conv: Callable[..., tuple[Tensor, Tensor | None]]
    linear: Callable[..., Tensor]

    def residual_blocks(self, x: Tensor, residuals: Residuals, live: Tensor) -> Sequence[Tensor]:
        """Each block's result for float32 x. The convolutions see zeros outside the `live` rows.

        The sums and Snake are float32; only the products' operands may be narrower.
        """
        return [self._block(x, block, live) for block in residuals.blocks]

    def _block(self, x: Tensor, block: Sequence[Unit], live: Tensor) -> Tensor:
        y = self.snake(x, block[0].first_alpha, live, block[0].first.weight.dtype)
        summed: Tensor | None = x
        for unit, following in pairwise(block):
            y, _ = self.snake_conv(y, unit.first, unit.second_alpha, live)
            y, summed = self.snake_conv(y, unit.second, following.first_alpha, live, summed)
        y, _ = self.snake_conv(y, block[-1].first, block[-1].second_alpha, live)
        return self.linear(y, block[-1].second, residual=summed, wide=True)
