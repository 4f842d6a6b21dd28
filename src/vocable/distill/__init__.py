"""Distillation: a speech teacher's embeddings as codes of a few bytes a frame.

Only the names below are public.
"""

from vocable.distill.checking import check_teacher
from vocable.distill.embeddings import embed
from vocable.distill.extraction import codes, extract
from vocable.distill.training import train_quantizer
from vocable.models.quantizer import Quantizer

__all__ = ["Quantizer", "check_teacher", "codes", "embed", "extract", "train_quantizer"]
