"""The flow's solver, for a batch of utterances that are packed without padding."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vocable.kernels.dense import Dense
from vocable.kernels.packing import FULL, Member, Packing, count_blocks, upload
from vocable.models.checkpoint.weights import FlowWeights
from vocable.models.constants import FRAMES_PER_TOKEN, LOOKAHEAD_TOKENS, NUM_MELS
from vocable.models.layers import Placement, Scope
from vocable.models.prefix import Prefix, PrefixLayout, Shapes
from vocable.models.runner import Runner
from vocable.models.token_encoder import TokenEncoder, Tokens

MAX_TOKENS = 3072  # in one sequence, its prompt included
# Frames, each of which is two rows. The larger ones fill an H100's 132 processors evenly.
_BUCKETS = (
    *(64, 96, 128, 192, 256, 320, 384, 448, 512, 640, 768, 1024, 1280, 1536),
    *(2112, 2816, 3520, 4224, 6336, 8448, 12672, 16896),
)


class Estimator(Protocol):
    """A family's network for the velocity of a noisy mel."""

    context_rows: int
    frame_bytes: int  # of scratch memory for each frame of a batch, in 16 bits
    qkv_layers: Sequence[Dense]  # if each takes a layer norm, and its keys stay as it gives them

    def memory_shapes(self, num_frames: int) -> Shapes:
        """The shapes of a `Memory`'s tensors."""

    def __call__(self, x: Tensor, step: Tensor, packing: Packing) -> Tensor:
        """Float32 velocity [rows, bins] of x [rows, noisy mel, mean, speaker, known mel].

        Each member needs `context_rows` spare rows before it, which are overwritten.
        """


class FlowInput(NamedTuple):
    """One utterance to solve."""

    tokens: Tokens  # the prompt's, then the new ones
    prompt_mel: np.ndarray  # [frames, bins]
    speaker: np.ndarray
    pasts: tuple[Prefix, ...] = ()  # at most two; these fields need the chunked mask
    keep: Prefix | None = None  # the chunks that follow them


def starting_noise(num_bins: int) -> Tensor:
    """[frames, bins]. The model was released with this one draw, which is in no checkpoint."""
    return torch.randn(num_bins, 15000, generator=torch.Generator().manual_seed(0)).T


