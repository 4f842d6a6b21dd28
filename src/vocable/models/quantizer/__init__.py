"""The multi-codebook quantizer, which stores a wide frame in a few bytes."""

from vocable.models.quantizer.quantizer import Quantizer
from vocable.models.quantizer.training import train

__all__ = ["Quantizer", "train"]
