"""The division of a device's memory among the engine's batches and caches."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from vocable.engine.core.pages import PAGES_PER_SLOT
from vocable.errors import InputError
from vocable.kernels.decoding import PAGE_TOKENS
from vocable.models.networks import AudioNetworks, Networks

GIB = 1 << 30
# What a process holds on a card outside torch's allocator: the context, kernels and graphs.
DRIVER_BYTES = int(1.25 * GIB)
_FREE_SHARE = 0.7  # of a card's free memory, the most that is taken unasked
_MAX_SLOTS = 512
_TOKENS_PER_SLOT, _AMPLE_TOKENS_PER_SLOT = 400, 500  # a sentence after a clip of 6 s, or of 10 s
_AMPLE_BYTES = 16 * GIB
_CLIP_BYTES = 12 << 20  # the voice encoder's scratch memory for each clip
_FIXED_BYTES = GIB // 2


@dataclass(frozen=True)
class Budget:
    """The sizes of the engine's batches and caches on one device."""

    num_slots: int
    num_pages: int
    flow_frames: int
    vocoder_frames: int
    prefix_bytes: int  # with the streams' states; taken on demand
    num_clips: int


def plan(networks: AudioNetworks, gpu_memory_gib: float | None) -> Budget:
    """Call this with the weights on the device."""
    device = networks.flow.device
    if device.type != "cuda":  # small batches stay in a processor's caches
        return Budget(16, 4 * PAGES_PER_SLOT, 1024, 256, GIB, 1)
    spare = _FREE_SHARE * torch.cuda.mem_get_info(device)[0]
    if gpu_memory_gib is not None:
        taken = DRIVER_BYTES + torch.cuda.memory_reserved(device)
        spare = min(gpu_memory_gib * GIB - taken, torch.cuda.mem_get_info(device)[0])
        if spare < 1.5 * _FIXED_BYTES:
            least = (taken + 1.5 * _FIXED_BYTES) / GIB + 0.05
            raise InputError(f"This model needs at least {least:.1f} GiB of GPU memory.")
    spare = max(0, spare - _FIXED_BYTES)
    flow, vocoder = networks.flow, networks.vocoder
    flow_frames = _largest(flow.buckets, 0.2 * spare / flow.frame_bytes, 512)
    vocoder_frames = _largest(vocoder.buckets, 0.2 * spare / vocoder.frame_bytes, 128)
    num_clips = max(1, min(64, int(0.1 * spare / _CLIP_BYTES)))
    spare -= flow_frames * flow.frame_bytes
    spare -= vocoder_frames * vocoder.frame_bytes + num_clips * _CLIP_BYTES
    if not isinstance(networks, Networks):  # a remote language model keeps its own cache
        prefix_bytes = max(0, int(spare))
        return Budget(_MAX_SLOTS, 0, flow_frames, vocoder_frames, prefix_bytes, num_clips)
    page_bytes = networks.lm.new_cache(1).nbytes
    tokens_per_slot = _AMPLE_TOKENS_PER_SLOT if spare > _AMPLE_BYTES else _TOKENS_PER_SLOT
    most_pages = _MAX_SLOTS * tokens_per_slot // PAGE_TOKENS
    num_pages = max(PAGES_PER_SLOT, min(most_pages, int(0.8 * spare / page_bytes)))
    prefix_bytes = max(0, int(spare - num_pages * page_bytes))
    return Budget(_MAX_SLOTS, num_pages, flow_frames, vocoder_frames, prefix_bytes, num_clips)


def cap_allocator(device: torch.device, gpu_memory_gib: float | None) -> None:
    """Make torch refuse to grow this process past the limit; None lifts it."""
    total = torch.cuda.get_device_properties(device).total_memory
    allowed = total if gpu_memory_gib is None else gpu_memory_gib * GIB - DRIVER_BYTES
    torch.cuda.set_per_process_memory_fraction(min(1.0, allowed / total), device)


def _largest(buckets: Sequence[int], most: float, least: int) -> int:
    return max([least, *(bucket for bucket in buckets if bucket <= most)])
