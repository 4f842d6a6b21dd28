"""Changing the speed of speech by stretching its mel."""

import numpy as np
from torch import Tensor

from vocable.kernels.packing import upload


def stretch(mel: Tensor, speed: float, *, streamed: bool, complete: bool) -> Tensor:
    """Interpolate a mel [frames, bins] to `int(frames / speed)` frames, or to those settled so far.

    A whole mel is fitted exactly to its new length. A stream does not know that length in advance,
    so it advances by `speed`; the two differ by less than one frame at the end.
    """
    if speed == 1:
        return mel
    count = int(len(mel) / speed)
    step = speed if streamed else len(mel) / max(count, 1)
    at = np.maximum((np.arange(count) + 0.5) * step - 0.5, 0)
    at = np.minimum(at, len(mel) - 1) if complete else at[at <= len(mel) - 1]
    below, above = upload(np.stack([np.floor(at), np.ceil(at)]).astype(np.int64), mel.device)
    return mel[below].lerp(mel[above], upload((at % 1).astype(np.float32), mel.device)[:, None])