def time_features(times: Tensor, width: int, device: torch.device) -> Tensor:
    """Sines, then cosines, of each time."""
    steps = torch.arange(width // 2, device=times.device)
    rates = torch.exp(steps * -(math.log(10000.0) / (width // 2 - 1)))
    angles = (1000 * times[:, None] * rates).to(device)
    return torch.cat([angles.sin(), angles.cos()], 1)


class Flow:
    """The flow-matching model from speech tokens to a mel: a family's two networks and a solver."""

    buckets: Sequence[int] = _BUCKETS
    # Frames. A smaller solve waits on launches, so half a step saves little.
    fewest_tabulated = 1024

    def __init__(
        self,
        weights: FlowWeights,
        placement: Placement,
        encoder: Callable[[Scope, int], TokenEncoder],
        estimator: Callable[[Scope, int, Tensor], Estimator],
    ) -> None:
        scope, self.ops = Scope(weights.tensors, placement), placement.ops
        self.device, self.dtype, self.guidance = placement.device, placement.dtype, weights.guidance
        self.num_steps = weights.num_steps
        times = torch.linspace(0, 1, self.num_steps + 1)
        if weights.cosine_schedule:
            times = 1 - torch.cos(times * 0.5 * math.pi)
        self.step_sizes = times.diff().to(self.device)
        self.encoder = encoder(scope, weights.chunk_tokens)
        self.estimator = estimator(scope / "decoder.estimator", weights.num_heads, times[:-1])
        self.speaker_weight = scope["spk_embed_affine_layer.weight"]
        self.speaker_bias = scope["spk_embed_affine_layer.bias"]
        noise = starting_noise(NUM_MELS)[: MAX_TOKENS * FRAMES_PER_TOKEN]
        self.noise = noise.contiguous().to(self.device)
        self.chunk_tokens = weights.chunk_tokens
        self.chunk_frames = self.chunk_tokens * FRAMES_PER_TOKEN
        self.lookahead_tokens = LOOKAHEAD_TOKENS
        self.context_rows = self.estimator.context_rows
        self.frame_bytes = self.estimator.frame_bytes * self.dtype.itemsize // 2
        self.prefixes = PrefixLayout(
            self.estimator.memory_shapes, self.estimator.qkv_layers, placement
        )
        self._opening, self._opening_chunk = torch.empty(0, NUM_MELS), FULL  # see `tabulate`

    def prefix_frames(self, num_prompt_tokens: int) -> int:
        settled = max(0, num_prompt_tokens - self.lookahead_tokens)
        return settled // self.chunk_tokens * self.chunk_frames

    def tabulate(
        self, max_tokens: int, run: Runner, max_frames: int, chunked: bool = False
    ) -> Iterator[None]:
        """Work out the first step's unguided velocity for each length, under one of the masks.

        That branch sees only the fixed noise, so this saves half a step of each later solve. It
        pauses after each batch, the shortest first, and what is done by then is used.
        """
        lengths = deque(FRAMES_PER_TOKEN * count for count in range(1, max_tokens + 1))
        table = self.noise.new_empty(sum(lengths), NUM_MELS, dtype=self.dtype)
        chunk = self.chunk_frames if chunked else FULL
        buckets = [bucket for bucket in self.buckets if bucket >= self.fewest_tabulated]
        while lengths:
            members, end = list[Member](), self.context_rows
            while lengths and (not members or end + lengths[0] <= max_frames):
                members.append(Member(end, lengths.popleft(), chunk))
                end += members[-1].length + self.context_rows
            num_blocks = sum(count_blocks(member.length) for member in members)
            size = run.fit(buckets, end - self.context_rows, num_blocks)
            inputs = table.new_zeros(size.rows, 4, NUM_MELS)
            for start, length, *_ in members:
                inputs[start : start + length, 0] = self.noise[:length]
            packing = Packing.build(members, size.blocks, self.device)
            step = torch.zeros(1, dtype=torch.int64, device=self.device)
            velocity = run(self._velocity, inputs, step, packing)
            for start, length, *_ in members:
                table[_opening_row(length) :][:length] = velocity[start : start + length]
            self._opening = table[: _opening_row(length + FRAMES_PER_TOKEN)]
            self._opening_chunk = chunk
            yield

    def __call__(self, batch: Sequence[FlowInput], run: Runner) -> list[Tensor]:
        """For each utterance, the float32 mel [frames, bins] that follows its prompt and pasts."""
        return next(self.solve(batch, run, self.num_steps))

    def solve(
        self, batch: Sequence[FlowInput], run: Runner, stride: int, max_rows: int = _BUCKETS[-1]
    ) -> Iterator[list[Tensor]]:
        """The mels after every `stride` steps. `run` may do other work in between.

        `max_rows` bounds one call of the encoder, which reads the tokens of the pasts too.
        """
        means, mean_starts = self.encoder([utterance.tokens for utterance in batch], run, max_rows)
        members, skipped, end = [], [], 0
        for (ids, lookahead_tokens, chunked), _, _, pasts, _ in batch:
            skipped.append(sum(past.num_frames for past in pasts))
            length = (len(ids) - lookahead_tokens) * FRAMES_PER_TOKEN - skipped[-1]
            members.append(
                Member(end + self.context_rows, length, self.chunk_frames if chunked else FULL)
            )
            end += self.context_rows + length
        num_blocks = sum(count_blocks(member.length) for member in members)
        size = run.fit(self.buckets, end, num_blocks)

        sources = np.zeros(
            (4, size.rows), np.int64
        )  # each row's frame, mean, opening and utterance
        known = np.zeros((size.rows, NUM_MELS), np.float32)
        branches, results = [], []
        for i, (utterance, member, skip) in enumerate(zip(batch, members, skipped, strict=True)):
            rows = slice(member.start, member.start + member.length)
            sources[:3, rows] = skip + np.arange(member.length)
            sources[1, rows] += mean_starts[i]
            sources[2, rows] += _opening_row(skip + member.length)
            sources[3, rows] = i
            prompt = utterance.prompt_mel[skip:]
            known[rows][: len(prompt)] = prompt
            results.append(slice(rows.start + len(prompt), rows.stop))
            for branch in range(2):
                read = tuple(past.branches[branch] for past in utterance.pasts)
                fill = utterance.keep.branches[branch] if utterance.keep else None
                start = member.start + branch * size.rows
                branches.append(member._replace(start=start, pasts=read, keep=fill))

        frames, mean_rows, opening_rows, owners = upload(sources, self.device)
        speakers = F.normalize(upload(np.stack([u.speaker for u in batch]), self.device))
        speakers = F.linear(speakers, self.speaker_weight, self.speaker_bias)
        # The second branch is the unguided one: it sees the noisy mel and zeros.
        inputs = means.new_zeros(2, size.rows, 4, NUM_MELS)
        inputs[0, :, 1] = means[mean_rows]
        inputs[0, :, 2] = speakers[owners]
        inputs[0, :, 3] = upload(known, self.device)
        packing, mel = Packing.build(branches, 2 * size.blocks, self.device), self.noise[frames]
        is_tabulated = size.rows >= self.fewest_tabulated and all(
            member.chunk == self._opening_chunk
            and _opening_row(skip + member.length) < len(self._opening)
            and not member.keep  # which needs both branches' keys
            for member, skip in zip(branches[::2], skipped, strict=True)
        )
        hop = stride
        if unfolded := {past for utterance in batch for past in utterance.pasts if past.source}:
            second = Packing.build(branches, 2 * size.blocks, self.device, step=1)
            hop, moves = 1, second.table - packing.table
        for first in range(0, self.num_steps, hop):
            if first:
                run.fit(self.buckets, end, num_blocks)
            step, times = torch.full((1,), first, device=self.device), hop
            for past in unfolded:
                self.prefixes.expand(past, first)
            if is_tabulated and not first:
                inputs[0, :, 0], times = mel, hop - 1
                half = Packing.build(branches[::2], size.blocks, self.device)
                guided = run(self._velocity, inputs[0], step, half)
                self._advance(mel, guided, self._opening[opening_rows].float(), step)
            if times:
                mel = run(self._step, mel, inputs, step, packing, times=times).clone()
            if unfolded:
                packing.table.add_(moves)
            if (first + hop) % stride == 0:
                yield [mel[rows] for rows in results]

    def _velocity(self, inputs: Tensor, step: Tensor, packing: Packing) -> Tensor:
        return self.estimator(inputs.flatten(1), step, packing)

    def _step(self, mel: Tensor, inputs: Tensor, step: Tensor, packing: Packing) -> Tensor:
        inputs[:, :, 0] = mel
        guided, unguided = self._velocity(inputs.flatten(0, 1), step, packing).chunk(2)
        return self._advance(mel, guided, unguided, step)

    def _advance(self, mel: Tensor, guided: Tensor, unguided: Tensor, step: Tensor) -> Tensor:
        """One Euler step, in place."""
        velocity = torch.lerp(unguided, guided, 1 + self.guidance)
        mel.addcmul_(velocity, self.step_sizes.index_select(0, step))
        step += 1
        return mel


def _opening_row(num_frames: int) -> int:
    """Where that length begins in the table, which holds every shorter one first."""
    return num_frames * (num_frames // FRAMES_PER_TOKEN - 1) // 2
