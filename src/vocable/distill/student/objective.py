"""The student with the heads that only training uses, and its losses on a batch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vocable.distill.student.loading import Batch
from vocable.models.transducer.codebook_loss import CodebookLoss
from vocable.models.transducer.network import Transducer, contexts_of
from vocable.models.transducer.pruned_loss import (
    Targets,
    choose_windows,
    pruned_paths,
    simple_paths,
)

_WINDOW, _WORDS_SHARE = 5, 0.25


class Sums(NamedTuple):
    """A batch's summed losses, and the counts that make means of them."""

    simple: Tensor
    pruned: Tensor
    codebook: Tensor
    labelled_steps: Tensor
    codes: Tensor


class Objective(nn.Module):
    """The student with its training heads, whose output is the losses."""

    def __init__(self, student: Transducer, num_bytes: int | None, joint: bool) -> None:
        super().__init__()
        self.student, width = student, student.shape.width
        self.sound_logits = nn.Linear(width, student.num_pieces)
        self.words_logits = nn.Linear(width, student.num_pieces)
        self.codebook = CodebookLoss(width, num_bytes, joint=joint) if num_bytes else None

    @torch.no_grad()
    def start_from(self, counts: Tensor) -> None:
        """Begin by knowing how common each piece is, so that the encoder need not learn it."""
        logits = (counts + 1).log()
        for layer in self.words_logits, self.student.to_logits:
            layer.bias.copy_(logits - logits.mean())
        self.sound_logits.bias.zero_()

    def forward(self, batch: Batch, dtype: torch.dtype, guidance: float) -> Sums:
        student, device = self.student, self.sound_logits.weight.device
        narrow = torch.autocast(device.type, dtype, enabled=dtype != torch.float32)
        features, lengths = batch.sounds.features(device)
        frames, bins, labels, num_labels = (
            tensor.to(device, non_blocking=True)
            for tensor in (batch.kept_frames, batch.kept_bins, batch.labels, batch.num_labels)
        )
        targets, is_labelled = Targets(labels, num_labels, lengths, guidance), num_labels > 0
        codebook = num_codes = features.new_zeros(())
        with narrow:
            encoded, middle = student.encoder(
                features * (frames[..., None] & bins[:, None]), lengths
            )
            predicted = student.predict(contexts_of(labels))
            sound, words = self.sound_logits(encoded), self.words_logits(predicted)
            if self.codebook and batch.codes is not None:
                codes = batch.codes.to(device, non_blocking=True)
                codebook = self.codebook(middle, codes, lengths)
                num_codes = lengths.sum() * len(self.codebook.linear2_bias)
        simple = simple_paths(sound.float(), words.float(), targets, _WORDS_SHARE)
        windows = choose_windows(simple, targets, _WINDOW)
        with narrow:
            places = windows.flatten(1)[..., None].expand(-1, -1, predicted.shape[2])
            words = student.from_predictor(predicted).gather(1, places)
            words = words.unflatten(1, windows.shape[1:])
            logits = student.join(student.from_encoder(encoded)[:, :, None], words)
        pruned = pruned_paths(logits.float(), windows, targets)
        # Rows without a transcript are multiplied away, so that every parameter has a gradient.
        simple_sum, pruned_sum, steps = (
            (values * is_labelled).sum() for values in (simple.loss, pruned.loss, lengths)
        )
        return Sums(simple_sum, pruned_sum, codebook, steps, num_codes)
