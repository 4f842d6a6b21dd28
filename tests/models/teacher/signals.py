"""Waves to embed, and the distance between embeddings."""

import numpy as np

EXACT, HALF = 1e-4, 1e-2  # errors allowed in float32 and in float16


def noise(*lengths):
    rng = np.random.default_rng(0)
    return [
        (rng.uniform(0.01, 0.3) * (rng.standard_normal(length) + 0.5)).astype(np.float32)
        for length in lengths
    ]


def error(found, wanted):
    """The worst frame's, relative to its size."""
    assert found.shape == wanted.shape
    return ((found.cpu() - wanted).norm(dim=1) / wanted.norm(dim=1)).max().item()
