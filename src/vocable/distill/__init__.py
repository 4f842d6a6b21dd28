"""Distillation: a speech teacher's embeddings as codes of a few bytes a frame, and a student.

Only the names below are public.
"""

from vocable.distill.checking import check_teacher
from vocable.distill.embeddings import embed
from vocable.distill.extraction import codes, extract
from vocable.distill.student.decoding import decode, transcribe
from vocable.distill.student.training import train
from vocable.distill.training import train_quantizer
from vocable.models.quantizer import Quantizer
from vocable.models.transducer.codebook_loss import CodebookLoss

__all__ = [
    "CodebookLoss",
    "Quantizer",
    "check_teacher",
    "codes",
    "decode",
    "embed",
    "extract",
    "train",
    "train_quantizer",
    "transcribe",
]
