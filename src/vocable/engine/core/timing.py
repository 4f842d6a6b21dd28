"""When each unit of a job's text is spoken, from its attention or else from usual durations."""

import numpy as np

from vocable.audio.levels import FRAME_S, thresholds
from vocable.engine.alignment import (
    Reading,
    Script,
    Suspect,
    Timing,
    over_limits,
    suspects,
    unit_starts,
)
from vocable.engine.job import Job
from vocable.models.constants import FRAME_SAMPLES, FRAMES_PER_TOKEN, SAMPLE_RATE, TOKENS_PER_S

_PAUSE_S = 0.1  # a shorter quiet may be a consonant's closure, and part of the word


def read_attention(job: Job) -> Reading:
    """The part of the work that can be done while the job is rendered. The job keeps it."""
    script, is_final = job.segment.script, job.has_all_tokens
    assert script
    if not (job.reading and job.is_read):
        attention = np.concatenate(job.attention)
        attention = (np.delete(attention, job.cut, 0) if job.cut else attention)[: len(job.tokens)]
        is_judged = is_final and script.calibration.limits
        found = over_limits(suspects(attention, script), script.calibration) if is_judged else ()
        job.reading = Reading(unit_starts(attention, script), is_final, found)
    return job.reading


def time_units(job: Job, script: Script, is_whole: bool) -> Timing:
    """As far as its tokens go. Only a take that `is_whole` is searched for faults."""
    speed = job.segment.speed
    found: tuple[Suspect, ...] = ()
    length_s = int(len(job.tokens) * FRAMES_PER_TOKEN / speed) * FRAME_SAMPLES / SAMPLE_RATE
    loud_s = _loud_s(np.concatenate(job.powers), length_s)
    if job.attention:
        reading = read_attention(job)
        edges_s, found = reading.starts / TOKENS_PER_S / speed, reading.suspects if is_whole else ()
    else:
        edges_s = np.cumsum([0, *script.usual_s]) / speed
        first_s, last_s = loud_s[[0, -1]] if len(loud_s) else (0, length_s)
        if job.has_all_tokens:
            edges_s *= (min(last_s + FRAME_S, length_s) - first_s) / edges_s[-1]
        edges_s += first_s
    return Timing(_without_pauses(np.minimum(edges_s, length_s), loud_s), not job.attention, found)


def _loud_s(powers: np.ndarray, length_s: float) -> np.ndarray:
    """The times of the frames that are no pause, or that are not rendered yet."""
    heard = np.flatnonzero(powers > thresholds(powers)[1])
    return np.concatenate([heard, np.arange(len(powers), int(length_s / FRAME_S))]) * FRAME_S


def _without_pauses(edges_s: np.ndarray, loud_s: np.ndarray) -> np.ndarray:
    bounds_s = np.array([edges_s[:-1], edges_s[1:]])
    if len(loud_s):
        first, end = loud_s.searchsorted(bounds_s - FRAME_S / 2)
        sounds_s = np.array([loud_s.take(first, mode="clip"), loud_s[end - 1] + FRAME_S])
        is_pause = (first < end) & ((sounds_s - bounds_s) * [[1], [-1]] >= _PAUSE_S)
        bounds_s[is_pause] = sounds_s[is_pause]
    return bounds_s.T.copy()
